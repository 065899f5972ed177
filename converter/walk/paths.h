#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "converter/walk/joined_type.h"

// Turns code that a run may take or repeat into subgraphs, along with everything that it changes.
namespace lockstep::walk {

/// One side of a branch, walked into a block of its own.
struct Arm {
  Block* block = nullptr;
  SourceValues results;
  Snapshot::Contents contents;
};

/// Adds the `if` that runs one of the arms, unless they differ only in numbers. Gives its results, and leaves
/// the snapshot's cells holding what the arm taken has left in them.
SourceValues join_arms(Graph& graph, const Expr& condition, const Snapshot& before, const Arm& when_true,
                       const Arm& when_false);

/// Code that runs again on what it has left: the body of a loop, or a whole model with state. It is walked
/// until it is known what varies from one round to the next.
class Repetition {
 public:
  /// Walks one round into the current block, from the carried values to the next. Nothing abandons the search.
  using Round = std::function<std::optional<SourceValues>(const SourceValues& carried)>;

  Repetition(Graph& graph, const Snapshot& before, SourceValues carried);

  /// The block of a round that suits all rounds. The tensors that vary are its first parameters and its results.
  /// Null where a round was abandoned.
  Block* settle(const Round& round);

  /// The tensors that go into the first round.
  Values initial() const;
  /// Their paths, given each changed cell's.
  std::vector<std::string> paths(const std::function<std::string(const void* cell)>& path_of) const;
  /// The carried values from the tensors that a round has left. The changed cells get theirs too.
  SourceValues resume(const Values& tensors) const;

 private:
  /// A round's end, or the first one's start.
  struct RoundState {
    Block* block;
    SourceValues carried;
    Snapshot::Contents contents;
  };

  void generalize();

  Graph& graph_;
  const Snapshot& before_;
  std::vector<RoundState> moments_;
  std::set<size_t> cells_;
  std::vector<Sample> samples_;
  std::optional<JoinedType> form_;
};

}  // namespace lockstep::walk

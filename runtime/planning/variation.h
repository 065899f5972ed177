#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/sizes/bindings.h"
#include "runtime/planning/stages.h"

namespace lockstep {

using SymbolNames = std::set<std::string>;

/// Which symbols of a graph take a new value with each token or each iteration of a loop: the lengths of tensors that
/// grow, and positions that are read from data. It follows from the graph and the sizes, and never from earlier runs,
/// so that the same inputs always meet the same kernels. A wrong guess only costs time.
class Variation {
 public:
  explicit Variation(const Graph& graph);

  /// None where the piece is best planned for these very sizes.
  SymbolNames symbols_for(const Piece& piece, const Bindings& bindings) const;

 private:
  /// A `concat` that appends to what a loop or a call carries.
  struct Growth {
    Expr length;
    Expr added;
    bool in_loop;
    SymbolNames symbols;
  };

  void scan(const Block& block, bool in_loop);
  void note_growth(const Node& concat, bool in_loop);
  void note_positions(const Node& node, bool in_loop);
  void note_lengths_passed_on(const Values& from, const Values& to);
  bool accompanies(const Piece& piece, const Expr& symbol, const Growth& growth, const Bindings& bindings) const;

  std::vector<Growth> growths_;
  /// The lengths of what grows, with the names that they have behind a branch or in an outer loop.
  SymbolNames lengths_;
  SymbolNames renamed_lengths_;
  /// The sizes of what is appended.
  SymbolNames part_sizes_;
  SymbolNames bound_;
  SymbolNames positions_;
};

/// Whether `expr` has one of these symbols in it.
bool mentions(const Expr& expr, const SymbolNames& names);

/// What `value` is a part, a cast or another arrangement of.
Value moved_from(Value value);

}  // namespace lockstep

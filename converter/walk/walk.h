#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "converter/program.h"
#include "converter/walk/alias_check.h"
#include "converter/walk/lookahead.h"
#include "converter/walk/paths.h"
#include "mappings/table.h"

namespace lockstep::walk {

/// An instruction that could not be converted. An empty reason means that it has no mapping.
struct Failure {
  const Instruction* instruction;
  std::string reason;
};

/// What becomes of a branch or a loop on the inputs' sizes.
enum class SizeControl : uint8_t {
  Keep,  ///< An `if` or a `while`, wherever that converts.
  Fix,   ///< The example's path, under a guard.
};

/// Runs a program at conversion. It evaluates what is known, and has the mappings build a graph of the rest.
class Walk {
 public:
  Walk(const Program& program, Graph& graph, SizeControl size_control);

  void set(VariableId variable, SourceValue value) { values_[variable] = std::move(value); }
  /// Walks a block into the graph's current block. It goes on past what is unsupported.
  SourceValues walk_block(const SourceBlock& block, const SourceValues& arguments);

  /// How much has been recorded, so that what an abandoned attempt adds can be dropped.
  struct Mark {
    size_t probes;
    size_t failures;
  };
  Mark mark() const { return {probes_.size(), failures_.size()}; }
  void rewind(const Mark& mark);

  const std::vector<Probe>& probes() const { return probes_; }
  const std::vector<Failure>& failures() const { return failures_; }
  const std::set<const Instruction*>& tensor_instructions() const { return tensor_instructions_; }
  /// Whether `SizeControl::Fix` would have given another graph.
  bool kept_size_control() const { return kept_size_control_; }

  /// The operators that the walk evaluates itself.
  static std::vector<std::string> own_operators();

 private:
  using Evaluator = SourceValues (*)(Walk&, const Instruction&, const SourceValues& arguments);
  static const std::map<std::string_view, Evaluator>& evaluators();

  void step(const Instruction& instruction);
  SourceValues evaluate(const Instruction& instruction, const SourceValues& arguments);
  /// Checks an instruction by its name alone, since what it would get is unknown.
  void skim(const Instruction& instruction);

  // In operators.cpp.
  SourceValues apply(const Instruction& instruction, const SourceValues& arguments);
  SourceValues apply_in_each_case(const Instruction& instruction, const Expr& condition, const SourceValues& arguments);
  SourceValues apply_mapping(const Instruction& instruction, const Mapping& mapping, Call& call,
                             const SourceValues& arguments);
  Call make_call(const Instruction& instruction, const SourceValues& arguments);
  SourceValues spread(const Instruction& instruction, const SourceValue& result) const;
  /// Values numbered below `first_new_value` were there before the call.
  void finish_tensors(const Instruction& instruction, const Call& call, int first_new_value, SourceValues& results);

  // In control_flow.cpp.
  /// The two sides of a branch: the blocks of a `prim::If`, or one operator on what its arguments are in each case.
  using Side = std::function<SourceValues(bool condition_holds)>;
  SourceValues branch(const Instruction& instruction, const Expr& condition, const SourceValues& arguments,
                      const Side& side);
  struct Fork;
  Fork fork(const Instruction& instruction, const Expr& condition, const Snapshot& before, const Side& side);
  SourceValues under(const Expr& assumption, const std::function<SourceValues()>& work);
  SourceValues loop(const Instruction& instruction, const SourceValues& arguments);
  struct LoopState;
  std::optional<SourceValues> try_while(const Instruction& instruction, const LoopState& state, bool is_last_resort);
  std::optional<SourceValues> add_while(const Instruction& instruction, const LoopState& state, const Snapshot& before);
  Snapshot snapshot_for(const Instruction& instruction, SourceValues roots) const;
  /// With what the branches around it have decided.
  Expr simplified(const Expr& condition) const;
  SourceValue simplified(const SourceValue& value) const;
  /// `deep` reaches into lists and tuples, and gives copies of them.
  SourceValues simplified(SourceValues values, bool deep = false) const;

  const Program& program_;
  Graph& graph_;
  SizeControl size_control_;
  SourceValues values_;
  Lookahead lookahead_;
  AliasCheck aliases_;
  bool grad_enabled_ = true;
  bool has_stated_sizes_ = false;

  /// The conditions of the branches that the walk is in.
  std::vector<Expr> assumptions_;
  /// How many `while` bodies it is in.
  int while_depth_ = 0;
  /// The branches on sizes that did not convert as an `if`, and are not tried again.
  std::set<const Instruction*> guarded_;
  /// The error in flight is one that the model raises itself.
  bool raised_ = false;
  bool kept_size_control_ = false;

  std::vector<Probe> probes_;
  std::vector<Failure> failures_;
  std::set<const Instruction*> tensor_instructions_;
};

}  // namespace lockstep::walk

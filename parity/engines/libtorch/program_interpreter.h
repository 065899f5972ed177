#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "parity/engines/libtorch/draw_scope.h"
#include "parity/engines/libtorch/operator_calls.h"

namespace lockstep::libtorch {

struct Weight {
  std::string name;
  at::Tensor tensor;
  bool trained = false;
};

/// Runs a source program instruction by instruction in LibTorch, on its own copy of the weights. It gives what
/// `Module::forward` cannot: a reference for `.pt2` files, widened runs, and intermediate values.
class ProgramInterpreter {
 public:
  ProgramInterpreter(const Program& program, std::optional<DType> widen_to, c10::Device device);

  OperatorCalls& operators() { return operators_; }
  /// Each once, under its first name.
  const std::vector<Weight>& weights() const { return weights_; }
  /// The module whose method the program is; none for an export.
  c10::IValue self() const;
  /// The attribute or the buffer at a path such as "norm.running_mean", as it is now; none where there is none.
  c10::IValue attribute(const std::string& path) const;

  IValues run(IValues arguments, DrawScope& draws);
  /// `EngineResult::decisions` of the last run.
  uint64_t decisions() const { return decisions_; }

 private:
  /// A copy of a constant that the program can work on.
  c10::IValue load(const SourceValue& value);
  /// Puts the loaded copies of tensors that overlap in their file into one storage.
  void share_storage(const SourceValues& tensors);
  void plan_releases(const SourceBlock& block, std::vector<VariableId>& read);
  IValues run_block(const SourceBlock& block, IValues arguments);
  IValues run_loop(const Instruction& loop, IValues arguments);
  IValues evaluate(const Instruction& instruction, IValues arguments);
  /// Nothing for an instruction that is not on containers or objects.
  std::optional<IValues> evaluate_structure(const Instruction& instruction, IValues& arguments) const;

  const Program& program_;
  OperatorCalls operators_;
  IValues variables_;
  /// The variables that each instruction is the last to read.
  std::unordered_map<const Instruction*, std::vector<VariableId>> releases_;
  /// What shared tensors and objects have become, by their identity.
  std::map<const void*, c10::IValue> loaded_;
  std::vector<Weight> weights_;
  DrawScope* draws_ = nullptr;
  uint64_t decisions_ = 0;
};

}  // namespace lockstep::libtorch

#include "converter/training_mode.h"

#include <algorithm>
#include <unordered_map>

namespace lockstep {
namespace {

class TrainingSearch {
 public:
  explicit TrainingSearch(const Program& program) : program_(program) {}

  const Instruction* first_in(const SourceBlock& block) {
    for (const Instruction& instruction : block.instructions) {
      if (instruction.op == "prim::GetAttr") read_attribute(instruction);
      if (trains(instruction)) return &instruction;
      for (size_t i = 0; i < instruction.blocks.size(); ++i) {
        // A branch counts only where it is sure to be taken.
        if (instruction.op == "prim::If" && !same_value(operand(instruction, 0), i == 0)) continue;
        if (const Instruction* found = first_in(instruction.blocks[i])) return found;
      }
    }
    return nullptr;
  }

 private:
  /// Nothing where it is not known before a call.
  std::optional<SourceValue> value_of(VariableId variable) const {
    const auto attribute = attributes_.find(variable);
    return attribute != attributes_.end() ? attribute->second : program_.variables[variable].constant;
  }

  SourceValue operand(const Instruction& instruction, size_t position) const {
    return value_of(instruction.arguments.at(position).variable).value_or(SourceValue());
  }

  /// A scripted module passes its own `training` to the operators.
  void read_attribute(const Instruction& instruction) {
    const SourceValue owner = operand(instruction, 0);
    const SourceValue name = operand(instruction, 1);
    if (owner.kind() != SourceValue::Kind::Object || !name.is_text()) return;
    const SourceValue* value = owner.object().find(name.text());
    if (value == nullptr) return;
    attributes_[instruction.results.at(0)] = *value;
    if (name.text() == "training") module_trains_ = same_value(*value, true);
  }

  /// Whether an argument with one of the names is given and not zero. Nothing where only a call can tell.
  std::optional<bool> is_set(const Instruction& instruction, std::initializer_list<std::string_view> names,
                             bool where_absent = false) const {
    for (const SourceArgument& argument : instruction.arguments) {
      if (std::ranges::count(names, argument.name) == 0) continue;
      const std::optional<SourceValue> value = value_of(argument.variable);
      if (!value) return std::nullopt;
      if (value->is_none()) return where_absent;
      if (value->is_number()) return provably(to_bool(value->number()));
      const bool is_scalar = value->kind() == SourceValue::Kind::Stored && value->stored().tensor.rank() == 0;
      return !is_scalar || value->stored().tensor.reals().front() != 0;
    }
    return where_absent;
  }

  bool trains(const Instruction& instruction) const {
    const std::optional<bool> flag = is_set(instruction, {"train", "training", "training_mode"});
    // Without statistics of its own it uses the batch's in either mode. A scripted one works out its flag in a branch.
    if (instruction.op.find("batch_norm") != std::string::npos) {
      return flag.has_value() ? *flag && is_set(instruction, {"running_mean"}) == true : module_trains_;
    }
    if (flag == true) return is_set(instruction, {"p", "dropout", "ratio"}, /*where_absent=*/true) == true;
    // Attention has no flag, and is given a rate only in training.
    return is_set(instruction, {"dropout_p"}) == true;
  }

  const Program& program_;
  std::unordered_map<VariableId, SourceValue> attributes_;
  /// The `training` that was read last.
  bool module_trains_ = false;
};

}  // namespace

std::optional<std::string> training_mode_warning(const Program& program) {
  const Instruction* found = TrainingSearch(program).first_in(program.main);
  if (found == nullptr) return std::nullopt;
  return format_text(
      "The model is in training mode, which first matters {}. If it is for inference, call eval() first.",
      to_string(*found->origin));
}

}  // namespace lockstep

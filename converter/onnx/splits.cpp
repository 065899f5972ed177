#include "converter/onnx/splits.h"

#include <algorithm>

namespace lockstep::onnx {
namespace {

int64_t integer_or(const NodeRecord& node, std::string_view name, int64_t otherwise) {
  const AttributeRecord* attribute = node.attribute(name);
  return attribute ? attribute->value.number().integer() : otherwise;
}

/// 0 unless the variable is a constant integer of rank 0.
int64_t known_length(const Program& program, VariableId variable) {
  const std::optional<SourceValue>& constant = program.variables[variable].constant;
  if (!constant || constant->is_none()) return 0;
  const Tensor& tensor = constant->stored().tensor;
  return tensor.rank() == 0 && is_integer(tensor.dtype()) ? tensor.integers().front() : 0;
}

}  // namespace

std::optional<VariableId> lower_even_split(const ControlNode& split) {
  ProgramBuilder& builder = split.builder;
  const auto is_read = [](const AttributeRecord& given) { return given.name == "axis" || given.name == "keepdims"; };
  const std::optional<VariableId> stated = split.inputs.size() > 1 ? split.inputs[1] : std::nullopt;
  const int64_t length = stated ? known_length(builder.program(), *stated) : 1;
  if (length < 1 || !std::ranges::all_of(split.node.attributes, is_read)) return std::nullopt;

  const VariableId x = split.inputs.front().value();
  const VariableId axis = builder.constant(integer_or(split.node, "axis", 0));
  if (!stated && integer_or(split.node, "keepdims", 1) == 0) {
    return builder.call("aten::unbind", split.place, {{"self", x}, {"dim", axis}});
  }
  const VariableId parts =
      builder.call("aten::split", split.place, {{"self", x}, {"split_size", builder.constant(length)}, {"dim", axis}});
  // PyTorch cuts an empty axis into one part, and ONNX into none.
  const VariableId size = builder.call("aten::size", split.place, {{"self", x}, {"dim", axis}});
  return builder.call("aten::slice", split.place,
                      {{"l", parts}, {"start", builder.constant(0)}, {"end", size}, {"step", builder.constant(1)}});
}

}  // namespace lockstep::onnx

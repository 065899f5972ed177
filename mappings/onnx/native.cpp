#include "mappings/onnx/native.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/graph/named_attributes.h"
#include "mappings/onnx/arguments.h"
#include "mappings/onnx/element_types.h"
#include "ops/registry.h"

namespace lockstep::onnx {
namespace {

/// ONNX stores a float attribute in 32 bits. The shortest decimal that gives those bits is what its author wrote,
/// and it matters: 10 times a ratio of 0.7 must round down to 7.
Expr as_written(const Expr& number) {
  if (number.type() != Expr::Type::Real) return number;
  std::array<char, 32> text{};
  const char* end = std::to_chars(text.data(), text.data() + text.size(), static_cast<float>(number.real())).ptr;
  double value = number.real();
  std::from_chars(text.data(), end, value);
  return value;
}

bool takes_dtype(const OpDef& op, const std::string& name) {
  return std::ranges::any_of(op.attributes, [&](const AttributeDef& def) {
    return def.type == AttributeType::DType && (def.name == name || std::ranges::count(def.older_names, name) > 0);
  });
}

Attribute attribute_of(Call& call, const OpDef& op, const std::string& name) {
  if (call.argument(name).is_text()) return {.text = call.text(name)};
  if (takes_dtype(op, name)) return {.text = to_string(dtype_from_code(call.integer(name)))};
  Attribute attribute;
  for (const Expr& number : call.numbers(name)) attribute.items.push_back(as_written(number));
  return attribute;
}

/// `operands` with no value for each optional one that is left out at the end.
Values complete_operands(const OpDef& op, Values operands) {
  const bool is_variadic = !op.inputs.empty() && op.inputs.back().variadic;
  if (!is_variadic && operands.size() > op.inputs.size()) {
    throw Error::bad_input("{} takes {}, but the node has {}", op.name, count_of(std::ssize(op.inputs), "input"),
                           operands.size());
  }
  operands.resize(std::max(operands.size(), op.inputs.size()));
  for (size_t i = 0; i < operands.size(); ++i) {
    const InputDef& def = op.inputs[std::min(i, op.inputs.size() - 1)];
    if (!operands[i] && !def.optional) throw Error::bad_input("{} needs its input '{}'", op.name, def.name);
  }
  return operands;
}

SourceValue call_native(Call& call) {
  if (!is_callable_native_op(call.overload())) throw Error::unsupported("there is no native op of that name");
  const OpDef& op = *ops::find_op(call.overload());
  Values operands;
  NamedAttributes attributes;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    const std::string& name = call.arguments()[i].name;
    if (name.empty()) {
      operands.push_back(input(call, i));
    } else {
      attributes.emplace_back(name, attribute_of(call, op, name));
    }
  }
  return results(call,
                 call.graph().add(op, complete_operands(op, operands), resolve_attributes(op, attributes)).outputs());
}

const MappingGroup kNative([](MappingTable& table) { table.add(kNativeCall, call_native); });

}  // namespace

bool is_callable_native_op(std::string_view name) {
  const OpDef* op = ops::find_op(name);
  return op != nullptr && !op->internal && (!op->control || op->name == "random");
}

}  // namespace lockstep::onnx

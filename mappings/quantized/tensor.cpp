#include "mappings/quantized/tensor.h"

#include <algorithm>

#include "ops/build.h"

namespace lockstep::quantized {
namespace {

bool holds_quantized(const SourceValue& value) {
  return is_quantized(value) || (value.is_sequence() && std::ranges::any_of(value.items(), holds_quantized));
}

}  // namespace

bool is_quantized(const SourceValue& value) {
  return value.kind() == SourceValue::Kind::Object && value.object().class_name == kTensorClass;
}

const SourceValue& part(const SourceValue& object, std::string_view name) {
  const SourceValue* found = object.kind() == SourceValue::Kind::Object ? object.object().find(name) : nullptr;
  if (found == nullptr)
    throw Error::unsupported("it needs a quantized operand that has `{}`, but gets {}", name, object);
  return *found;
}

Grid Grid::of(const SourceValue& tensor) {
  if (!part(tensor, "axis").is_none())
    throw Error::unsupported("it is not supported on a tensor with a scale for each channel");
  return {part(tensor, "codes").value().dtype(), part(tensor, "scale").number(), part(tensor, "zero_point").number()};
}

Grid Grid::given(Call& call, std::string_view scale_name, std::string_view zero_name) const {
  return {dtype, call.number(scale_name), call.number(zero_name)};
}

SourceValue Grid::holding(const SourceValue& codes) const {
  return SourceValue::object(
      {.class_name = std::string(kTensorClass),
       .attributes = {{"codes", codes}, {"scale", scale}, {"zero_point", zero_point}, {"axis", {}}}});
}

SourceValue Grid::quantize(Value x) const {
  const auto [lowest, highest] = integer_limits(dtype);
  ops::check_that(x.graph(), ge(zero_point, lowest) && le(zero_point, highest),
                  format_text("the zero point {} does not fit {}", zero_point, dtype));
  return holding(ops::quantize(x, ops::scalar_like(x, scale), ops::scalar(x.graph(), zero_point, dtype),
                               {.dtype = dtype, .reciprocal = true}));
}

SourceValue Grid::joined(const SourceValues& tensors, const std::function<Value(const Values&)>& join) const {
  const bool keeps_codes = std::ranges::all_of(tensors, [&](const SourceValue& tensor) {
    const Grid own = of(tensor);
    return own.dtype == dtype && identical(own.scale, scale) && identical(own.zero_point, zero_point);
  });
  Values parts;
  for (const SourceValue& tensor : tensors)
    parts.push_back(keeps_codes ? part(tensor, "codes").value() : dequantized(tensor));
  return keeps_codes ? holding(join(parts)) : quantize(join(parts));
}

std::pair<ops::Quantized, int64_t> operands_of(const SourceValue& tensor) {
  const Value codes = part(tensor, "codes").value();
  if (part(tensor, "axis").is_none()) {
    const Grid grid = Grid::of(tensor);
    return {{codes, ops::scalar(codes.graph(), grid.scale, DType::F32),
             ops::scalar(codes.graph(), grid.zero_point, grid.dtype)},
            0};
  }
  const Value zeros = part(tensor, "zero_point").value();
  return {{codes, ops::to_dtype(part(tensor, "scale").value(), DType::F32),
           ops::to_dtype(zeros, is_floating(zeros.dtype()) ? DType::F32 : codes.dtype())},
          part(tensor, "axis").number().integer()};
}

Value dequantized(const SourceValue& tensor) {
  if (tensor.is_tensor()) return tensor.value();
  const auto [operands, axis] = operands_of(tensor);
  return ops::dequantize(operands.codes, operands.scale, operands.zero_point, {.axis = axis});
}

SourceValue redirected(Call& call, std::string_view op, std::string_view first_name,
                       const std::function<SourceValue(const SourceValue&)>& change) {
  std::vector<Call::Argument> arguments = call.arguments();
  for (Call::Argument& argument : arguments) {
    if (is_quantized(argument.value)) argument.value = change(argument.value);
    call.waive(argument.name);
  }
  if (!first_name.empty()) arguments.at(0).name = first_name;
  Call inner(call.graph(), std::string(op), arguments, {call.overload(), call.output_count()});
  const Mapping* mapping = mapping_table().find(op, call.overload());
  if (mapping == nullptr) throw Error::unsupported("it has no mapping");
  const SourceValue result = (*mapping)(inner);
  inner.require_all_settled();
  return result;
}

MappingTable& overloads() {
  static MappingTable table;
  return table;
}

const Mapping* find_overload(const Call& call, bool is_builtin) {
  const std::vector<Call::Argument>& arguments = call.arguments();
  if (call.op().starts_with("quantized::") || std::ranges::none_of(arguments, holds_quantized, &Call::Argument::value))
    return nullptr;
  const Mapping* mapping = overloads().find(call.op(), call.overload());
  const bool is_for_tensors =
      is_quantized(arguments[0].value) && mapping_table().find(call.op(), call.overload()) != nullptr;
  if (is_builtin && !is_for_tensors) return nullptr;
  if (mapping == nullptr) throw Error::unsupported("it is not supported on a quantized tensor");
  return mapping;
}

}  // namespace lockstep::quantized

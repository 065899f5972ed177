#include "mappings/onnx/arguments.h"

#include <algorithm>

#include "mappings/elements.h"
#include "mappings/onnx/element_types.h"
#include "runtime/execution/interpreter.h"

namespace lockstep::onnx {

Value input(Call& call, size_t position) {
  if (position >= call.arguments().size() || call.argument_at(position).is_none()) return {};
  return call.argument_at(position).value();
}

bool has_elements(Call& call, std::string_view name) {
  return call.has(name) && !(call.is_tensor(name) && product(call.tensor(name).shape()).is(0));
}

Value as_scalar(Value x) { return x ? ops::reshaped(x, {}) : x; }

Value plus(Value x, Value addend) { return addend ? x + addend : x; }

SourceValue results(const Call& call, Values outputs) {
  if (std::ssize(outputs) < call.output_count()) {
    throw Error::bad_input("{} gives {} here, but the node has {}", call.op(), count_of(std::ssize(outputs), "output"),
                           call.output_count());
  }
  outputs.resize(call.output_count());
  return outputs.size() == 1 ? SourceValue(outputs.front()) : SourceValue(outputs);
}

std::vector<int64_t> fixed_axes(Call& call, std::string_view name) {
  if (!has_elements(call, name)) return {};
  if (!call.is_tensor(name) || known_elements(call.tensor(name))) return call.integers(name);
  if (const Tensor computed = evaluate_constant(call.tensor(name))) return computed.integers();
  throw Error::unsupported("`{}` comes from a run-time value, but ranks and axes are fixed at conversion", name)
      .add_line("Make it an initializer or a Constant.");
}

int64_t fixed_axis(Call& call, int64_t rank) {
  const std::vector<int64_t> axes = fixed_axes(call, "axis");
  require_count(call, "axis", axes.size(), 1);
  return normalize_axis(axes.front(), rank);
}

void require_fixed_rank(Call& call, std::string_view name) {
  if (!call.is_tensor(name) || product(call.tensor(name).shape()).example()) return;
  throw Error::unsupported("the result's rank is the length of `{}`, which depends on a run-time value", name);
}

void require_rank(const Call& call, Value x, int64_t least, int64_t most) {
  if (x.rank() >= least && x.rank() <= most) return;
  const std::string ranks = least == most      ? to_string(least)
                            : most == kAnyRank ? format_text("{} or more", least)
                                               : format_text("{} to {}", least, most);
  throw Error::bad_input("{} takes a tensor of rank {} where it got {}", call.op(), ranks, x);
}

void require_count(const Call& call, std::string_view name, size_t count, size_t expected) {
  if (count == expected) return;
  throw Error::bad_input("`{}` of {} must have {} here, but it has {}", name, call.op(),
                         count_of(static_cast<int64_t>(expected), "element"), count);
}

int64_t positive(Call& call, std::string_view name) {
  const int64_t value = call.integer(name);
  if (value < 1) throw Error::bad_input("`{}` of {} must be positive, but it is {}", name, call.op(), value);
  return value;
}

bool is_set(Call& call, std::string_view name) { return call.optional_flag(name).value_or(false); }

DType dtype_or(Call& call, std::string_view name, DType otherwise) {
  const int64_t code = call.optional_integer(name).value_or(0);
  return code == 0 ? otherwise : dtype_from_code(code);
}

Value widened(Value x) {
  if (!x) return x;
  if (is_half(x.dtype())) return ops::to_dtype(x, DType::F32);
  return is_floating(x.dtype()) ? x : ops::to_dtype(x, DType::F64);
}

Value along_axis(Value x, int64_t axis, int64_t rank) {
  Shape shape(rank - normalize_axis(axis, rank), 1);
  shape.front() = product(x.shape());
  return ops::reshaped(x, shape);
}

Shape sizes_between(const Shape& shape, int64_t first, int64_t end) {
  return {shape.begin() + first, shape.begin() + std::max(first, end)};
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape shape;
  for (const Shape& part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

}  // namespace lockstep::onnx

#include "mappings/aten/operands.h"

#include <algorithm>

#include "mappings/aten/complex_math.h"
#include "mappings/promotion.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::aten {
namespace {

bool is_scalar(const SourceValue& operand) { return !operand.is_tensor() || operand.value().rank() == 0; }

}  // namespace

Operands::Operands(Call& call, DType result) : call_(call), result_(result), steps_(compute_dtype(result)) {}

Operands Operands::promoted(Call& call, Call::Names names) { return {call, call.result_type(names)}; }

Operands Operands::floating(Call& call, Call::Names names) { return {call, floating_dtype(call.result_type(names))}; }

Operands Operands::of_one_step(Call& call, Call::Names names, DType result) {
  const auto loses_digits = [&](std::string_view name) {
    const SourceValue& operand = call.argument(name);
    return is_scalar(operand) && !(operand.is_tensor() && operand.value().dtype() == result);
  };
  Operands operands(call, result);
  if (std::none_of(names.begin(), names.end(), loses_digits)) operands.steps_ = result;
  return operands;
}

Value Operands::operator[](std::string_view name) const {
  if (!call_.has(name)) return {};
  if (is_scalar(call_.argument(name))) return call_.tensor_as(name, steps_);
  return ops::to_dtype(call_.tensor_as(name, result_), steps_);
}

Value Operands::rounded(Value value) const { return ops::to_dtype(value, result_); }

std::string_view name_at(const Call& call, size_t position) {
  if (position >= call.arguments().size()) throw Error::bad_input("{} lacks an argument", call.op());
  return call.arguments()[position].name;
}

bool is_one(Call& call, std::string_view name) {
  return !call.has(name) || (call.is_number(name) && provably(eq(to_real(call.number(name)), 1.0)));
}

Reduced Reduced::of(Call& call, Value x) {
  const std::vector<int64_t> axes = normalize_axes(call.integers("dim"), std::max<int64_t>(x.rank(), 1));
  return {axes.empty() || x.rank() == 0 ? axis_range(0, x.rank()) : axes,
          call.optional_flag("keepdim").value_or(false)};
}

Expr Reduced::count(Value x) const {
  Expr count = 1;
  for (const int64_t axis : axes) count = count * x.size(axis);
  return count;
}

Value Reduced::finished(Value result) const {
  Shape shape;
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    if (keep_dims || std::find(axes.begin(), axes.end(), axis) == axes.end()) shape.push_back(result.size(axis));
  }
  return ops::reshaped(result, shape);
}

Value Reduced::sum(Value x) const {
  return on_parts(x, [&](Value real) { return ops::sum(real, {.axes = axes, .keep_dims = keep_dims}); });
}

Value Reduced::mean(Value x) const {
  return on_parts(x, [&](Value real) { return ops::mean(real, {.axes = axes, .keep_dims = keep_dims}); });
}

Value Reduced::max(Value x) const { return ops::max(x, {.axes = axes, .keep_dims = keep_dims}); }

Value Reduced::min(Value x) const { return ops::min(x, {.axes = axes, .keep_dims = keep_dims}); }

Along Along::of(Call& call, Value tensor) {
  const bool is_scalar = tensor.rank() == 0;
  return {is_scalar ? ops::reshaped(tensor, {1}) : tensor, call.axis("dim", tensor.rank()), is_scalar};
}

Value Along::restored(Value result) const { return was_scalar ? ops::reshaped(result, {}) : result; }

Value Along::reduced(Value result, bool keep_dims) const {
  return keep_dims && !was_scalar ? result : ops::squeezed(result, axis);
}

Values broadcast_together(const Values& values) {
  Shape shape;
  for (const Value value : values) {
    const auto rank = static_cast<size_t>(value.rank());
    if (rank > shape.size()) shape.insert(shape.begin(), rank - shape.size(), 1);
    std::transform(value.shape().rbegin(), value.shape().rend(), shape.rbegin(), shape.rbegin(), broadcast_size);
  }
  Values broadcast;
  for (const Value value : values) broadcast.push_back(ops::broadcast_to(value, shape));
  return broadcast;
}

Value lying_along(Value vector, int64_t axis, int64_t rank) {
  Shape shape(rank - axis, 1);
  shape.front() = product(vector.shape());
  return ops::reshaped(vector, shape);
}

Value is_finite(Value x) {
  if (is_complex(x.dtype())) return ops::logical_and(is_finite(real_part(x)), is_finite(imaginary_part(x)));
  return is_floating(x.dtype()) ? ops::less(ops::abs(x), kInfinity)
                                : ops::filled(x.graph(), x.shape(), true, DType::Bool);
}

Value norm_root(Value x, const Expr& order) {
  const Value is_zero = ops::equal(x, 0);
  const Value nonzero = ops::where(is_zero, 1, x);
  const Value root = provably(eq(order, 2)) ? ops::sqrt(nonzero) : ops::pow(nonzero, true_div(1, order));
  return ops::where(is_zero, choose(gt(order, 0), 0.0, kInfinity), root);
}

Value interpolated(Value start, Value end, Value weight) {
  const Value span = minus(end, start);
  const Value weight_from_end = minus(weight, ops::to_dtype(ops::scalar(start.graph(), 1, DType::F32), weight.dtype()));
  return either(ops::less(magnitude(weight), 0.5), plus(start, times(weight, span)),
                plus(end, times(weight_from_end, span)));
}

}  // namespace lockstep::aten

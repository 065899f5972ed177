// Operators on the representation of floats: rounding, signs, exponents and neighbours.
#include <cmath>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"

namespace lockstep::aten {
namespace {

/// Integers are whole already.
Mapping to_whole(Value (*op)(const ops::Operand&)) {
  return [op](Call& call) {
    const Value x = call.tensor("self");
    return is_integer(x.dtype()) ? x : op(x);
  };
}

SourceValue round(Call& call) {
  const int64_t decimals = call.optional_integer("decimals").value_or(0);
  if (decimals == 0) return to_whole(ops::round)(call);
  const Operands in = Operands::promoted(call, {"self"});
  const double scale = std::pow(10.0, std::fabs(static_cast<double>(decimals)));
  return in.rounded(decimals > 0 ? ops::round(in["self"] * scale) / scale : ops::round(in["self"] / scale) * scale);
}

Value frac(Call& call) {
  const Value x = call.tensor("self");
  return x - ops::trunc(x);
}

Value copysign(Call& call) {
  const DType dtype = floating_dtype(call.result_type({"self", "other"}));
  const Value size = ops::abs(call.tensor_as("self", dtype));
  return ops::where(ops::sign_bit(call.tensor_as("other", dtype)), -size, size);
}

/// x * 2^exponent in two steps, since the power alone may leave the range that the result is in.
Value times_power_of_two(Value x, Value exponent) {
  const Value half = ops::where(is_finite(exponent), ops::trunc(exponent * 0.5), 0);
  return x * ops::pow(2, half) * ops::pow(2, exponent - half);
}

Value ldexp(Call& call) {
  const Operands in = Operands::floating(call, {"self", "other"});
  return in.rounded(times_power_of_two(in["self"], in["other"]));
}

Values frexp(Call& call) {
  const Value x = call.tensor_as("self", DType::F64);
  const Value size = ops::where(ops::logical_and(is_finite(x), ops::not_equal(x, 0)), ops::abs(x), 0.5);
  // The logarithm of a number just under a power of two may round up to it.
  const Value estimate = ops::floor(ops::log2(size));
  const Value exponent = ops::where(ops::less(size, ops::pow(2, estimate)), estimate, estimate + 1);
  return {ops::to_dtype(times_power_of_two(x, -exponent), call.result_type({"self"})),
          ops::to_dtype(exponent, DType::I32)};
}

/// Floats of one sign are ordered as their bits are.
Value next_float(Value from, Value toward) {
  const DType dtype = from.dtype();
  const DType bits = is_half(dtype) ? DType::I16 : (dtype == DType::F32 ? DType::I32 : DType::I64);
  const Value at_zero = ops::equal(from, 0);
  const Value start = ops::where(at_zero, ops::sign(toward) * 0, from);
  const Value outward = ops::logical_or(at_zero, ops::equal(ops::less(from, toward), ops::greater(from, 0)));
  const Value step = ops::where(outward, ops::scalar(from.graph(), 1, bits), -1);
  return ops::bitcast(ops::bitcast(start, {.dtype = bits}) + step, {.dtype = dtype});
}

Value nextafter(Call& call) {
  const Values in = call.promoted({"self", "other"});
  const Value from = in[0];
  const Value toward = in[1];
  const Value unordered = ops::logical_or(ops::is_nan(from), ops::is_nan(toward));
  const Value arrived = ops::equal(from, toward);
  const Value next = ops::where(unordered, kNaN, ops::where(arrived, toward, next_float(from, toward)));
  // The bits pass no gradient on.
  return ops::redirect(next, ops::where(arrived, 0, from));
}

Value nan_to_num(Call& call) {
  const Value self = call.tensor("self");
  const DType dtype = real_dtype(self.dtype());
  const double largest = is_floating(dtype) ? float_limits(dtype).largest : 0;
  const Expr for_nan = call.optional_number("nan").value_or(0);
  const Expr for_highest = call.optional_number("posinf").value_or(largest);
  const Expr for_lowest = call.optional_number("neginf").value_or(-largest);
  if (!is_floating(dtype)) return self;
  return on_parts(self, [&](Value x) {
    const Value bounded =
        ops::where(ops::equal(x, kInfinity), for_highest, ops::where(ops::equal(x, -kInfinity), for_lowest, x));
    return ops::where(ops::is_nan(x), for_nan, bounded);
  });
}

void add_floating_point(MappingTable& table) {
  table.declare(Trait::Step, {"aten::floor", "aten::ceil", "aten::round", "aten::special_round", "aten::trunc",
                              "aten::fix", "aten::frac", "aten::frexp"});

  table.add("aten::floor", to_whole(ops::floor));
  table.add("aten::ceil", to_whole(ops::ceil));
  table.add({"aten::trunc", "aten::fix"}, to_whole(ops::trunc));
  table.add({"aten::round", "aten::special_round"}, round);
  table.add("aten::frac", frac);
  table.add("aten::copysign", copysign);
  table.add("aten::ldexp", ldexp);
  table.add("aten::frexp", frexp);
  table.add("aten::nextafter", nextafter);
  table.add("aten::nan_to_num", nan_to_num);
}

const MappingGroup kFloatingPoint(add_floating_point);

}  // namespace
}  // namespace lockstep::aten

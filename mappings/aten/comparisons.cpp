#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/elements.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"

namespace lockstep::aten {
namespace {

using Binary = Value (*)(const ops::Operand&, const ops::Operand&);

Mapping on_promoted(Binary op) {
  return [op](Call& call) {
    const Values in = call.promoted({"self", "other"});
    return op(in[0], in[1]);
  };
}

Mapping on_truths(Binary op) {
  return [op](Call& call) {
    const Value self = call.tensor_as("self", DType::Bool);
    return op(self, call.tensor_as("other", DType::Bool));
  };
}

Mapping on_self(Value (*function)(Value)) {
  return [function](Call& call) { return function(call.tensor("self")); };
}

Value equal_elements(const ops::Operand& a, const ops::Operand& b) { return are_equal(a.value(), b.value()); }

Value unequal_elements(const ops::Operand& a, const ops::Operand& b) {
  return is_complex(a.value().dtype()) ? ops::logical_not(equal_elements(a, b)) : ops::not_equal(a, b);
}

Value larger_number(const ops::Operand& a, const ops::Operand& b) {
  return ops::where(ops::logical_or(ops::greater_equal(a, b), ops::is_nan(b)), a, b);
}

Value smaller_number(const ops::Operand& a, const ops::Operand& b) {
  return ops::where(ops::logical_or(ops::less_equal(a, b), ops::is_nan(b)), a, b);
}

Value never(Value x) { return ops::filled(x.graph(), x.shape(), false, DType::Bool); }

Value is_infinite(Value x) {
  if (is_complex(x.dtype())) return ops::logical_or(is_infinite(real_part(x)), is_infinite(imaginary_part(x)));
  return is_floating(x.dtype()) ? ops::equal(ops::abs(x), kInfinity) : never(x);
}

Value is_highest(Value x) { return is_floating(x.dtype()) ? ops::equal(x, kInfinity) : never(x); }

Value is_lowest(Value x) { return is_floating(x.dtype()) ? ops::equal(x, -kInfinity) : never(x); }

Value is_real(Value x) { return ops::equal(imaginary_part(x), 0); }

Value sign_bit(Value x) { return x.dtype() == DType::Bool ? never(x) : ops::sign_bit(x); }

Value isclose(Call& call) {
  const Values in = call.promoted({"self", "other"});
  Value same = are_equal(in[0], in[1]);
  if (call.flag("equal_nan")) same = ops::logical_or(same, ops::logical_and(has_nan(in[0]), has_nan(in[1])));
  const DType dtype = floating_dtype(in[0].dtype());
  const Value other = ops::to_dtype(in[1], dtype);
  const Value error = magnitude(minus(ops::to_dtype(in[0], dtype), other));
  const Value allowed = magnitude(other) * call.number("rtol") + call.number("atol");
  return ops::logical_or(same, ops::logical_and(is_finite(error), ops::less_equal(error, allowed)));
}

Expr all_true(Value holds) { return element_of(Reduced{axis_range(0, holds.rank())}.min(holds)); }

Expr allclose(Call& call) { return all_true(isclose(call)); }

Expr equal(Call& call) {
  const Values in = call.promoted({"self", "other"});
  if (in[0].rank() != in[1].rank()) return false;
  if (!ops::decide(call.graph(), same_shape(in[0].shape(), in[1].shape()), "torch.equal compares these sizes", true)) {
    return false;
  }
  return all_true(are_equal(in[0], in[1]));
}

SourceValue where(Call& call) {
  if (!call.declares("self")) return call.invoke("aten::nonzero_numpy", {{"self", call.argument("condition")}});
  const bool numbers_only = !call.is_tensor("self") && !call.is_tensor("other");
  const DType promoted = call.result_type({"self", "other"});
  const DType dtype = numbers_only && is_floating(promoted) ? DType::F32 : promoted;
  const Value when_true = call.tensor_as("self", dtype);
  const Value when_false = call.tensor_as("other", dtype);
  return either(call.tensor_as("condition", DType::Bool), when_true, when_false);
}

Value masked_fill(Call& call) {
  const Value x = call.tensor("self");
  const Value fill = call.tensor_as("value", x.dtype());
  return either(call.tensor_as("mask", DType::Bool), fill, x);
}

Value heaviside(Call& call) {
  const Values in = call.promoted({"self", "values"});
  return ops::where(ops::equal(in[0], 0), in[1], ops::to_dtype(ops::greater(in[0], 0), in[0].dtype()));
}

Value clamp(Call& call) {
  const Values in = call.promoted({"self", "min", "max"});
  const Value x = in[0];
  const Value low = in[1];
  const Value high = in[2];
  if (!low && !high) throw Error::bad_input("clamp needs a min or a max");
  // `maximum` and `minimum` would halve the gradient on the bound.
  if (is_floating(x.dtype())) {
    return ops::clamp(x, low ? low : ops::scalar_like(x, -kInfinity), high ? high : ops::scalar_like(x, kInfinity));
  }
  const Value raised = low ? ops::maximum(x, low) : x;
  return high ? ops::minimum(raised, high) : raised;
}

void add_comparisons(MappingTable& table) {
  table.add("aten::eq", on_promoted(equal_elements));
  table.add({"aten::ne", "aten::not_equal"}, on_promoted(unequal_elements));
  table.add({"aten::lt", "aten::less"}, on_promoted(ops::less));
  table.add({"aten::le", "aten::less_equal"}, on_promoted(ops::less_equal));
  table.add({"aten::gt", "aten::greater"}, on_promoted(ops::greater));
  table.add({"aten::ge", "aten::greater_equal"}, on_promoted(ops::greater_equal));
  table.add("aten::isclose", isclose);
  table.add("aten::allclose", allclose);
  table.add("aten::equal", equal);
  table.add("aten::isnan", on_self(has_nan));
  table.add("aten::isinf", on_self(is_infinite));
  table.add("aten::isposinf", on_self(is_highest));
  table.add("aten::isneginf", on_self(is_lowest));
  table.add("aten::isfinite", on_self(is_finite));
  table.add("aten::isreal", on_self(is_real));
  table.add("aten::signbit", on_self(sign_bit));
}

void add_choices(MappingTable& table) {
  table.declare(Trait::Step, {"aten::heaviside"});
  table.declare(Trait::Kink, {"aten::clamp", "aten::clip", "aten::clamp_min", "aten::clamp_max", "aten::maximum",
                              "aten::minimum", "aten::fmax", "aten::fmin"});

  table.add("aten::where", where);
  table.add("aten::masked_fill", masked_fill);
  table.add("aten::heaviside", heaviside);
  table.add("aten::maximum", on_promoted(ops::maximum));
  table.add("aten::minimum", on_promoted(ops::minimum));
  table.add("aten::fmax", on_promoted(larger_number));
  table.add("aten::fmin", on_promoted(smaller_number));
  table.add({"aten::clamp", "aten::clip", "aten::clamp_min", "aten::clamp_max"}, clamp);
}

void add_logic(MappingTable& table) {
  table.add("aten::logical_and", on_truths(ops::logical_and));
  table.add("aten::logical_or", on_truths(ops::logical_or));
  table.add("aten::logical_xor", on_truths(ops::logical_xor));
  table.add("aten::logical_not", on_self([](Value x) { return ops::logical_not(ops::to_dtype(x, DType::Bool)); }));
  table.add({"aten::bitwise_and", "aten::__and__"}, on_promoted(ops::bitwise_and));
  table.add({"aten::bitwise_or", "aten::__or__"}, on_promoted(ops::bitwise_or));
  table.add({"aten::bitwise_xor", "aten::__xor__"}, on_promoted(ops::bitwise_xor));
  table.add("aten::bitwise_not", on_self([](Value x) { return ops::bitwise_not(x); }));
  table.add({"aten::bitwise_left_shift", "aten::__lshift__"}, on_promoted(ops::shift_left));
  table.add({"aten::bitwise_right_shift", "aten::__rshift__"}, on_promoted(ops::shift_right));
}

const MappingGroup kComparisons(add_comparisons);
const MappingGroup kChoices(add_choices);
const MappingGroup kLogic(add_logic);

}  // namespace
}  // namespace lockstep::aten

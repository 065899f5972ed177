#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/aten/views.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"

namespace lockstep::aten {
namespace {

using Binary = Value (*)(Value, Value);

/// combine(first, alpha * second)
Value with_alpha(Call& call, std::string_view first, std::string_view second, Binary combine) {
  const DType dtype = call.result_type({first, second});
  if (is_one(call, "alpha")) {
    const Operands in = Operands::of_one_step(call, {first, second}, dtype);
    return in.rounded(combine(in[first], in[second]));
  }
  const Operands in(call, dtype);
  return in.rounded(combine(in[first], times(in[second], in["alpha"])));
}

Value add(Call& call) { return with_alpha(call, "self", "other", plus); }

Value sub(Call& call) { return with_alpha(call, "self", "other", minus); }

Value rsub(Call& call) { return with_alpha(call, "other", "self", minus); }

Value add_relu(Call& call) { return ops::relu(add(call)); }

Value one_step(Call& call, DType dtype, Binary step) {
  const Operands in = Operands::of_one_step(call, {"self", "other"}, dtype);
  return in.rounded(step(in["self"], in["other"]));
}

Value mul(Call& call) { return one_step(call, call.result_type({"self", "other"}), times); }

Value floor_divide(Call& call) {
  return one_step(call, call.result_type({"self", "other"}), [](Value a, Value b) { return ops::floor_divide(a, b); });
}

Value truncated_quotient(Value a, Value b) { return is_floating(a.dtype()) ? ops::trunc(a / b) : a / b; }

Value div(Call& call) {
  const DType dtype = call.result_type({"self", "other"});
  const std::optional<std::string> mode = call.optional_text("rounding_mode");
  if (!mode) return one_step(call, floating_dtype(dtype), over);
  if (*mode == "floor") return floor_divide(call);
  if (*mode == "trunc") return one_step(call, dtype, truncated_quotient);
  throw Error::bad_input("div rounds by 'trunc' or 'floor', not by '{}'", *mode);
}

Value remainder(Call& call) {
  const Values in = call.promoted({"self", "other"});
  return ops::remainder(in[0], in[1]);
}

Value fmod(Call& call) {
  const Values in = call.promoted({"self", "other"});
  return ops::fmod(in[0], in[1]);
}

Value gcd(Call& call) {
  const Values in = call.promoted({"self", "other"});
  return ops::gcd(in[0], in[1]);
}

Value lcm(Call& call) {
  const Values in = call.promoted({"self", "other"});
  return ops::abs(in[0] / ops::maximum(ops::gcd(in[0], in[1]), 1) * in[1]);
}

/// The powers that PyTorch computes by cheaper ops, which also differ from `pow` at -0 and -inf. No value for others.
Value small_power(Value x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return times(x, x);
  if (exponent == 3) return times(times(x, x), x);
  if (!is_floating(x.dtype())) return {};
  if (exponent == 0.5) return ops::sqrt(x);
  if (exponent == -0.5) return ops::rsqrt(x);
  if (exponent == -1) return ops::reciprocal(x);
  if (exponent == -2) return ops::reciprocal(x * x);
  return {};
}

Value power_as(Call& call, DType dtype) {
  const Operands in(call, dtype == DType::Bool ? DType::U8 : dtype);
  const Value base = in["self"];
  Value result;
  if (call.is_number("exponent")) {
    const Expr exponent = to_real(call.number("exponent"));
    if (is_integer(dtype))
      ops::check_that(call.graph(), ge(exponent, 0), "integers to negative integer powers are not allowed");
    if (exponent.is_constant()) result = small_power(base, exponent.real());
  }
  if (result) return ops::to_dtype(result, dtype);
  if (is_complex(dtype)) return complex::pow(Complex::of(base), Complex::of(in["exponent"])).joined();
  return ops::to_dtype(ops::pow(base, in["exponent"]), dtype);
}

Value pow(Call& call) { return power_as(call, call.result_type({"self", "exponent"})); }

Value float_power(Call& call) {
  return power_as(call, is_complex(call.result_type({"self", "exponent"})) ? DType::C128 : DType::F64);
}

Value square(Call& call) {
  const DType dtype = call.result_type({"self"});
  const Value x = call.tensor_as("self", dtype == DType::Bool ? DType::I64 : dtype);
  return times(x, x);
}

Value neg(Call& call) {
  return on_parts(call.tensor("self"), [](Value x) { return -x; });
}

Value abs(Call& call) { return magnitude(call.tensor("self")); }

Value sign(Call& call) {
  const Value x = call.tensor("self");
  if (!is_complex(x.dtype())) return x.dtype() == DType::Bool ? x : ops::sign(x);
  const Value radius = magnitude(x);
  const Value scale =
      ops::where(ops::equal(radius, 0), 0, ops::reciprocal(ops::where(ops::equal(radius, 0), 1, radius)));
  return Complex{real_part(x) * scale, imaginary_part(x) * scale}.joined();
}

Value addcmul(Call& call) {
  const Operands in = Operands::promoted(call, {"self", "tensor1", "tensor2"});
  const Value scaled = is_one(call, "value") ? in["tensor1"] : times(in["value"], in["tensor1"]);
  return in.rounded(plus(in["self"], times(scaled, in["tensor2"])));
}

Value addcdiv(Call& call) {
  const Operands in = Operands::floating(call, {"self", "tensor1", "tensor2"});
  const Value scaled = is_one(call, "value") ? in["tensor1"] : times(in["value"], in["tensor1"]);
  return in.rounded(plus(in["self"], over(scaled, in["tensor2"])));
}

Value lerp(Call& call) {
  const Operands in = Operands::floating(call, {"self", "end", "weight"});
  return in.rounded(interpolated(in["self"], in["end"], in["weight"]));
}

Value make_complex(Call& call) { return Complex{call.tensor("real"), call.tensor("imag")}.joined(); }

Value polar(Call& call) { return Complex::polar(call.tensor("abs"), call.tensor("angle")).joined(); }

SourceValue itself(Call& call) { return call.argument("self"); }

SourceValue conj(Call& call) {
  if (!is_complex(call.result_type({"self"}))) return itself(call);
  const Value conjugated = conjugate(call.tensor("self"));
  if (call.op().find("physical") != std::string::npos) return conjugated;
  return views::stand_in(views::self_of(call), conjugated);
}

void add_arithmetic(MappingTable& table) {
  table.declare(Trait::Step, {"aten::sign", "aten::sgn", "aten::floor_divide", "aten::remainder", "aten::fmod"});
  table.declare(Trait::Kink, {"aten::abs", "aten::absolute"});

  table.add("aten::add", add);
  table.add({"aten::sub", "aten::subtract"}, sub);
  table.add("aten::rsub", rsub);
  table.add("aten::_add_relu", add_relu);
  table.add({"aten::mul", "aten::multiply"}, mul);
  table.add({"aten::div", "aten::divide", "aten::true_divide"}, div);
  table.add("aten::floor_divide", floor_divide);
  table.add("aten::remainder", remainder);
  table.add("aten::fmod", fmod);
  table.add("aten::gcd", gcd);
  table.add("aten::lcm", lcm);
  table.add("aten::pow", pow);
  table.add("aten::float_power", float_power);
  table.add("aten::square", square);
  table.add({"aten::neg", "aten::negative", "aten::_neg_view"}, neg);
  table.add({"aten::abs", "aten::absolute"}, abs);
  table.add({"aten::sign", "aten::sgn"}, sign);
  table.add("aten::addcmul", addcmul);
  table.add("aten::addcdiv", addcdiv);
  table.add("aten::lerp", lerp);
  table.add("aten::complex", make_complex);
  table.add("aten::polar", polar);
  table.add({"aten::conj", "aten::_conj", "aten::conj_physical", "aten::_conj_physical"}, conj);
  table.add({"aten::positive", "aten::resolve_conj", "aten::resolve_neg"}, itself);
}

const MappingGroup kArithmetic(add_arithmetic);

}  // namespace
}  // namespace lockstep::aten

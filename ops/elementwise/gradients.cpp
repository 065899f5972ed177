#include <numbers>

#include "ops/build.h"
#include "ops/elementwise/formulas.h"
#include "ops/elementwise/rules.h"

namespace lockstep::ops {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

/// Gradients that have the result's shape, each summed to its operand's.
Gradients per_operand(const GradientCall& call, Values gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = gradients[i] && call.wants(i) ? summed_to(gradients[i], call.input(i).shape()) : Value();
  }
  return gradients;
}

/// The gradient of `maximum` or `minimum`, given where each operand loses.
Gradients shared_at_ties(const GradientCall& call, Value first_loses, Value second_loses) {
  const Value share = where(equal(call.input(0), call.input(1)), call.upstream() * 0.5, call.upstream());
  return per_operand(call, {where(first_loses, 0, share), where(second_loses, 0, share)});
}

Value erf_slope(Value x) { return exp(-(x * x)) * (2 * inv_sqrtpi); }

}  // namespace

Gradients add_gradient(const GradientCall& call) { return per_operand(call, {call.upstream(), call.upstream()}); }

Gradients sub_gradient(const GradientCall& call) { return per_operand(call, {call.upstream(), -call.upstream()}); }

Gradients mul_gradient(const GradientCall& call) {
  return per_operand(call, {call.upstream() * call.input(1), call.upstream() * call.input(0)});
}

Gradients div_gradient(const GradientCall& call) {
  const Value b = call.input(1);
  return per_operand(call, {call.upstream() / b, -call.upstream() * (call.output() / b)});
}

Gradients remainder_gradient(const GradientCall& call) {
  return per_operand(call, {call.upstream(), -call.upstream() * floor_divide(call.input(0), call.input(1))});
}

Gradients fmod_gradient(const GradientCall& call) {
  return per_operand(call, {call.upstream(), -call.upstream() * trunc(call.input(0) / call.input(1))});
}

Gradients pow_gradient(const GradientCall& call) {
  const Value base = call.input(0);
  const Value exponent = call.input(1);
  // The masked places get harmless operands too, or the next order would multiply their infinities by zero.
  const Value is_constant = equal(exponent, 0);
  const Value by_base = where(is_constant, 0, exponent * pow(base, where(is_constant, 0, exponent - 1)));
  const Value is_flat = logical_and(equal(base, 0), greater_equal(exponent, 0));
  const Value by_exponent = call.output() * log(where(is_flat, 1, base));
  return per_operand(call, {call.upstream() * by_base, call.upstream() * by_exponent});
}

Gradients neg_gradient(const GradientCall& call) { return {-call.upstream()}; }

Gradients abs_gradient(const GradientCall& call) { return {call.upstream() * sign(call.input())}; }

Gradients reciprocal_gradient(const GradientCall& call) { return {-call.upstream() * (call.output() * call.output())}; }

Gradients maximum_gradient(const GradientCall& call) {
  return shared_at_ties(call, less(call.input(0), call.input(1)), greater(call.input(0), call.input(1)));
}

Gradients minimum_gradient(const GradientCall& call) {
  return shared_at_ties(call, greater(call.input(0), call.input(1)), less(call.input(0), call.input(1)));
}

Gradients clamp_gradient(const GradientCall& call) {
  const Value x = call.input(0);
  const Value low = call.input(1);
  const Value high = call.input(2);
  return per_operand(call, {where(logical_and(greater_equal(x, low), less_equal(x, high)), call.upstream(), 0),
                            where(logical_and(less(x, low), less(low, high)), call.upstream(), 0),
                            where(logical_or(greater(x, high), less(high, low)), call.upstream(), 0)});
}

Gradients sqrt_gradient(const GradientCall& call) { return {call.upstream() / (call.output() * 2)}; }

Gradients rsqrt_gradient(const GradientCall& call) {
  const Value y = call.output();
  return {call.upstream() * -0.5 * (y * y * y)};
}

Gradients hypot_gradient(const GradientCall& call) {
  const Value y = call.output();
  return per_operand(call, {call.upstream() * (call.input(0) / y), call.upstream() * (call.input(1) / y)});
}

Gradients exp_gradient(const GradientCall& call) { return {call.upstream() * call.output()}; }

Gradients expm1_gradient(const GradientCall& call) { return {call.upstream() * (call.output() + 1)}; }

Gradients log_gradient(const GradientCall& call) { return {call.upstream() / call.input()}; }

Gradients log1p_gradient(const GradientCall& call) { return {call.upstream() / (call.input() + 1)}; }

Gradients log2_gradient(const GradientCall& call) { return {call.upstream() / (call.input() * std::numbers::ln2)}; }

Gradients log10_gradient(const GradientCall& call) { return {call.upstream() / (call.input() * std::numbers::ln10)}; }

/// PyTorch's form, whose own gradient is NaN where the exponential of the operands' distance overflows.
Gradients log_add_exp_gradient(const GradientCall& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  return per_operand(call, {call.upstream() / (exp(b - a) + 1), call.upstream() / (exp(a - b) + 1)});
}

Gradients sin_gradient(const GradientCall& call) { return {call.upstream() * cos(call.input())}; }

Gradients cos_gradient(const GradientCall& call) { return {call.upstream() * -sin(call.input())}; }

Gradients tan_gradient(const GradientCall& call) { return {call.upstream() * (call.output() * call.output() + 1)}; }

Gradients asin_gradient(const GradientCall& call) { return {call.upstream() * rsqrt(1 - call.input() * call.input())}; }

Gradients acos_gradient(const GradientCall& call) { return {-asin_gradient(call).front()}; }

Gradients atan_gradient(const GradientCall& call) { return {call.upstream() / (call.input() * call.input() + 1)}; }

Gradients atan2_gradient(const GradientCall& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  const Value squared = a * a + b * b;
  const Value at_origin = equal(squared, 0);
  const Value scale = where(at_origin, 0, call.upstream() / where(at_origin, 1, squared));
  return per_operand(call, {scale * b, scale * -a});
}

Gradients sinh_gradient(const GradientCall& call) { return {call.upstream() * cosh(call.input())}; }

Gradients cosh_gradient(const GradientCall& call) { return {call.upstream() * sinh(call.input())}; }

Gradients tanh_gradient(const GradientCall& call) { return {call.upstream() * (1 - call.output() * call.output())}; }

Gradients asinh_gradient(const GradientCall& call) {
  return {call.upstream() * rsqrt(call.input() * call.input() + 1)};
}

Gradients acosh_gradient(const GradientCall& call) {
  return {call.upstream() * rsqrt(call.input() * call.input() - 1)};
}

Gradients atanh_gradient(const GradientCall& call) { return {call.upstream() / (1 - call.input() * call.input())}; }

Gradients erf_gradient(const GradientCall& call) { return {call.upstream() * erf_slope(call.input())}; }

Gradients erfc_gradient(const GradientCall& call) { return {call.upstream() * -erf_slope(call.input())}; }

Gradients sigmoid_gradient(const GradientCall& call) { return {call.upstream() * (1 - call.output()) * call.output()}; }

Gradients relu_gradient(const GradientCall& call) { return {where(less_equal(call.output(), 0), 0, call.upstream())}; }

Gradients gelu_gradient(const GradientCall& call) {
  const Value scaled = call.input() * (1 / sqrt2);
  return {call.upstream() * ((erf(scaled) + 1 + scaled * erf_slope(scaled)) * 0.5)};
}

Gradients gelu_tanh_gradient(const GradientCall& call) {
  using formulas::GeluTanh;
  const Value x = call.input();
  const Value gate = sigmoid(x * (x * x * GeluTanh::kCubic + GeluTanh::kLinear));
  const Value inner_slope = x * x * (3 * GeluTanh::kCubic) + GeluTanh::kLinear;
  return {call.upstream() * (gate + gate * (1 - gate) * x * inner_slope)};
}

Gradients silu_gradient(const GradientCall& call) {
  const Value gate = sigmoid(call.input());
  return {call.upstream() * gate * (call.input() * (1 - gate) + 1)};
}

Gradients hardtanh_gradient(const GradientCall& call) {
  const Value at_high = greater_equal(maximum(call.input(0), call.input(1)), call.input(2));
  const Value at_low = less_equal(call.input(0), call.input(1));
  const Value below_high = where(at_high, 0, call.upstream());
  return per_operand(call,
                     {where(at_low, 0, below_high), where(at_low, below_high, 0), where(at_high, call.upstream(), 0)});
}

Gradients hardsigmoid_gradient(const GradientCall& call) {
  return {where(less(abs(call.input()), 3), call.upstream() / 6, 0)};
}

Gradients hardswish_gradient(const GradientCall& call) {
  const Value x = call.input();
  return {where(less_equal(x, -3), 0, where(less(x, 3), call.upstream() * (x / 3 + 0.5), call.upstream()))};
}

Gradients where_gradient(const GradientCall& call) {
  const Value condition = call.input(0);
  return per_operand(call, {Value(), where(condition, call.upstream(), 0), where(condition, 0, call.upstream())});
}

}  // namespace lockstep::ops

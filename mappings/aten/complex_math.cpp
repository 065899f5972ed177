#include "mappings/aten/complex_math.h"

#include <numbers>

#include "mappings/aten/operands.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"

namespace lockstep::aten {
namespace {

Value as_parts(Value z) { return ops::bitcast(z, {.dtype = real_dtype(z.dtype())}); }

Value from_parts(Value parts) {
  if (parts.dtype() != DType::F32 && parts.dtype() != DType::F64) {
    throw Error::unsupported("complex numbers have parts of f32 or f64, not of {}", parts.dtype());
  }
  return ops::bitcast(parts, {.dtype = parts.dtype() == DType::F32 ? DType::C64 : DType::C128});
}

Complex scaled(const Complex& z, const ops::Operand& factor) { return {z.re * factor, z.im * factor}; }

Complex times_i(const Complex& z) { return {-z.im, z.re}; }

Complex over_i(const Complex& z) { return {z.im, -z.re}; }

Value is_zero(const Complex& z) { return ops::logical_and(ops::equal(z.re, 0), ops::equal(z.im, 0)); }

Value modulus(const Complex& z) {
  const Value at_zero = is_zero(z);
  return ops::where(at_zero, 0, ops::hypot(ops::where(at_zero, 1, z.re), z.im));
}

}  // namespace

Complex Complex::of(Value z) { return {real_part(z), imaginary_part(z)}; }

Complex Complex::polar(Value radius, Value angle) { return {radius * ops::cos(angle), radius * ops::sin(angle)}; }

Value Complex::joined() const { return from_parts(ops::stacked(broadcast_together({re, im}), -1)); }

Complex operator+(const Complex& a, const Complex& b) { return {a.re + b.re, a.im + b.im}; }

Complex operator-(const Complex& a, const Complex& b) { return {a.re - b.re, a.im - b.im}; }

Complex operator*(const Complex& a, const Complex& b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }

/// Smith's method, which squares nothing and so neither overflows nor underflows early.
Complex operator/(const Complex& a, const Complex& b) {
  const Value mostly_real = ops::greater_equal(ops::abs(b.re), ops::abs(b.im));
  const Value larger = ops::where(mostly_real, b.re, b.im);
  const Value smaller = ops::where(mostly_real, b.im, b.re);
  const Value ratio = smaller / ops::where(ops::equal(larger, 0), 1, larger);
  const Value divisor = larger + smaller * ratio;
  return {ops::where(mostly_real, a.re + a.im * ratio, a.re * ratio + a.im) / divisor,
          ops::where(mostly_real, a.im - a.re * ratio, a.im * ratio - a.re) / divisor};
}

namespace complex {

Complex reciprocal(const Complex& z) { return Complex::of(ops::scalar_like(z.re, 1)) / z; }

Complex sqrt(const Complex& z) {
  const Value larger = ops::sqrt((modulus(z) + ops::abs(z.re)) * 0.5);
  const Value ratio = z.im / ops::where(ops::equal(larger, 0), 1, larger * 2);
  const Value on_right = ops::greater_equal(z.re, 0);
  const Value side = ops::where(ops::sign_bit(z.im), ops::scalar_like(z.im, -1), 1);
  return {ops::where(on_right, larger, ratio * side), ops::where(on_right, ratio, larger * side)};
}

Complex rsqrt(const Complex& z) { return reciprocal(sqrt(z)); }

Complex exp(const Complex& z) { return Complex::polar(ops::exp(z.re), z.im); }

Complex expm1(const Complex& z) {
  const Value half_sine = ops::sin(z.im * 0.5);
  return {ops::expm1(z.re) * ops::cos(z.im) - half_sine * half_sine * 2, ops::exp(z.re) * ops::sin(z.im)};
}

Complex exp2(const Complex& z) { return exp(scaled(z, std::numbers::ln2)); }

Complex log(const Complex& z) { return {ops::log(modulus(z)), ops::atan2(z.im, z.re)}; }

Complex log1p(const Complex& z) {
  const Complex direct = log({z.re + 1, z.im});
  const Value near_zero = ops::log1p(z.re * (z.re + 2) + z.im * z.im) * 0.5;
  return {ops::where(ops::less(modulus(z), 0.5), near_zero, direct.re), direct.im};
}

Complex log2(const Complex& z) { return scaled(log(z), std::numbers::log2e); }

Complex log10(const Complex& z) { return scaled(log(z), std::numbers::log10e); }

Complex pow(const Complex& base, const Complex& exponent) {
  const Value at_zero = is_zero(base);
  const Complex power = exp(exponent * log({ops::where(at_zero, 1, base.re), base.im}));
  return scaled(power, ops::where(at_zero, ops::pow(0, exponent.re), 1));
}

Complex sin(const Complex& z) { return over_i(sinh(times_i(z))); }

Complex cos(const Complex& z) { return cosh(times_i(z)); }

Complex tan(const Complex& z) { return over_i(tanh(times_i(z))); }

Complex sinh(const Complex& z) { return {ops::sinh(z.re) * ops::cos(z.im), ops::cosh(z.re) * ops::sin(z.im)}; }

Complex cosh(const Complex& z) { return {ops::cosh(z.re) * ops::cos(z.im), ops::sinh(z.re) * ops::sin(z.im)}; }

/// By the addition theorem, in which nothing overflows for a large real part.
Complex tanh(const Complex& z) {
  const Value real = ops::tanh(z.re);
  const Value imaginary = ops::tan(z.im);
  return Complex{real, imaginary} / Complex{ops::scalar_like(real, 1), real * imaginary};
}

// The inverse functions follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).

Complex asin(const Complex& z) {
  const Complex below = sqrt({1 - z.re, -z.im});
  const Complex above = sqrt({1 + z.re, z.im});
  return {ops::atan2(z.re, (below * above).re), ops::asinh(below.re * above.im - below.im * above.re)};
}

Complex acos(const Complex& z) {
  return {ops::atan2(sqrt({1 - z.re, -z.im}).re, sqrt({1 + z.re, z.im}).re) * 2, -asin(z).im};
}

Complex atan(const Complex& z) { return over_i(atanh(times_i(z))); }

Complex asinh(const Complex& z) { return times_i(asin(over_i(z))); }

Complex acosh(const Complex& z) {
  const Complex angle = acos(z);
  return {ops::abs(angle.im), ops::where(ops::sign_bit(z.im), -angle.re, angle.re)};
}

Complex atanh(const Complex& z) { return scaled(log1p(z) - log1p({-z.re, -z.im}), 0.5); }

Complex sigmoid(const Complex& z) {
  const Complex decay = exp({-z.re, -z.im});
  return reciprocal({decay.re + 1, decay.im});
}

}  // namespace complex

Value real_part(Value z) { return is_complex(z.dtype()) ? ops::selected(as_parts(z), -1, 0) : z; }

Value imaginary_part(Value z) { return is_complex(z.dtype()) ? ops::selected(as_parts(z), -1, 1) : ops::zeros_like(z); }

Value conjugate(Value z) {
  if (!is_complex(z.dtype())) return z;
  return from_parts(as_parts(z) * ops::vector_of(z.graph(), {1, -1}, real_dtype(z.dtype())));
}

Value magnitude(Value z) { return is_complex(z.dtype()) ? modulus(Complex::of(z)) : ops::abs(z); }

Value squared_magnitude(Value z) {
  if (!is_complex(z.dtype())) return z * z;
  const auto [re, im] = Complex::of(z);
  return re * re + im * im;
}

Value plus(Value a, Value b) { return is_complex(a.dtype()) ? from_parts(as_parts(a) + as_parts(b)) : a + b; }

Value minus(Value a, Value b) { return is_complex(a.dtype()) ? from_parts(as_parts(a) - as_parts(b)) : a - b; }

Value times(Value a, Value b) { return is_complex(a.dtype()) ? (Complex::of(a) * Complex::of(b)).joined() : a * b; }

Value over(Value a, Value b) { return is_complex(a.dtype()) ? (Complex::of(a) / Complex::of(b)).joined() : a / b; }

Value either(Value condition, Value when_true, Value when_false) {
  if (!is_complex(when_true.dtype())) return ops::where(condition, when_true, when_false);
  return from_parts(
      ops::where(ops::unsqueezed(condition, condition.rank()), as_parts(when_true), as_parts(when_false)));
}

Value are_equal(Value a, Value b) {
  if (!is_complex(a.dtype())) return ops::equal(a, b);
  return ops::logical_and(ops::equal(real_part(a), real_part(b)), ops::equal(imaginary_part(a), imaginary_part(b)));
}

Value has_nan(Value z) {
  if (!is_complex(z.dtype())) return ops::is_nan(z);
  return ops::logical_or(ops::is_nan(real_part(z)), ops::is_nan(imaginary_part(z)));
}

Value on_parts(Value z, const std::function<Value(Value)>& function) {
  return is_complex(z.dtype()) ? from_parts(function(as_parts(z))) : function(z);
}

}  // namespace lockstep::aten

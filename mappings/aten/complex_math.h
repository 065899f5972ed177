#pragma once

#include <functional>

#include "core/graph/graph.h"

// The op set has no complex arithmetic. It is composed here from real and imaginary parts.
namespace lockstep::aten {

/// A complex tensor as two real ones that broadcast together.
struct Complex {
  Value re;
  Value im;

  /// Of a complex tensor, or of a real one with no imaginary part.
  static Complex of(Value z);
  static Complex polar(Value radius, Value angle);
  /// The complex tensor.
  Value joined() const;
};

Complex operator+(const Complex& a, const Complex& b);
Complex operator-(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, const Complex& b);
Complex operator/(const Complex& a, const Complex& b);

/// Elementary functions, with the principal branch of those that have several.
namespace complex {
Complex reciprocal(const Complex& z);
Complex sqrt(const Complex& z);
Complex rsqrt(const Complex& z);
Complex exp(const Complex& z);
Complex expm1(const Complex& z);
Complex exp2(const Complex& z);
Complex log(const Complex& z);
Complex log1p(const Complex& z);
Complex log2(const Complex& z);
Complex log10(const Complex& z);
Complex pow(const Complex& base, const Complex& exponent);
Complex sin(const Complex& z);
Complex cos(const Complex& z);
Complex tan(const Complex& z);
Complex sinh(const Complex& z);
Complex cosh(const Complex& z);
Complex tanh(const Complex& z);
Complex asin(const Complex& z);
Complex acos(const Complex& z);
Complex atan(const Complex& z);
Complex asinh(const Complex& z);
Complex acosh(const Complex& z);
Complex atanh(const Complex& z);
Complex sigmoid(const Complex& z);
}  // namespace complex

// The rest take real and complex tensors alike. Two operands have one dtype.

Value real_part(Value z);
Value imaginary_part(Value z);
Value conjugate(Value z);
/// Real, and with a gradient of zero at 0.
Value magnitude(Value z);
Value squared_magnitude(Value z);

Value plus(Value a, Value b);
Value minus(Value a, Value b);
Value times(Value a, Value b);
Value over(Value a, Value b);
Value either(Value condition, Value when_true, Value when_false);
Value are_equal(Value a, Value b);
Value has_nan(Value z);

/// Applies a function of real tensors to both parts at once. It meets a complex tensor with one more axis at
/// the end, so it must count axes from the front.
Value on_parts(Value z, const std::function<Value(Value)>& function);

}  // namespace lockstep::aten

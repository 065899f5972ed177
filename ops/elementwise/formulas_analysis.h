#pragma once

#include "ops/elementwise/formulas_arithmetic.h"

namespace lockstep::ops::formulas {

struct Sqrt : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::sqrt(x);
  }
};

struct Rsqrt : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return 1 / std::sqrt(x);
  }
};

struct Hypot : Map<2, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return std::hypot(a, b);
  }
};

struct Exp : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::exp(x);
  }
};

struct Expm1 : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::expm1(x);
  }
};

struct Log : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::log(x);
  }
};

struct Log1p : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::log1p(x);
  }
};

struct Log2 : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::log2(x);
  }
};

struct Log10 : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::log10(x);
  }
};

struct LogAddExp : Map<2, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    // The difference of two equal infinities would be NaN.
    const T gap = a == b ? 0 : std::fabs(a - b);
    return Maximum::apply(a, b) + std::log1p(std::exp(-gap));
  }
};

struct Sin : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::sin(x);
  }
};

struct Cos : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::cos(x);
  }
};

struct Tan : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::tan(x);
  }
};

struct Asin : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::asin(x);
  }
};

struct Acos : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::acos(x);
  }
};

struct Atan : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::atan(x);
  }
};

struct Atan2 : Map<2, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return std::atan2(a, b);
  }
};

struct Sinh : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::sinh(x);
  }
};

struct Cosh : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::cosh(x);
  }
};

struct Tanh : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::tanh(x);
  }
};

struct Asinh : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::asinh(x);
  }
};

struct Acosh : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::acosh(x);
  }
};

struct Atanh : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::atanh(x);
  }
};

struct Erf : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::erf(x);
  }
};

struct Erfc : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::erfc(x);
  }
};

struct Sigmoid : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return 1 / (1 + std::exp(-x));
  }
};

struct Relu : Map<1, kNumbers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return below_zero(x) ? T(0) : x;
  }
};

struct Gelu : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    constexpr T kSqrtHalf = 0.7071067811865476;
    return x * T(0.5) * std::erfc(-x * kSqrtHalf);
  }
};

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
struct GeluTanh : Map<1, kFloats> {
  static constexpr double kLinear = 1.5957691216057308;  // 2 * sqrt(2 / pi)
  static constexpr double kCubic = kLinear * 0.044715;

  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return x * Sigmoid::apply(x * (T(kLinear) + T(kCubic) * x * x));
  }
};

struct Silu : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return x / (1 + std::exp(-x));
  }
};

struct Hardtanh : Clamp {};

struct Hardsigmoid : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return Clamp::apply<T>(x + 3, 0, 6) / 6;
  }
};

struct Hardswish : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return x * Clamp::apply<T>(x + 3, 0, 6) / 6;
  }
};

}  // namespace lockstep::ops::formulas

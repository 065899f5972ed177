#pragma once

#include "ops/elementwise/formula_kinds.h"

namespace lockstep::ops::formulas {

struct Add : Map<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
  }
};

struct Sub : Map<2, kNumbers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
  }
};

struct Mul : Map<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    const Wrapping<T> product = static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b);
    return static_cast<T>(product);
  }
};

struct Neg : Map<1, kNumbers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return static_cast<T>(-static_cast<Wrapping<T>>(x));
  }
};

struct Abs : Map<1, kNumbers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      return std::fabs(x);
    } else {
      return below_zero(x) ? Neg::apply(x) : x;
    }
  }
};

struct Sign : Map<1, kNumbers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return static_cast<T>(static_cast<int>(x > 0) - static_cast<int>(below_zero(x)));
  }
};

struct Reciprocal : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return 1 / x;
  }
};

struct Div : Division {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      return a / b;
    } else {
      if (b == 0) return 0;
      // The lowest integer over -1 would trap.
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return Neg::apply(a);
      return static_cast<T>(a / b);
    }
  }
};

struct Fmod : Division {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      return std::fmod(a, b);
    } else {
      return b == 0 ? b : Sub::apply(a, Mul::apply(Div::apply(a, b), b));
    }
  }
};

struct Remainder : Division {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    const T rest = Fmod::apply(a, b);
    return rest != 0 && below_zero(rest) != below_zero(b) ? Add::apply(rest, b) : rest;
  }
};

struct FloorDivide : Division {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    const T rest = Fmod::apply(a, b);
    const T excess = rest != 0 && below_zero(rest) != below_zero(b) ? 1 : 0;
    if constexpr (std::is_floating_point_v<T>) {
      if (b == 0) return a / b;
      // floor(a / b) would be one too large where the quotient rounds up to an integer.
      const T quotient = (a - rest) / b - excess;
      if (quotient == 0) return std::copysign(T(0), a / b);
      const T whole = std::floor(quotient);
      return quotient - whole > T(0.5) ? whole + 1 : whole;
    } else {
      return Sub::apply(Div::apply(a, b), excess);
    }
  }
};

struct Pow : Map<2, kNumbers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      return std::pow(a, b);
    } else {
      if (below_zero(b)) return Abs::apply(a) != 1 ? T(0) : (b % 2 == 0 ? T(1) : a);
      T result = 1;
      for (; b != 0; b /= 2, a = Mul::apply(a, a)) {
        if (b % 2 != 0) result = Mul::apply(result, a);
      }
      return result;
    }
  }
};

struct Maximum : Map<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return a < b || not_a_number(b) ? b : a;
  }
};

struct Minimum : Map<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return b < a || not_a_number(b) ? b : a;
  }
};

struct Clamp : Map<3, kNumbers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x, T low, T high) {
    return Minimum::apply(Maximum::apply(x, low), high);
  }
};

struct Floor : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::floor(x);
  }
};

struct Ceil : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::ceil(x);
  }
};

struct Round : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::rint(x);
  }
};

struct Trunc : Map<1, kFloats> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return std::trunc(x);
  }
};

struct Gcd : Map<2, kIntegers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    while (b != 0) {
      const T rest = Fmod::apply(a, b);
      a = b;
      b = rest;
    }
    return Abs::apply(a);
  }
};

}  // namespace lockstep::ops::formulas

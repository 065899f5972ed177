#pragma once

#include "ops/elementwise/formula_kinds.h"

namespace lockstep::ops::formulas {

struct Equal : Predicate<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA bool apply(T a, T b) {
    return a == b;
  }
};

struct NotEqual : Predicate<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA bool apply(T a, T b) {
    return a != b;
  }
};

struct Less : Predicate<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA bool apply(T a, T b) {
    return a < b;
  }
};

struct LessEqual : Predicate<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA bool apply(T a, T b) {
    return a <= b;
  }
};

struct Greater : Predicate<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA bool apply(T a, T b) {
    return a > b;
  }
};

struct GreaterEqual : Predicate<2, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA bool apply(T a, T b) {
    return a >= b;
  }
};

struct IsNan : Predicate<1, kReals> {
  template <typename T>
  LOCKSTEP_FORMULA bool apply(T x) {
    return not_a_number(x);
  }
};

struct SignBit : Predicate<1, kNumbers> {
  template <typename T>
  LOCKSTEP_FORMULA bool apply(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      return std::signbit(x);
    } else {
      return below_zero(x);
    }
  }
};

struct LogicalAnd : Map<2, kBool> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return a && b;
  }
};

struct LogicalOr : Map<2, kBool> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return a || b;
  }
};

struct LogicalXor : Map<2, kBool> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return a != b;
  }
};

struct LogicalNot : Map<1, kBool> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    return !x;
  }
};

struct Where : Map<3, kReals> {
  static constexpr bool kSelects = true;

  template <typename T>
  LOCKSTEP_FORMULA T apply(bool condition, T a, T b) {
    return condition ? a : b;
  }
};

struct BitwiseAnd : Map<2, kBits> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return static_cast<T>(a & b);
  }
};

struct BitwiseOr : Map<2, kBits> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return static_cast<T>(a | b);
  }
};

struct BitwiseXor : Map<2, kBits> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return static_cast<T>(a ^ b);
  }
};

struct BitwiseNot : Map<1, kBits> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T x) {
    if constexpr (std::is_same_v<T, bool>) {
      return !x;
    } else {
      return static_cast<T>(~x);
    }
  }
};

struct ShiftLeft : Map<2, kIntegers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    return static_cast<uint64_t>(b) < 8 * sizeof(T) ? static_cast<T>(static_cast<Wrapping<T>>(a) << b) : T(0);
  }
};

struct ShiftRight : Map<2, kIntegers> {
  template <typename T>
  LOCKSTEP_FORMULA T apply(T a, T b) {
    if (static_cast<uint64_t>(b) < 8 * sizeof(T)) return static_cast<T>(a >> b);
    return static_cast<T>(below_zero(a) ? -1 : 0);
  }
};

}  // namespace lockstep::ops::formulas

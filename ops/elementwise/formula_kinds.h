#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define LOCKSTEP_FORMULA __host__ __device__ static inline
#else
#define LOCKSTEP_FORMULA static inline
#endif

// What a kernel may ask of a formula. Each has a function template `apply` over bool, the integers, float and
// double; float16 and bfloat16 go through float.
namespace lockstep::ops::formulas {

enum Domain : uint8_t {
  kBool = 1,
  kIntegers = 2,
  kFloats = 4,
  kBits = kBool | kIntegers,
  kNumbers = kIntegers | kFloats,
  kReals = kBool | kNumbers,
};

template <int Arity, Domain Types>
struct Map {
  static constexpr int kArity = Arity;
  static constexpr Domain kDomain = Types;
  /// The result is bool, whatever the operands are.
  static constexpr bool kPredicate = false;
  /// The first operand is bool, whatever the others are.
  static constexpr bool kSelects = false;
  /// The kernel must refuse an integer second operand of zero. `apply` gives 0 there, and does not trap.
  static constexpr bool kDivides = false;

  /// Whether `apply` may be instantiated for `T`. Any type that is no integer counts as a float.
  template <typename T>
  static constexpr bool kTakes =
      (Types & (std::is_same_v<T, bool> ? kBool : (std::is_integral_v<T> ? kIntegers : kFloats))) != 0;
};

template <int Arity, Domain Types>
struct Predicate : Map<Arity, Types> {
  static constexpr bool kPredicate = true;
};

struct Division : Map<2, kNumbers> {
  static constexpr bool kDivides = true;
};

/// The type in which sums and products of `T` wrap, where those of a signed integer would be undefined.
template <typename T>
using Wrapping =
    std::conditional_t<std::is_integral_v<T>, std::conditional_t<sizeof(T) <= sizeof(uint32_t), uint32_t, uint64_t>, T>;

template <typename T>
LOCKSTEP_FORMULA bool not_a_number(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return x != x;  // NOLINT(misc-redundant-expression): compilers vectorise this, and not std::isnan
  } else {
    return false;
  }
}

template <typename T>
LOCKSTEP_FORMULA bool below_zero(T x) {
  if constexpr (std::is_signed_v<T>) {
    return x < 0;
  } else {
    return false;
  }
}

}  // namespace lockstep::ops::formulas

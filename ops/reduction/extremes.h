#pragma once

#include <limits>

#include "core/tensors/dtype.h"
#include "ops/elementwise/formula_kinds.h"

namespace lockstep::ops {

/// Whether `a` is strictly the better candidate for a maximum, or a minimum. NaN beats any number in both.
template <typename T>
bool beats(T a, T b, bool largest) {
  if (formulas::not_a_number(a)) return !formulas::not_a_number(b);
  return largest ? b < a : a < b;
}

/// The maximum, or the minimum, of no elements of `dtype`, as the type `T` that it widens to.
template <typename T>
T empty_extreme(DType dtype, bool largest) {
  if constexpr (std::is_floating_point_v<T>) {
    return largest ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::infinity();
  } else if constexpr (std::is_unsigned_v<T>) {
    return largest ? 0 : std::numeric_limits<T>::max();
  } else {
    return largest ? integer_limits(dtype).lowest : integer_limits(dtype).largest;
  }
}

}  // namespace lockstep::ops

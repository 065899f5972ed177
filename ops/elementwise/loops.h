#pragma once

#include <cstdint>

#include "ops/formula_list.h"

namespace lockstep::ops {

/// Applies a formula to `count` elements of dense operands. A predicate's result and the condition of `where`
/// are bool. The result may be one of the operands. Throws bad input where an integer is divided by zero.
using ElementLoop = void (*)(const void* const* operands, void* result, int64_t count);

/// The loop for bool, i64, u64, f32 or f64, to which the other dtypes widen. Null where the formula lacks the dtype.
ElementLoop element_loop(Formula formula, DType dtype);

}  // namespace lockstep::ops

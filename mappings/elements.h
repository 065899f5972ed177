#pragma once

#include <optional>
#include <vector>

#include "core/graph/graph.h"

// Traces and ONNX exporters compute with sizes inside small tensors. These functions bring such numbers
// back out as expressions, so that they stay symbolic.
namespace lockstep {

/// The elements of `x` in row-major order, where they follow from sizes and constants alone. It looks through
/// literals, casts, movement ops, `take`, `where` and arithmetic, rounding as the dtype does.
std::optional<std::vector<Expr>> known_elements(Value x);

/// The same, but elements that depend on data become symbols that the run binds. How many elements there
/// are is fixed, under a guard where it depends on sizes.
std::vector<Expr> elements_of(Value x);

/// Like `elements_of`, for sizes: the run refuses a negative one that comes from data.
std::vector<Expr> sizes_of(Value x);

/// The one element of `x`.
Expr element_of(Value x);

}  // namespace lockstep

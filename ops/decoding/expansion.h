#pragma once

#include "core/graph/graph.h"

namespace lockstep::ops {

/// Build the ops that a node stands for, on `inputs` in place of its own, as `expand` does for the fused family.
Value expand_rotary(const Values& inputs);
Value expand_scaled_rms_norm(const Node& node, const Values& inputs);
Value expand_gated_linear(const Node& node, const Values& inputs);

/// The products of `three_linears`, and where each has its operands.
inline constexpr size_t kLinears = 3;
constexpr size_t linear_weight(size_t which) { return 1 + which; }
constexpr size_t linear_bias(size_t which) { return 1 + kLinears + which; }
Value expand_linear(const Node& node, size_t which, const Values& inputs);

}  // namespace lockstep::ops

#pragma once

#include "core/graph/graph.h"

namespace lockstep::ops {

/// Build the ops that a node stands for, on `inputs` in place of its own, as `expand` does for the fused family.
Value expand_rotary(const Values& inputs);
Value expand_scaled_rms_norm(const Node& node, const Values& inputs);
Value expand_gated_linear(const Node& node, const Values& inputs);

}  // namespace lockstep::ops

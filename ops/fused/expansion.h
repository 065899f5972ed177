#pragma once

#include "core/graph/graph.h"

namespace lockstep::ops {

/// Builds the unfused ops that a node of this family stands for, on `inputs` in place of its own. This is what
/// a fused op means: its plain kernel runs the expansion, and so may a device that has no kernel for it.
Value expand(const Node& node, const Values& inputs);

}  // namespace lockstep::ops

#pragma once

#include "ops/fused/activation.h"

namespace lockstep::ops {

/// Builds the unfused ops that a node of this family stands for, on `inputs` in place of its own. This is what
/// a fused op means: its plain kernel runs the expansion, and so may a device that has no kernel for it.
Value expand(const Node& node, const Values& inputs);

Value activate(Value x, const Activation& activation);

/// The middle of `fused_attention`: from query, key and value as [batch, heads, length, size] to a result of that form.
Value attend(const Values& heads, Value mask, const FusedAttentionAttributes& attributes);

}  // namespace lockstep::ops

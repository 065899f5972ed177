#pragma once

#include <vector>

#include "core/graph/graph.h"

namespace lockstep::ops {

/// What a shape rule is to other ops, for `if` and `while`: throws unless the operands, the bodies and the
/// outputs agree in number, dtype and rank. The run checks their sizes.
void check_control(const OpDef& op, const Values& inputs, const std::vector<const Block*>& bodies,
                   const TensorTypes& outputs);

}  // namespace lockstep::ops

#pragma once

#include <functional>

#include "ops/kernel.h"

// For an op that is defined by the other ops that it stands for.
namespace lockstep::ops {

/// Builds the op's result from stand-ins for its operands.
using Composition = std::function<Value(const Values& inputs)>;

/// The type that the composition gives for the node's operands, whose sizes its ops check.
TensorType composed_type(const Node& node, const Composition& build);

/// Runs the composition with plain kernels. With `widen` it does so in float64, and so rounds once.
void run_composed(const KernelCall& call, const Composition& build, bool widen);

}  // namespace lockstep::ops

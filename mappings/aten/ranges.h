#pragma once

#include "core/graph/graph.h"

namespace lockstep::aten {

/// `count` values from `start` to `end`, two floating tensors of rank 0, as `torch.linspace` rounds them.
Value evenly_spaced(Value start, Value end, const Expr& count);

}  // namespace lockstep::aten

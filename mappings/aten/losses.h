#pragma once

#include "mappings/call.h"

namespace lockstep::aten {

/// The `reduction` argument of a loss, in the order of PyTorch's codes.
enum class LossReduction : uint8_t { None, Mean, Sum };

LossReduction reduction_of(Call& call);

/// The losses as `reduction` wants them. The mean divides by the sum of `weights` where they are given.
Value reduced_losses(Call& call, Value losses, Value weights = {});

/// max(x, 0), whose gradient at 0 is that of `x`.
Value hinge(Value x);

}  // namespace lockstep::aten

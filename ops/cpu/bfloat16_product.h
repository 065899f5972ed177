#pragma once

#include "ops/cpu/kernels.h"

namespace lockstep::cpu {

/// For a `fused_linear`, or a `fused_conv` of one group with its channels last, where the machine multiplies bfloat16.
Kernel bfloat16_product(const Request& request);

}  // namespace lockstep::cpu

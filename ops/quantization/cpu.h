#pragma once

#include <optional>

#include "ops/cpu/kernels.h"
#include "ops/quantization/compose.h"
#include "ops/quantization/cpu_loops.h"

namespace lockstep::cpu {

/// Nothing where the loops cannot round to such a step.
std::optional<Rounding> rounding_of(const ops::Requantization& result);

/// The one number in an optional zero point of u8 or i8, or the one for a channel.
int32_t zero_point_in(const Tensor& zero_point, int64_t channel = 0);

/// For the stored ops and the fused ones alike.
Kernel integer_matmul_kernel(const Request& request);
Kernel integer_conv_kernel(const Request& request);

Kernel dequantized_linear_kernel(const Request& request);

}  // namespace lockstep::cpu

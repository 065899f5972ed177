#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/graph.h"

// Normalization composed of plain ops, for gradients and for layers that learn their statistics.
namespace lockstep::ops {

/// `x` in float32 where it is float16 or bfloat16. No value gives none.
Value at_least_f32(Value x);

/// Both keep the reduced axes with size 1. The variance is the biased one.
struct MeanAndVariance {
  Value mean;
  Value variance;
};
MeanAndVariance mean_and_variance(Value x, const std::vector<int64_t>& axes);

/// Every axis of `x` but one.
std::vector<int64_t> axes_besides(Value x, int64_t axis);

/// The softmax, but with zeros where a whole lane is -inf.
Value safe_softmax(Value x, int64_t axis);

}  // namespace lockstep::ops

#pragma once

#include <cstdint>
#include <vector>

#include "core/tensors/tensor.h"
#include "ops/cpu/threads.h"

// Weights as integers. Plain rounding lets the errors of a row add up wherever its inputs have a mean, as all do behind
// a ReLU. So each weight here is rounded with an eye to what the row's earlier ones have left: this is GPTQ's rule for
// inputs that are uncorrelated about their means, for which it takes constant time a weight.
namespace lockstep::precision {

inline constexpr int64_t kInt4Block = 32;

/// A matrix to round, and what is known of the inputs that it multiplies.
struct Weights {
  Tensor matrix;
  /// For each column, once for each group of rows. Empty where nothing is known, which gives plain rounding.
  std::vector<double> means;
  std::vector<double> variances;
  /// The columns are multiplied by these first, if there are any. The moments are of inputs that are divided by them.
  std::vector<double> gains;
  /// For each row, if there are any.
  std::vector<double> least_scales;
};

/// The operands of `dequantize`. The scales have the matrix's dtype.
struct Codes {
  Tensor codes;
  Tensor scale;
  Tensor zero_point;
};

/// From -127 to 127, with a scale for each row and no zero point.
Codes rounded_to_int8(const Weights& weights, const cpu::Threads& threads);

/// From 0 to 15, packed, with a scale and a zero point for each block of a row.
Codes rounded_to_int4(const Weights& weights, const cpu::Threads& threads);

}  // namespace lockstep::precision

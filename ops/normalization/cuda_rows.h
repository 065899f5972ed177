#pragma once

#include "ops/cuda/gpu.h"

// Norms of a call's first operand, in contiguous rows of `length`. The weight comes second, and any bias third.
namespace lockstep::cuda {

struct RowNorm {
  double epsilon = 0;
  /// The mean is taken off, and there may be a bias.
  bool centered = false;
  /// The normalized value is rounded to the dtype before the weight multiplies it.
  bool rounds_first = false;
};

void normalize_rows(const KernelCall& call, Gpu& gpu, int64_t length, const RowNorm& norm);

/// False, with nothing done, where the dtype or the length does not suit.
bool normalize_in_registers(const KernelCall& call, Gpu& gpu, int64_t length, const RowNorm& norm);

}  // namespace lockstep::cuda

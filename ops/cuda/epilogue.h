#pragma once

#include "ops/cuda/gpu.h"
#include "ops/fused/activation.h"

namespace lockstep::cuda {

/// What follows a product or a convolution: `activation(y * scale + bias + residual)`. Any part may be left out.
struct Epilogue {
  Tensor scale;
  Tensor bias;
  Tensor residual;
  ops::Activation activation;

  static Epilogue of_fused(const KernelCall& call, const ops::Activation& activation) {
    return {call.input(ops::kScale), call.input(ops::kBias), call.input(ops::kResidual), activation};
  }

  /// In place, in a pass of its own unless there is nothing to do. The channels lie along `axis`.
  void apply(Gpu& gpu, const Tensor& y, int64_t axis) const;
  /// From `sums`, which are f32 or have its dtype, to `y`.
  void apply(Gpu& gpu, const Tensor& sums, const Tensor& y, int64_t axis) const;
};

}  // namespace lockstep::cuda

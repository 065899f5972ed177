#pragma once

#include "ops/convolution/geometry.h"
#include "ops/cuda/epilogue.h"

namespace lockstep::cuda {

/// A convolution relates an image, a weight and the features that they give. Each of the ops computes one of the
/// three from the other two.
enum class ConvResult : uint8_t { Features, Image, Weight };

struct ConvTensors {
  Tensor image;
  Tensor weight;
  Tensor features;
};

struct ConvProblem {
  ConvResult result = ConvResult::Features;
  DType dtype = DType::F32;
  ops::ConvGeometry geometry;
  bool allows_winograd = false;

  int64_t channel_axis() const { return geometry.channels_last ? -1 : 1; }
  const Tensor& result_among(const ConvTensors& tensors) const {
    if (result == ConvResult::Weight) return tensors.weight;
    return result == ConvResult::Image ? tensors.image : tensors.features;
  }
};

/// One way to solve a problem.
struct ConvMethod {
  std::function<void(const ConvTensors& tensors, const Epilogue& epilogue, void* scratch)> run;
  int64_t scratch_bytes = 0;
  std::string name;
  /// It has its own copy of the constant weight.
  bool packs_weight = false;
};

/// A thread for each element of the result. It solves every problem, and is the fastest way where groups have one
/// channel.
ConvMethod direct_convolution(Gpu& gpu, const ConvProblem& problem);

/// Copies what each tap of a channels-first convolution reads to `patches[batch, channel, tap, place]`. Both tensors
/// are f32, and small enough for 32-bit offsets.
void unfold(Gpu& gpu, const ops::ConvGeometry& geometry, const float* image, float* patches);

/// Nothing to run where cuDNN has no algorithm that repeats its results.
ConvMethod cudnn_convolution(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup);

}  // namespace lockstep::cuda

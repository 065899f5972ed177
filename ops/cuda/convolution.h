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

/// A kernel of one tap that meets every place: the image itself is what the taps read.
bool is_pointwise(const ops::ConvGeometry& geometry);

/// The side of a square kernel on one channel in two dimensions, where 32-bit offsets do; else 0.
int64_t depthwise_side(const ConvProblem& problem);

/// A thread for each element of the result. It solves every problem.
ConvMethod direct_convolution(Gpu& gpu, const ConvProblem& problem);

/// These have nothing to run for a problem that does not suit them.
ConvMethod tiled_depthwise_convolution(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup);
ConvMethod hopper_convolution(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup);

bool suits_hopper(const Gpu& gpu, DType dtype, const ops::ConvGeometry& geometry);
/// One kernel for the convolution and its epilogue. `weight` is [outputs, taps, inputs].
void convolve_on_hopper(Gpu& gpu, const ops::ConvGeometry& geometry, const void* image, const void* weight,
                        const Epilogue& epilogue, const Tensor& features);

/// Copies what each tap of a channels-first convolution reads to `patches[batch, channel, tap, place]`. Both tensors
/// are f32, and small enough for 32-bit offsets.
void unfold(Gpu& gpu, const ops::ConvGeometry& geometry, const float* image, float* patches);

/// The same for 16-bit elements with their channels last. `patches` is [batch, place, `output_channels`], where zeros
/// follow the channels of all taps.
void unfold_rows(Gpu& gpu, const ops::ConvGeometry& geometry, const uint16_t* image, uint16_t* patches);
bool can_unfold_rows(const ops::ConvGeometry& geometry);

/// Nothing to run where cuDNN has no algorithm that repeats its results.
ConvMethod cudnn_convolution(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup);

}  // namespace lockstep::cuda

#pragma once

#include "ops/convolution/geometry.h"
#include "ops/cpu/kernels.h"

// The CPU's ways to convolve. Each gives no kernel where it does not apply.
namespace lockstep::cpu {

/// A `fused_conv` of float32 with its channels last.
struct FusedConv {
  ops::ConvGeometry geometry;
  ops::Activation activation;
};

/// How much of the padded input the windows reach.
inline int64_t covered(const ops::WindowAxis& axis) {
  return (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

/// A product whose rows are the input's patches, read where they lie. It applies to all.
Kernel direct_conv(const Request& request, const FusedConv& conv);
Kernel depthwise_conv(const Request& request, const FusedConv& conv);
Kernel winograd_conv(const Request& request, const FusedConv& conv);

/// A `conv_weight_gradient` of float32 with its channels last. It applies to all.
Kernel direct_weight_gradient(const Request& request, const ops::ConvGeometry& geometry);

/// `conv`, `conv_transpose` or `conv_weight_gradient` of float32 or float64 with the channels first.
Kernel eigen_conv(const Request& request);

}  // namespace lockstep::cpu

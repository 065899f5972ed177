#pragma once

#include <array>
#include <cstdint>

#include "ops/convolution/spatial.h"

namespace lockstep::ops {

/// A convolution with concrete sizes. For `conv_transpose` and `conv_weight_gradient` it is the `conv` that they
/// are the gradients of, so the input of a `conv_transpose` is the output here.
struct ConvGeometry {
  int64_t batch = 1;
  int64_t groups = 1;
  /// Of all groups together.
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  /// How many of the last `axes` the tensors have.
  int64_t rank = 1;
  std::array<WindowAxis, kSpatialAxes> axes;
  bool channels_last = false;

  static ConvGeometry of(const Node& node);
  int64_t input_places() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_places() const { return axes[0].output * axes[1].output * axes[2].output; }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
};

/// The windows of any of the three ops at symbolic sizes, with an entry per spatial axis in each list.
struct ConvWindows {
  Shape kernel;
  Dims strides;
  Shape before;
  Shape after;
  Dims dilations;
  int64_t groups = 1;
  bool channels_last = false;

  /// Refuses attributes that make no sense.
  static ConvWindows of(const Node& node);
  /// How far a window reaches.
  Expr span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// The size of the padded input that `count` windows cover.
  Expr cover(size_t axis, const Expr& count) const { return (count - 1) * strides[axis] + span(axis); }
};

}  // namespace lockstep::ops

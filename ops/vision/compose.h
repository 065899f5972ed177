#pragma once

#include <cstdint>

#include "ops/convolution/ops.h"

// The operators of detectors that compose from `resample`.
namespace lockstep::ops {

struct RoiAlignOptions {
  Expr height = 1;
  Expr width = 1;
  /// The factor from the boxes' coordinates to those of the image.
  Expr scale = 1;
  /// Samples per bin along each axis. Where it is not positive, about one per pixel.
  int64_t sampling_ratio = 0;
  /// Shift by half a pixel, and let a box be smaller than one.
  bool aligned = false;
  /// ONNX's `max` mode: the largest weighted pixel of a bin in place of the mean.
  bool largest = false;
};

/// [count, channels, height, width] from x[batch, channels, ., .], boxes[count, 4] as (x1, y1, x2, y2), and the
/// image of each box as i64[count].
Value roi_align(Value x, Value boxes, Value images, const RoiAlignOptions& options);

/// A convolution whose every tap is moved by offset[batch, offset groups * taps * spatial rank, ...] and weighed by
/// the optional mask[batch, offset groups * taps, ...]. `bias` is optional too. Channels come first.
Value deform_conv(Value x, Value weight, Value offset, Value mask, Value bias, const ConvAttributes& attributes);

}  // namespace lockstep::ops

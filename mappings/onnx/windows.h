#pragma once

#include <vector>

#include "mappings/call.h"
#include "ops/convolution/ops.h"

// The attributes that place a sliding window, which convolutions and pooling share.
namespace lockstep::onnx {

enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };

/// Each list has one entry for each spatial axis.
struct Window {
  Shape kernel;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape before;
  Shape after;
  AutoPad auto_pad = AutoPad::NotSet;

  /// From the first element of the window to its last.
  Expr extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// Shares `total` between `before` and `after`. An odd element goes behind for SAME_UPPER, and else in front.
  void share_padding(size_t axis, const Expr& total);
};

/// The node's `strides`, `dilations`, `pads` and `auto_pad` for a window of these sizes, as they are written.
Window read_window(Call& call, Shape kernel);

/// The same with the padding that `auto_pad` gives on x[batch, channels, ...].
Window sliding_window(Call& call, Value x, Shape kernel);

/// For Conv and the operators that share its attributes.
ops::ConvAttributes conv_attributes(Call& call, Value x, Value weight);

}  // namespace lockstep::onnx

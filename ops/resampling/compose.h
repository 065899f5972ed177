#pragma once

#include <cstdint>
#include <vector>

#include "ops/resampling/ops.h"

// Interpolation composed from `resample`, for the mappings of every format.
namespace lockstep::ops {

/// How to resize one axis. `input_size` and `dtype` of the taps are taken from the tensor.
struct AxisResize {
  int64_t axis = 0;
  ResizeTapsAttributes taps;
};

/// Resizes the axes one after another. `nearest` keeps any dtype as it is; the other filters compute in float32 or
/// float64, and round integers to the nearest within their range. `outside` fills what `crop` puts beyond the input.
Value resize(Value x, const std::vector<AxisResize>& axes, double outside = 0);

struct GridSampleOptions {
  enum class Filter : uint8_t { Nearest, Linear, Cubic };
  enum class Padding : uint8_t { Zeros, Border, Reflection };

  Filter filter = Filter::Linear;
  Padding padding = Padding::Zeros;
  bool align_corners = false;
};

/// x[batch, channels, ...] at the places grid[batch, ..., spatial rank], which run from -1 to 1, last axis first.
Value grid_sample(Value x, Value grid, const GridSampleOptions& options);

/// The grid of the transforms theta[batch, rank, rank + 1], for a result of these spatial sizes.
Value affine_grid(Value theta, const Shape& sizes, bool align_corners);

}  // namespace lockstep::ops

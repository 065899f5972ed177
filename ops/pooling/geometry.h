#pragma once

#include <array>
#include <cstdint>

#include "ops/convolution/spatial.h"
#include "ops/pooling/ops.h"

// Where the windows of pooling lie. The constexpr functions serve the kernels of every device.
namespace lockstep::ops {

/// The part of a window that lies in the input, along one axis: `count` elements from `start`, a dilation apart.
struct PoolWindow {
  int64_t start = 0;
  int64_t count = 0;
  /// The count with the padding.
  int64_t padded_count = 0;
};

constexpr PoolWindow pool_window(const WindowAxis& axis, int64_t place) {
  if (axis.kernel == 0) {
    const int64_t start = place * axis.input / axis.output;
    const int64_t count = ((place + 1) * axis.input + axis.output - 1) / axis.output - start;
    return {start, count, count};
  }
  const int64_t origin = place * axis.stride - axis.before;
  const auto taps_before = [&](int64_t end) -> int64_t {
    if (end <= origin) return 0;
    const int64_t taps = (end - origin - 1) / axis.dilation + 1;
    return taps < axis.kernel ? taps : axis.kernel;
  };
  const int64_t skipped = taps_before(0);
  return {origin + skipped * axis.dilation, taps_before(axis.input) - skipped, taps_before(axis.input + axis.after)};
}

/// Whether the axis has one window, which is all of the input and no padding.
constexpr bool pools_globally(const WindowAxis& axis) {
  return axis.output == 1 && pool_window(axis, 0).count == axis.input &&
         pool_window(axis, 0).padded_count == axis.input;
}

/// A `max_pool` or `average_pool` with concrete sizes; for `average_unpool`, the pooling that it is the adjoint of.
/// Global pooling is a kernel as large as the input. A window that lies wholly in the padding has the mean 0, and
/// the lowest value of its dtype as its maximum, at index -1.
struct PoolGeometry {
  int64_t batch = 1;
  int64_t channels = 1;
  /// How many of the last `axes` the tensors have.
  int64_t rank = 1;
  std::array<WindowAxis, kSpatialAxes> axes;
  bool channels_last = false;
  bool count_include_pad = false;
  /// 0 where each window has its own.
  int64_t divisor = 0;

  static PoolGeometry of(const Node& node);
  int64_t input_places() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_places() const { return axes[0].output * axes[1].output * axes[2].output; }
};

/// The attributes of any of those three ops, as those of `average_pool`.
AveragePoolAttributes pool_attributes(const Node& node);

/// A pooling's geometry at symbolic sizes, with an entry per spatial axis in each list.
struct PoolWindows {
  ImageShape input;
  ImageShape output;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape before;
  Shape after;
  bool channels_last = false;

  /// Refuses attributes that make no sense, or do not fit the input.
  static PoolWindows of(const Node& node);
};

/// One axis of a `fractional_max_pool`.
struct FractionalAxis {
  int64_t input = 1;
  int64_t output = 1;
  /// 0 where the windows are disjoint.
  int64_t kernel = 1;

  /// Samples belong in [0, 1], but overlapping windows follow any number, as in PyTorch.
  constexpr bool takes(double u) const { return kernel > 0 ? u > -1e18 && u < 1e18 : u >= 0 && u <= 1; }

  /// The window for a sample `u` that it takes, with each step of the arithmetic passed through `round`. Coarse
  /// rounding can push it past the edge, so ask `holds`.
  template <typename Real, typename Round>
  constexpr PoolWindow window(int64_t place, Real u, Round round) const {
    const auto real = [&](int64_t number) { return round(static_cast<Real>(number)); };
    // Sizes beyond the range of float16 become infinite, which no integer holds.
    const auto whole = [&](Real number) {
      return number < Real{1e18} && number > Real{-1e18} ? static_cast<int64_t>(number) : -input;
    };
    const auto edge = [&](int64_t i, Real alpha) {
      return whole(round(round(real(i) + u) * alpha)) - whole(round(u * alpha));
    };
    const bool last = place == output - 1;
    u = round(u);
    if (kernel > 0) {
      return {last ? input - kernel : edge(place, round(real(input - kernel) / real(output - 1))), kernel, kernel};
    }
    // The scaling keeps the first and the last window from being narrower than the others.
    const Real alpha = round(real(input) / real(output));
    const int64_t base = input / output;
    const Real first_limit = round(round(real(base + 2) / alpha) - 1);
    const Real last_limit = round(round(real(input + 1 - base) / alpha) - real(output - 1));
    u = round(u * (first_limit < last_limit ? first_limit : last_limit));
    const int64_t start = edge(place, alpha);
    const int64_t count = (last ? input : edge(place + 1, alpha)) - start;
    return {start, count, count};
  }

  constexpr bool holds(const PoolWindow& window) const {
    return window.start >= 0 && window.count > 0 && window.start + window.count <= input;
  }
};

struct FractionalGeometry {
  int64_t batch = 1;
  int64_t channels = 1;
  /// How many of the last `axes` the tensors have.
  int64_t rank = 1;
  std::array<FractionalAxis, kSpatialAxes> axes;
  DType rounding = DType::F32;

  static FractionalGeometry of(const Node& node);
};

}  // namespace lockstep::ops

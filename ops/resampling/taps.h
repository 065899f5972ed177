#pragma once

#include <cstdint>

#include "ops/resampling/ops.h"

namespace lockstep::ops {

/// The index of a tap that `resample` leaves out.
inline constexpr int64_t kNoTap = -1;

/// The distance from which an interpolating filter is zero.
constexpr int64_t filter_radius(ResizeTapsAttributes::Filter filter) {
  switch (filter) {
    case ResizeTapsAttributes::Filter::Cubic: return 2;
    case ResizeTapsAttributes::Filter::Lanczos: return 3;
    default: return 1;
  }
}

/// Tables for `resample` with any leading axes. The last axis is that of the taps.
struct Taps {
  Value index;
  Value weight;
};

/// The taps at the whole-numbered floats `positions`, less those outside an axis of `size`.
Taps taps_at(Value positions, Value weight, const Expr& size);

/// Linear interpolation at `coordinates` along an axis of `size` that has zeros all around.
Taps linear_taps(Value coordinates, const Expr& size);

/// The taps of two axes that are merged in row-major order. Their leading axes broadcast.
Taps merged_taps(const Taps& outer, const Taps& inner, const Expr& inner_size);

/// Samples x[images, channels, ...], whose spatial axes the taps take as merged. `images` is i64 and broadcasts to
/// the taps' leading axes; the result has those, and then the channels.
Value sample_images(Value x, Value images, const Taps& taps);

}  // namespace lockstep::ops

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/shape_rule.h"

// What the ops on [batch, channels, spatial axes...] share.
namespace lockstep::ops {

/// Kernels see every tensor with this many spatial axes: the missing ones come first, with size 1.
inline constexpr int64_t kSpatialAxes = 3;

/// Element `tap` of window `place` is the input's element `place * stride + tap * dilation - before`.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  /// 0 where a pooling is adaptive.
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// In a convolution, either may be negative.
  int64_t before = 0;
  int64_t after = 0;
};

/// A shape by the role of its axes.
struct ImageShape {
  Expr batch;
  Expr channels;
  Shape spatial;

  static ImageShape of(Value x, bool channels_last);
  int64_t rank() const { return static_cast<int64_t>(spatial.size()); }
  Shape laid_out(bool channels_last) const;
};

/// The same as `ImageShape::of` for a shape rule, which refuses any but 1 to 3 spatial axes.
ImageShape require_image(const Node& node, Value x, bool channels_last);

/// An attribute with an entry per spatial axis, from one that may hold a single entry for all, or none.
Shape per_axis(const Node& node, std::string_view name, const Shape& given, int64_t rank, const Expr& fallback);

/// Requires that every entry of an attribute is at least `least`.
void require_at_least(const Node& node, std::string_view name, const Shape& entries, int64_t least);

/// The shape under which a vector with an entry per channel broadcasts along `axis`.
Shape channel_shape(Value x, int64_t axis);

}  // namespace lockstep::ops

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/shape_rule.h"

// What the ops on [batch, channels, spatial axes...] share.
namespace lockstep::ops {

/// Kernels see every tensor with this many spatial axes: the missing ones come first, with size 1.
inline constexpr int64_t kSpatialAxes = 3;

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

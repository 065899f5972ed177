#include "ops/convolution/spatial.h"

namespace lockstep::ops {

ImageShape ImageShape::of(Value x, bool channels_last) {
  const Shape& shape = x.shape();
  if (channels_last) return {shape.front(), shape.back(), Shape(shape.begin() + 1, shape.end() - 1)};
  return {shape[0], shape[1], Shape(shape.begin() + 2, shape.end())};
}

Shape ImageShape::laid_out(bool channels_last) const {
  Shape shape = {batch};
  if (!channels_last) shape.push_back(channels);
  shape.insert(shape.end(), spatial.begin(), spatial.end());
  if (channels_last) shape.push_back(channels);
  return shape;
}

ImageShape require_image(const Node& node, Value x, bool channels_last) {
  require(node, x.rank() >= 3 && x.rank() <= 2 + kSpatialAxes,
          "takes a batch, channels and 1 to 3 spatial axes, but got {}", x);
  return ImageShape::of(x, channels_last);
}

Shape per_axis(const Node& node, std::string_view name, const Shape& given, int64_t rank, const Expr& fallback) {
  if (given.size() <= 1) return Shape(rank, given.empty() ? fallback : given.front());
  require(node, std::ssize(given) == rank, "has {} spatial axes here, but its {} is {}", rank, name, given);
  return given;
}

void require_at_least(const Node& node, std::string_view name, const Shape& entries, int64_t least) {
  for (const Expr& entry : entries) {
    require(node, ge(entry, least), "needs {} of at least {}, but got {}", name, least, entries);
  }
}

Shape channel_shape(Value x, int64_t axis) {
  Shape shape(x.rank() - normalize_axis(axis, x.rank()), Expr(1));
  shape.front() = x.size(axis);
  return shape;
}

}  // namespace lockstep::ops

#include "ops/resampling/taps.h"

#include "ops/build.h"
#include "ops/elementwise/ops.h"

namespace lockstep::ops {

Taps taps_at(Value positions, Value weight, const Expr& size) {
  const Value inside = logical_and(greater_equal(positions, 0), less(positions, size));
  return {to_dtype(where(inside, positions, kNoTap), DType::I64), weight};
}

Taps linear_taps(Value coordinates, const Expr& size) {
  const Value below = floor(coordinates);
  const Value fraction = coordinates - below;
  return taps_at(stacked({below, below + 1}, -1), stacked({1 - fraction, fraction}, -1), size);
}

Taps merged_taps(const Taps& outer, const Taps& inner, const Expr& inner_size) {
  const Value row = unsqueezed(outer.index, -1);
  const Value column = unsqueezed(inner.index, -2);
  const Value index = where(equal(minimum(row, column), kNoTap), kNoTap, row * inner_size + column);
  return {flattened(index, -2), flattened(unsqueezed(outer.weight, -1) * unsqueezed(inner.weight, -2), -2)};
}

Value sample_images(Value x, Value images, const Taps& taps) {
  const Value planes = flattened(x, 2);
  const Value index = where(equal(taps.index, kNoTap), kNoTap, unsqueezed(images * planes.size(2), -1) + taps.index);
  const Value pixels = flattened(transposed(planes), 0, 1);
  const Value samples =
      resample(pixels, flattened(index, 0, -2), flattened(broadcast_to(taps.weight, index.shape()), 0, -2));
  Shape shape = index.shape();
  shape.back() = x.size(1);
  return reshaped(samples, shape);
}

}  // namespace lockstep::ops

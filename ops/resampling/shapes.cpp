#include "ops/resampling/rules.h"
#include "ops/resampling/taps.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

/// No place has more taps than this.
Expr most_taps(const ResizeTapsAttributes& a) {
  if (a.filter == ResizeTapsAttributes::Filter::Nearest) return 1;
  const int64_t diameter = 2 * filter_radius(a.filter);
  if (!a.antialias) return diameter;
  Expr shrink = a.scale ? true_div(1, *a.scale) : true_div(a.input_size, max_of(a.output_size, 1));
  if (a.coordinates == ResizeTapsAttributes::Coordinates::AlignCorners) {
    shrink = max_of(shrink, true_div(a.input_size - 1, max_of(a.output_size - 1, 1)));
  }
  return to_int(max_of(shrink, 1.0) * diameter) + 2;
}

}  // namespace

TensorTypes resample_shape(const Node& node, const ResampleAttributes& attributes) {
  const Value x = node.input(0);
  const Value index = node.input(1);
  require_dtype(node, index, DType::I64);
  require_rank(node, index, 2);
  require_dtype(node, node.input(2), x.dtype());
  require_shape(node, node.input(2), index.shape());
  TensorType result = x.type();
  result.shape[normalize_axis(attributes.axis, x.rank())] = index.size(0);
  return {result};
}

TensorTypes resize_taps_shape(const Node& node, const ResizeTapsAttributes& attributes) {
  const Expr& count = attributes.output_size;
  require(node, eq(count, 0) || (gt(count, 0) && gt(attributes.input_size, 0)), "cannot resize an axis from {} to {}",
          attributes.input_size, count);
  if (attributes.scale)
    require(node, gt(*attributes.scale, 0), "needs a positive scale, but got {}", *attributes.scale);
  require(node, is_floating(attributes.dtype), "gives floats as weights, not {}", attributes.dtype);
  const Shape shape = {count, most_taps(attributes)};
  return {{DType::I64, shape}, {attributes.dtype, shape}};
}

}  // namespace lockstep::ops

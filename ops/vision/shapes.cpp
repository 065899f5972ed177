#include "ops/convolution/spatial.h"
#include "ops/vision/rules.h"

namespace lockstep::ops {

TensorTypes nms_shape(const Node& node) {
  const Value boxes = node.input(0);
  const Value threshold = node.input(1);
  require(node, boxes.rank() >= 2, "takes a list of boxes, but got {}", boxes);
  require(node, eq(boxes.size(-1), 4), "takes boxes of 4 numbers, but got {}", boxes);
  require(node, threshold.rank() == 0 && is_floating(threshold.dtype()), "takes one float as its threshold, but got {}",
          threshold);
  return {{DType::Bool, Shape(boxes.shape().begin(), boxes.shape().end() - 1)}};
}

TensorTypes roi_pool_shape(const Node& node, const RoiPoolAttributes& attributes) {
  const Value x = node.input(0);
  const Value regions = node.input(1);
  require_same_dtype(node, {x, regions});
  require_rank(node, x, 4);
  require_rank(node, regions, 2);
  require_shape(node, regions, {regions.size(0), 5});
  const Shape sizes = per_axis(node, "output_size", attributes.output_size, 2, 0);
  require_at_least(node, "output_size", sizes, 1);
  const Shape shape = {regions.size(0), x.size(1), sizes[0], sizes[1]};
  return {{x.dtype(), shape}, {DType::I64, shape}};
}

}  // namespace lockstep::ops

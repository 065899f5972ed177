#include <algorithm>

#include "ops/reduction/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

Shape reduced_shape(Value x, const std::vector<int64_t>& axes, bool keep_dims) {
  const std::vector<int64_t> reduced = normalize_axes(axes, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::find(reduced.begin(), reduced.end(), axis) == reduced.end()) {
      shape.push_back(x.size(axis));
    } else if (keep_dims) {
      shape.emplace_back(1);
    }
  }
  return shape;
}

TensorTypes reduction(const Node& node, const std::vector<int64_t>& axes, bool keep_dims) {
  return {{node.input().dtype(), reduced_shape(node.input(), axes, keep_dims)}};
}

TensorTypes position(const Node& node, int64_t axis, bool keep_dims) {
  const Value x = node.input();
  require(node, gt(x.size(axis), 0), "needs an element along axis {}, but its input is {}", axis, x);
  return {{DType::I64, reduced_shape(x, {axis}, keep_dims)}};
}

}  // namespace

TensorTypes sum_shape(const Node& node, const SumAttributes& attributes) {
  return reduction(node, attributes.axes, attributes.keep_dims);
}

TensorTypes mean_shape(const Node& node, const MeanAttributes& attributes) {
  return reduction(node, attributes.axes, attributes.keep_dims);
}

TensorTypes prod_shape(const Node& node, const ProdAttributes& attributes) {
  return reduction(node, attributes.axes, attributes.keep_dims);
}

TensorTypes max_shape(const Node& node, const MaxAttributes& attributes) {
  return reduction(node, attributes.axes, attributes.keep_dims);
}

TensorTypes min_shape(const Node& node, const MinAttributes& attributes) {
  return reduction(node, attributes.axes, attributes.keep_dims);
}

TensorTypes arg_max_shape(const Node& node, const ArgMaxAttributes& attributes) {
  return position(node, attributes.axis, attributes.keep_dims);
}

TensorTypes arg_min_shape(const Node& node, const ArgMinAttributes& attributes) {
  return position(node, attributes.axis, attributes.keep_dims);
}

}  // namespace lockstep::ops

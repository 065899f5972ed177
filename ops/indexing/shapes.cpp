#include "ops/indexing/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

/// The shape of `x` with the axes of `index` in place of one of its own.
Shape taken_shape(const Node& node, int64_t axis) {
  const Value index = node.input(1);
  require_dtype(node, index, DType::I64);
  Shape shape = node.input().shape();
  const auto place = shape.erase(shape.begin() + normalize_axis(axis, node.input().rank()));
  shape.insert(place, index.shape().begin(), index.shape().end());
  return shape;
}

Shape gathered_shape(const Node& node, int64_t axis) {
  const Value index = node.input(1);
  require_dtype(node, index, DType::I64);
  require_rank(node, index, node.input().rank());
  Shape shape = node.input().shape();
  shape[normalize_axis(axis, index.rank())] = index.size(axis);
  require_shape(node, index, shape);
  return index.shape();
}

}  // namespace

TensorTypes wrap_index_shape(const Node& node, const WrapIndexAttributes& attributes) {
  require(node, ge(attributes.size, 0), "cannot index an axis of size {}", attributes.size);
  return {{DType::I64, node.input().shape()}};
}

TensorTypes take_shape(const Node& node, const TakeAttributes& attributes) {
  return {{node.input().dtype(), taken_shape(node, attributes.axis)}};
}

TensorTypes put_shape(const Node& node, const PutAttributes& attributes) {
  require_same_dtype(node, {node.input(), node.input(2)});
  require_shape(node, node.input(2), taken_shape(node, attributes.axis));
  return {node.input().type()};
}

TensorTypes gather_shape(const Node& node, const GatherAttributes& attributes) {
  return {{node.input().dtype(), gathered_shape(node, attributes.axis)}};
}

TensorTypes scatter_shape(const Node& node, const ScatterAttributes& attributes) {
  require_same_dtype(node, {node.input(), node.input(2)});
  require_shape(node, node.input(2), gathered_shape(node, attributes.axis));
  return {node.input().type()};
}

TensorTypes count_true_shape(const Node&) { return {{DType::I64, {}}}; }

TensorTypes nonzero_shape(const Node& node, const NonzeroAttributes& attributes) {
  return {{DType::I64, {attributes.count, node.input().rank()}}};
}

}  // namespace lockstep::ops

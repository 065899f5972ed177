#include "ops/convolution/spatial.h"
#include "ops/normalization/rules.h"

namespace lockstep::ops {
namespace {

/// The type of the input, once every other operand is known to have its dtype and this shape.
TensorTypes like_input(const Node& node, const Shape& parameter_shape) {
  require_same_dtype(node, node.inputs());
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    if (node.input(i)) require_shape(node, node.input(i), parameter_shape);
  }
  return {node.input().type()};
}

Shape trailing_shape(Value x, int64_t axis) {
  return {x.shape().begin() + normalize_axis(axis, x.rank()), x.shape().end()};
}

}  // namespace

TensorTypes softmax_shape(const Node& node, const SoftmaxAttributes& attributes) {
  return like_input(node, {node.input().size(attributes.axis)});
}

TensorTypes log_softmax_shape(const Node& node, const LogSoftmaxAttributes& attributes) {
  return like_input(node, {node.input().size(attributes.axis)});
}

TensorTypes layer_norm_shape(const Node& node, const LayerNormAttributes& attributes) {
  return like_input(node, trailing_shape(node.input(), attributes.axis));
}

TensorTypes rms_norm_shape(const Node& node, const RmsNormAttributes& attributes) {
  return like_input(node, trailing_shape(node.input(), attributes.axis));
}

TensorTypes group_norm_shape(const Node& node, const GroupNormAttributes& attributes) {
  require(node, node.input().rank() >= 2, "takes a batch and channels, but got {}", node.input());
  const Expr channels = ImageShape::of(node.input(), attributes.channels_last).channels;
  require(node, ge(attributes.groups, 1), "needs at least one group, but got {}", attributes.groups);
  require(node, eq(mod(channels, attributes.groups), 0), "cannot split the {} channels of {} into {} groups", channels,
          node.input(), attributes.groups);
  return like_input(node, {channels});
}

TensorTypes batch_norm_shape(const Node& node, const BatchNormAttributes& attributes) {
  return like_input(node, {node.input().size(attributes.axis)});
}

}  // namespace lockstep::ops

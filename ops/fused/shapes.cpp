#include "ops/fused/activation.h"
#include "ops/fused/program.h"
#include "ops/fused/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

/// Checks what follows a product whose result has `shape`.
TensorTypes finished(const Node& node, const Shape& shape, const Expr& channels) {
  require_same_dtype(node, {node.input(kInput), node.input(kWeight), node.input(kResidual)});
  for (const Value per_channel : {node.input(kScale), node.input(kBias)}) {
    if (!per_channel) continue;
    require_shape(node, per_channel, {channels});
    if (!is_half(node.input().dtype()) || per_channel.dtype() != DType::F32)
      require_same_dtype(node, {node.input(), per_channel});
  }
  if (node.input(kResidual)) require_shape(node, node.input(kResidual), shape);
  return {{node.input().dtype(), shape}};
}

}  // namespace

TensorTypes chain_shape(const Node& node, const ChainAttributes& /*attributes*/) {
  const Program program = program_of(node);
  require(node, !program.empty() && program.size() <= kMaxChainSteps && node.inputs().size() <= kMaxChainOperands,
          "takes 1 to {} steps and up to {} operands, but has {} and {}", kMaxChainSteps, kMaxChainOperands,
          program.size(), node.inputs().size());
  Shape shape;
  for (const Value operand : node.inputs()) shape = broadcast_shapes(node, shape, operand.shape());
  return {{program.back().dtype, shape}};
}

TensorTypes fused_conv_shape(const Node& node, const FusedConvAttributes& attributes) {
  const Value x = node.input(kInput);
  const Value weight = node.input(kWeight);
  const size_t spatial = attributes.strides.size();
  require(node,
          attributes.dilations.size() == spatial && attributes.pads_before.size() == spatial &&
              attributes.pads_after.size() == spatial,
          "takes one stride, dilation and pair of paddings for each spatial axis");
  require_rank(node, x, static_cast<int64_t>(spatial) + 2);
  require_rank(node, weight, x.rank());
  const int64_t channel_axis = attributes.channels_last ? x.rank() - 1 : 1;
  require(node, attributes.groups > 0, "has {} groups", attributes.groups);
  require(node,
          eq(x.size(channel_axis), weight.size(1) * attributes.groups) && eq(mod(weight.size(0), attributes.groups), 0),
          "cannot apply the weight {} to {} in {} groups", weight, x, attributes.groups);

  Shape shape = x.shape();
  shape[channel_axis] = weight.size(0);
  for (size_t i = 0; i < spatial; ++i) {
    Expr& size = shape[i + (attributes.channels_last ? 1 : 2)];
    const Expr room = size + attributes.pads_before[i] + attributes.pads_after[i] -
                      attributes.dilations[i] * (weight.shape()[i + 2] - 1) - 1;
    require(node, ge(room, 0) && attributes.strides[i] > 0 && attributes.dilations[i] > 0,
            "has no window of the weight {} that fits {}", weight, x);
    size = floor_div(room, attributes.strides[i]) + 1;
  }
  return finished(node, shape, weight.size(0));
}

TensorTypes fused_linear_shape(const Node& node, const FusedLinearAttributes& attributes) {
  const Value x = node.input(kInput);
  const Value weight = node.input(kWeight);
  require_rank(node, weight, 2);
  require(node, x.rank() >= 2, "takes an input of rank 2 or more, but has {}", x);
  require(node, eq(x.size(-1), weight.size(attributes.transposed ? 1 : 0)), "cannot multiply {} by {}", x, weight);
  Shape shape = x.shape();
  shape.back() = weight.size(attributes.transposed ? 0 : 1);
  return finished(node, shape, shape.back());
}

TensorTypes fused_attention_shape(const Node& node, const FusedAttentionAttributes& attributes) {
  const Value query = node.input(0);
  const Value key = node.input(1);
  require_same_dtype(node, {query, key, node.input(2)});
  require(node, attributes.offsets.size() == 3 && attributes.heads > 0 && attributes.head_size > 0,
          "takes three offsets and at least one head");
  require(node, attributes.heads_per_group > 0 && attributes.heads % attributes.heads_per_group == 0,
          "cannot put {} heads into groups of {}", attributes.heads, attributes.heads_per_group);
  for (size_t i = 0; i < 3; ++i) {
    const int64_t columns = attributes.heads / (i == 0 ? 1 : attributes.heads_per_group) * attributes.head_size;
    const Value operand = node.input(i);
    require_rank(node, operand, 3);
    require(node, le(attributes.offsets[i] + columns, operand.size(2)) && attributes.offsets[i] >= 0,
            "reads {} columns from {} on, but has {}", columns, attributes.offsets[i], operand);
    require(node, eq(operand.size(0), query.size(0)), "has the batches of {} and {}", query, operand);
  }
  require(node, eq(key.size(1), node.input(2).size(1)), "has the keys {} but the values {}", key, node.input(2));
  if (const Value mask = node.input(3)) {
    const Shape scores = {query.size(0), attributes.heads, query.size(1), key.size(1)};
    require_rank(node, mask, 4);
    if (mask.dtype() != DType::Bool) require_dtype(node, mask, query.dtype());
    require(node, same_shape(broadcast_shapes(node, scores, mask.shape()), scores),
            "cannot broadcast the mask {} to {}", mask, scores);
  }
  return {{query.dtype(), {query.size(0), query.size(1), attributes.heads * attributes.head_size}}};
}

}  // namespace lockstep::ops

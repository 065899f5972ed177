#include "ops/attention/ops.h"
#include "ops/build.h"
#include "ops/composed.h"
#include "ops/decoding/expansion.h"
#include "ops/decoding/rules.h"
#include "ops/indexing/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

/// The last operand of a product, which may be left out.
void require_norm(const Node& node) {
  const Value norm = node.inputs().back();
  if (!norm) return;
  require_dtype(node, norm, node.input().dtype());
  require_shape(node, norm, {node.input().size(-1)});
}

}  // namespace

TensorTypes overwrite_shape(const Node& node, const OverwriteAttributes& attributes) {
  return attributes.elements ? scatter_shape(node, {.axis = attributes.axis})
                             : put_shape(node, {.axis = attributes.axis});
}

TensorTypes cached_attention_shape(const Node& node, const CachedAttentionAttributes& attributes) {
  if (const Value length = node.input(4)) {
    require_dtype(node, length, DType::I64);
    require_rank(node, length, 0);
  }
  return {composed_type(node, [&](const Values& inputs) {
    const auto heads = [&](Value cache) { return attributes.by_position ? transposed(cache, 1, 2) : cache; };
    return attention(inputs[0], heads(inputs[1]), heads(inputs[2]), inputs[3]);
  })};
}

TensorTypes rotary_shape(const Node& node) {
  const Value x = node.input();
  const Value cos = node.input(1);
  require_same_dtype(node, node.inputs());
  require(node, x.rank() > 0 ? eq(mod(x.size(-1), 2), 0) : false, "cannot cut the rows of {} into two halves", x);
  require_rank(node, cos, x.rank());
  require_shape(node, node.input(2), cos.shape());
  require(node, eq(cos.size(-1), x.size(-1)) && same_shape(broadcast_shapes(node, x.shape(), cos.shape()), x.shape()),
          "cannot turn {} by the table {}", x, cos);
  return {x.type()};
}

TensorTypes scaled_rms_norm_shape(const Node& node, const ScaledRmsNormAttributes& /*attributes*/) {
  require_same_dtype(node, node.inputs());
  require_shape(node, node.input(1), {node.input().size(-1)});
  return {node.input().type()};
}

TensorTypes gated_linear_shape(const Node& node, const GatedLinearAttributes& attributes) {
  const Value x = node.input();
  const Value gate = node.input(1);
  require_same_dtype(node, node.inputs());
  require_rank(node, gate, 2);
  require_shape(node, node.input(2), gate.shape());
  require(node, x.rank() >= 2 ? eq(x.size(-1), gate.size(attributes.transposed ? 1 : 0)) : false,
          "cannot multiply {} by {}", x, gate);
  require_norm(node);
  Shape shape = x.shape();
  shape.back() = gate.size(attributes.transposed ? 0 : 1);
  return {{x.dtype(), shape}};
}

TensorTypes three_linears_shape(const Node& node, const ThreeLinearsAttributes& /*attributes*/) {
  const Value x = node.input();
  TensorTypes types;
  for (size_t i = 0; i < kLinears; ++i) {
    const Value weight = node.input(linear_weight(i));
    require_dtype(node, weight, x.dtype());
    require_rank(node, weight, 2);
    require(node, x.rank() >= 2 ? eq(x.size(-1), weight.size(1)) : false, "cannot multiply {} by {}", x, weight);
    if (const Value bias = node.input(linear_bias(i))) {
      require_dtype(node, bias, x.dtype());
      require_shape(node, bias, {weight.size(0)});
    }
    types.push_back(x.type());
    types.back().shape.back() = weight.size(0);
  }
  require_norm(node);
  return types;
}

}  // namespace lockstep::ops

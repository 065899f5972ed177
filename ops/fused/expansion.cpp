#include "ops/fused/expansion.h"

#include "ops/attention/compose.h"
#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/fused/program.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"

namespace lockstep::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What follows the product. `trailing` axes come after that of the channels.
Value finish(Value y, const Values& inputs, int64_t trailing, const Activation& activation) {
  Shape per_channel(trailing + 1, 1);
  per_channel[0] = y.size(-1 - trailing);
  if (inputs[kScale]) y = y * reshaped(inputs[kScale], per_channel);
  if (inputs[kBias]) y = y + reshaped(inputs[kBias], per_channel);
  if (inputs[kResidual]) y = y + inputs[kResidual];
  return activate(y, activation);
}

Value expand_chain(const Program& program, Values slots) {
  for (const ChainStep& step : program) {
    Values operands;
    for (const int slot : step.operands) operands.push_back(slots[slot]);
    Graph& graph = operands[0].graph();
    slots.push_back(step.op->elementwise ? graph.add(*step.op, operands, {}).output()
                                         : to_dtype(operands[0], step.dtype));
  }
  return slots.back();
}

Value expand_conv(const FusedConvAttributes& attributes, const Values& inputs) {
  const Value y = conv(inputs[kInput], inputs[kWeight], Value(),
                       {.strides = attributes.strides,
                        .pads_before = to_shape(attributes.pads_before),
                        .pads_after = to_shape(attributes.pads_after),
                        .dilations = attributes.dilations,
                        .groups = attributes.groups,
                        .channels_last = attributes.channels_last});
  return finish(y, inputs, attributes.channels_last ? 0 : y.rank() - 2, Activation::of(attributes));
}

Value expand_linear(const FusedLinearAttributes& attributes, const Values& inputs) {
  const Value y = matmul(inputs[kInput], inputs[kWeight], {.transpose_b = attributes.transposed});
  return finish(y, inputs, 0, Activation::of(attributes));
}

/// Attention by an ordinary softmax, which gives NaN to a query that sees no key.
Value spelled_attention(const Values& heads, Value mask, const FusedAttentionAttributes& attributes) {
  Value scores = matmul(heads[0], heads[1], {.transpose_b = true}) * attributes.scale;
  if (mask) scores = mask.dtype() == DType::Bool ? where(mask, scores, -kInfinity) : scores + mask;
  if (attributes.causal) {
    const Value queries = unsqueezed(indices(scores.graph(), scores.size(2)), 1);
    scores = where(less_equal(indices(scores.graph(), scores.size(3)), queries), scores, -kInfinity);
  }
  Value weights = softmax(scores);
  if (attributes.zero_rows == FusedAttentionAttributes::ZeroRows::Undefined) {
    weights = where(is_nan(weights), 0, weights);
  }
  return matmul(weights, heads[2]);
}

Value expand_attention(const FusedAttentionAttributes& attributes, const Values& inputs) {
  Values heads;
  for (size_t i = 0; i < 3; ++i) {
    const int64_t count = attributes.heads / (i == 0 ? 1 : attributes.heads_per_group);
    const Value own = narrowed(inputs[i], 2, attributes.offsets[i], count * attributes.head_size);
    heads.push_back(transposed(reshaped(own, {own.size(0), own.size(1), count, attributes.head_size}), 1, 2));
    if (count != attributes.heads) heads.back() = repeated_for_heads(heads.back(), attributes.heads);
  }
  return flattened(transposed(attend(heads, inputs[3], attributes), 1, 2), 2, 3);
}

}  // namespace

Value activate(Value x, const Activation& activation) {
  using enum Activation::Kind;
  switch (activation.kind) {
    case None: return x;
    case Relu: return relu(x);
    case Clamp: return clamp(x, activation.alpha, activation.beta);
    case LeakyRelu: return where(greater(x, 0), x, x * activation.alpha);
    case Sigmoid: return sigmoid(x);
    case Tanh: return tanh(x);
    case Silu: return silu(x);
    case Hardsigmoid: return hardsigmoid(x);
    case Hardswish: return hardswish(x);
    case Gelu: return gelu(x);
    case GeluTanh: return gelu_tanh(x);
  }
  throw Error::internal("unknown activation");
}

Value attend(const Values& heads, Value mask, const FusedAttentionAttributes& attributes) {
  return attributes.zero_rows == FusedAttentionAttributes::ZeroRows::Masked
             ? attention(heads[0], heads[1], heads[2], mask, {.scale = attributes.scale, .causal = attributes.causal})
             : spelled_attention(heads, mask, attributes);
}

Value expand(const Node& node, const Values& inputs) {
  if (node.is("chain")) return expand_chain(program_of(node), inputs);
  if (node.is("fused_conv")) return expand_conv(FusedConvAttributes::of(node), inputs);
  if (node.is("fused_linear")) return expand_linear(FusedLinearAttributes::of(node), inputs);
  return expand_attention(FusedAttentionAttributes::of(node), inputs);
}

}  // namespace lockstep::ops

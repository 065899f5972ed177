#include "ops/decoding/expansion.h"

#include "ops/build.h"
#include "ops/decoding/ops.h"
#include "ops/fused/activation.h"
#include "ops/normalization/ops.h"

namespace lockstep::ops {
namespace {

/// The rows of a product, whose last operand is the weight of a norm or is left out.
Value rows_of(const Values& inputs, double epsilon) {
  return inputs.back() ? rms_norm(inputs[0], inputs.back(), {.epsilon = epsilon}) : inputs[0];
}

}  // namespace

Value expand_rotary(const Values& inputs) {
  const Value x = inputs[0];
  const Expr half = floor_div(x.size(-1), 2);
  const Value turned = concatenated({-narrowed(x, -1, half, half), narrowed(x, -1, 0, half)}, -1);
  return x * inputs[1] + turned * inputs[2];
}

Value expand_scaled_rms_norm(const Node& node, const Values& inputs) {
  const Value normed =
      rms_norm(to_dtype(inputs[0], DType::F32), Value(), {.epsilon = ScaledRmsNormAttributes::of(node).epsilon});
  return to_dtype(normed, inputs[0].dtype()) * inputs[1];
}

Value expand_gated_linear(const Node& node, const Values& inputs) {
  const auto attributes = GatedLinearAttributes::of(node);
  const FusedLinearAttributes bare = {.transposed = attributes.transposed};
  FusedLinearAttributes activated = bare;
  Activation::of(attributes).store_in(activated);
  const Value x = rows_of(inputs, attributes.epsilon);
  return fused_linear(x, inputs[1], Value(), Value(), Value(), activated) *
         fused_linear(x, inputs[2], Value(), Value(), Value(), bare);
}

Value expand_linear(const Node& node, size_t which, const Values& inputs) {
  const Value x = rows_of(inputs, ThreeLinearsAttributes::of(node).epsilon);
  return fused_linear(x, inputs[linear_weight(which)], Value(), inputs[linear_bias(which)], Value(),
                      {.transposed = true});
}

}  // namespace lockstep::ops

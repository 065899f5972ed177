#include "ops/decoding/expansion.h"

#include "ops/build.h"
#include "ops/decoding/ops.h"
#include "ops/fused/activation.h"
#include "ops/normalization/ops.h"

namespace lockstep::ops {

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
  return fused_linear(inputs[0], inputs[1], Value(), Value(), Value(), activated) *
         fused_linear(inputs[0], inputs[2], Value(), Value(), Value(), bare);
}

}  // namespace lockstep::ops

// The small steps between a decoder's products. For one token, each would cost more to start than to run.
#include "ops/build.h"
#include "ops/decoding/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/fused/activation.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/rewrites.h"

namespace lockstep::passes {
namespace {

constexpr Op cast{ops::cast_op}, fused_linear{ops::fused_linear_op}, rms_norm{ops::rms_norm_op};

constexpr int64_t kMostGatedRows = 8;

Value as_scaled_norm(const Node& norm, Value x, Value weight) {
  const auto attributes = ops::RmsNormAttributes::of(norm);
  const bool fits = is_half(x.dtype()) && weight.dtype() == x.dtype() && norm.output().dtype() == DType::F32 &&
                    normalize_axis(attributes.axis, x.rank()) == x.rank() - 1 &&
                    identical(weight.shape(), {x.size(-1)});
  return fits ? ops::scaled_rms_norm(x, weight, {.epsilon = attributes.epsilon}) : Value();
}

Value as_gated(const Node& gate, const Node& up, Value result) {
  const auto gating = ops::FusedLinearAttributes::of(gate);
  const auto bare = ops::FusedLinearAttributes::of(up);
  const Value x = gate.input();
  if (bare.activation != ops::FusedLinearAttributes::Activation::None || bare.transposed != gating.transposed ||
      !identical(gate.input(1).shape(), up.input(1).shape()) || count_of(result) != count_of(up.output()) ||
      count_of(x) > kMostGatedRows * x.size(-1).integer()) {
    return {};
  }
  ops::GatedLinearAttributes attributes = {.transposed = gating.transposed};
  ops::Activation::of(gating).store_in(attributes);
  return ops::reshaped(ops::gated_linear(x, gate.input(1), up.input(1), Value(), attributes), result.shape());
}

Rewrites decoders(const Device& /*device*/) {
  const Pattern x = any();
  const Pattern weight = any();
  const Pattern norm = unshared(rms_norm(cast(x), absent()));
  const auto projection = [&] { return unshared(fused_linear(x, any_constant(), absent(), absent(), absent())); };
  const Pattern gate = projection();
  const Pattern up = projection();
  return {
      {unshared(cast(norm)) * weight, [=](const Match& m) { return as_scaled_norm(m.node(norm), m[x], m[weight]); }},
      {maybe_reshaped(gate) * maybe_reshaped(up),
       [=](const Match& m) { return as_gated(m.node(gate), m.node(up), m.root()); }},
  };
}

const Registration kDecoders(rewriting_pass("decoders",
                                            "Fuses RMS norms in half precision, and the two products of a gate.",
                                            decoders));

}  // namespace
}  // namespace lockstep::passes

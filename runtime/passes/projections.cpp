#include <array>
#include <set>

#include "ops/build.h"
#include "ops/fused/activation.h"
#include "runtime/passes/rewrites.h"

namespace lockstep::passes {
namespace {

constexpr Op fused_attention{ops::fused_attention_op}, fused_linear{ops::fused_linear_op};

/// A product of `x` and constant weights, with nothing but a bias.
Pattern projection_of(const Pattern& x) {
  return unshared(fused_linear(x, any_constant(), absent(), any_or_absent(), absent()).such_that([](Value value) {
    return ops::FusedLinearAttributes::of(*value.producer()).activation == ops::FusedLinearAttributes::Activation::None;
  }));
}

Value on_merged_projection(const Node& attention, const std::array<const Node*, 3>& projections) {
  auto attributes = ops::FusedAttentionAttributes::of(attention);
  // One product that serves as several of them is merged already.
  if (std::set(projections.begin(), projections.end()).size() < projections.size()) return {};
  const Value x = projections[0]->input();
  Values weights;
  Values biases;
  int64_t columns = 0;
  for (size_t i = 0; i < projections.size(); ++i) {
    const Node& linear = *projections[i];
    const Expr& outputs = linear.output().size(-1);
    if (!identical(outputs, attention.input(i).size(-1))) return {};
    const Value weight = linear.input(ops::kWeight);
    weights.push_back(ops::FusedLinearAttributes::of(linear).transposed ? weight : ops::transposed(weight));
    const Value bias = linear.input(ops::kBias);
    biases.push_back(bias ? bias : ops::filled(x.graph(), {outputs}, 0, x.dtype()));
    attributes.offsets[i] += columns;
    columns += outputs.integer();
  }
  const Value product = ops::fused_linear(x, ops::concatenated(weights, 0), Value(), ops::concatenated(biases, 0),
                                          Value(), {.transposed = true});
  const Value merged = ops::reshaped(product, {attention.input().size(0), attention.input().size(1), columns});
  return ops::fused_attention(merged, merged, merged, attention.input(3), attributes);
}

Rewrites projections(const Device& device) {
  // On the host three products cost what one does, and the merged weight would be a second copy in its memory.
  if (device.is_host()) return {};
  const Pattern x = any();
  const Pattern query = projection_of(x);
  const Pattern key = projection_of(x);
  const Pattern value = projection_of(x);
  return {{fused_attention(maybe_reshaped(query), maybe_reshaped(key), maybe_reshaped(value)), [=](const Match& m) {
             return on_merged_projection(m.root_node(), {&m.node(query), &m.node(key), &m.node(value)});
           }}};
}

const Registration kProjections(rewriting_pass(
    "projections", "Merges the products for query, key and value into one, on a device other than the host.",
    projections));

}  // namespace
}  // namespace lockstep::passes

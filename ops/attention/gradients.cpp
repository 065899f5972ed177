#include "ops/attention/compose.h"
#include "ops/attention/rules.h"
#include "ops/build.h"
#include "ops/normalization/compose.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::ops {
namespace {

/// The adjoint of `repeated_for_heads`.
Value summed_to_groups(Value per_head, const Expr& groups) {
  if (identical(per_head.size(1), groups)) return per_head;
  const Shape& shape = per_head.shape();
  return sum(reshaped(per_head, {shape[0], groups, floor_div(shape[1], groups), shape[2], shape[3]}), {.axes = {2}});
}

}  // namespace

Gradients attention_gradient(const GradientCall& call, const AttentionAttributes& attributes) {
  const Value query = at_least_f32(call.input(0));
  const Value key = at_least_f32(call.input(1));
  const Value value = at_least_f32(call.input(2));
  const Value mask = at_least_f32(call.input(3));
  const Value upstream = at_least_f32(call.upstream());
  const Expr& heads = query.size(1);

  const Value weights = attention_weights(query, key, mask, attributes);
  const Value by_weight = matmul(upstream, repeated_for_heads(value, heads), {.transpose_b = true});
  const Value by_score = weights * (by_weight - sum(by_weight * weights, {.axes = {-1}, .keep_dims = true}));
  const Value by_product = by_score * attention_scale(query, attributes);
  Gradients gradients = {matmul(by_product, repeated_for_heads(key, heads)),
                         summed_to_groups(matmul(by_product, query, {.transpose_a = true}), key.size(1)),
                         summed_to_groups(matmul(weights, upstream, {.transpose_a = true}), key.size(1))};
  if (mask && mask.dtype() != DType::Bool) gradients.push_back(summed_to(by_score, mask.shape()));
  for (Value& gradient : gradients) gradient = to_dtype(gradient, call.output().dtype());
  return gradients;
}

}  // namespace lockstep::ops

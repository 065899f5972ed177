#include "ops/attention/compose.h"

#include <limits>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/compose.h"
#include "ops/product/ops.h"

namespace lockstep::ops {

Value repeated_for_heads(Value grouped, const Expr& heads) {
  if (identical(grouped.size(1), heads)) return grouped;
  const Shape& shape = grouped.shape();
  const Value repeated =
      broadcast_to(unsqueezed(grouped, 2), {shape[0], shape[1], floor_div(heads, shape[1]), shape[2], shape[3]});
  return reshaped(repeated, {shape[0], heads, shape[2], shape[3]});
}

Value causal_mask(Graph& graph, const Expr& queries, const Expr& keys) {
  return less_equal(indices(graph, keys), unsqueezed(indices(graph, queries), 1));
}

Expr attention_scale(Value query, const AttentionAttributes& attributes) {
  return attributes.scale.value_or(true_div(1, apply(RealFunction::Sqrt, to_real(max_of(query.size(3), 1)))));
}

Value attention_weights(Value query, Value key, Value mask, const AttentionAttributes& attributes) {
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  Graph& graph = query.graph();
  Value scores = matmul(query, repeated_for_heads(key, query.size(1)), {.transpose_b = true});
  scores = scores * attention_scale(query, attributes);
  if (mask) scores = scores + (mask.dtype() == DType::Bool ? where(mask, scalar_like(scores, 0), kHidden) : mask);
  if (attributes.causal) scores = where(causal_mask(graph, query.size(2), key.size(2)), scores, kHidden);
  return safe_softmax(scores, -1);
}

}  // namespace lockstep::ops

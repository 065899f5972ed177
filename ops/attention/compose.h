#pragma once

#include "ops/attention/ops.h"

// Attention composed of plain ops, for its gradient and for callers that need the probabilities.
namespace lockstep::ops {

/// A key or a value with each group repeated for its heads.
Value repeated_for_heads(Value grouped, const Expr& heads);

/// bool[queries, keys], true where a causal query sees a key.
Value causal_mask(Graph& graph, const Expr& queries, const Expr& keys);

/// The probabilities [batch, heads, queries, keys] by which `attention` would weigh the values.
Value attention_weights(Value query, Value key, Value mask, const AttentionAttributes& attributes);

/// The factor of the scores.
Expr attention_scale(Value query, const AttentionAttributes& attributes);

}  // namespace lockstep::ops

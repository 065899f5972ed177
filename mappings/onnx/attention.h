#pragma once

#include "mappings/call.h"
#include "ops/attention/ops.h"

// What the standard's attention operators share with those of ONNX Runtime.
namespace lockstep::onnx {

/// [batch, heads, length, depth], from that or from [batch, length, heads * depth].
Value split_heads(const Call& call, Value x, const Expr& heads);
/// Back to the second of those.
Value merge_heads(Value x);

/// `x` behind the optional `past`, along the length.
Value after(Value past, Value x);

/// An optional mask, bool or additive, that also hides what the bool `visible` does not show.
Value restricted(Value mask, Value visible);
/// bool[queries, keys], where the first query lies behind `past` keys.
Value causal_mask(Value query, Value key, const Expr& past);

/// The native op, but with any mask that broadcasts, and with the scores bounded by `cap` where that is positive.
Value attend(Value query, Value key, Value value, Value mask, const ops::AttentionAttributes& attributes,
             double cap = 0);

/// Turns the first `2 * half` features of x[batch, heads, length, depth] in pairs. The angles' cosines and sines are
/// [batch, length, half or more].
Value rotated(const Call& call, Value x, Value cosine, Value sine, const Expr& half, bool interleaved);

}  // namespace lockstep::onnx

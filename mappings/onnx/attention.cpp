#include "mappings/onnx/attention.h"

#include <limits>

#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"

namespace lockstep::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// Keys or values with each group repeated for the heads that share it.
Value per_head(Value x, const Expr& heads) {
  const Shape shared = {x.size(0), x.size(1), floor_div(heads, x.size(1)), x.size(2), x.size(3)};
  return ops::reshaped(ops::broadcast_to(ops::unsqueezed(x, 2), shared), {x.size(0), heads, x.size(2), x.size(3)});
}

/// The scores at each stage that `qk_matmul_output_mode` can ask for: scaled, capped, masked, and as probabilities.
Values score_stages(Value query, Value key, Value mask, const std::optional<Expr>& scale, double cap) {
  const Expr factor = scale.value_or(true_div(1, apply(RealFunction::Sqrt, to_real(query.size(3)))));
  const Value scaled =
      ops::matmul(widened(query), widened(per_head(key, query.size(1))), {.transpose_b = true}) * factor;
  const Value capped = cap > 0 ? ops::tanh(scaled / cap) * cap : scaled;
  Value masked = capped;
  if (mask) masked = mask.dtype() == DType::Bool ? ops::where(mask, capped, kMasked) : capped + widened(mask);
  return {scaled, capped, masked, ops::softmax(masked)};
}

Value weighted_values(Value probabilities, Value value) {
  return ops::matmul(probabilities, ops::to_dtype(per_head(value, probabilities.size(1)), probabilities.dtype()));
}

}  // namespace

Value split_heads(const Call& call, Value x, const Expr& heads) {
  require_rank(call, x, 3, 4);
  if (x.rank() == 4) return x;
  return ops::transposed(ops::reshaped(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)}), 1, 2);
}

Value merge_heads(Value x) { return ops::flattened(ops::transposed(x, 1, 2), 2); }

Value after(Value past, Value x) { return past ? ops::concatenated({past, x}, 2) : x; }

Value restricted(Value mask, Value visible) {
  if (!mask) return visible;
  return mask.dtype() == DType::Bool ? ops::logical_and(mask, visible) : ops::where(visible, mask, kMasked);
}

Value causal_mask(Value query, Value key, const Expr& past) {
  const Value places = ops::indices(query.graph(), query.size(2)) + past;
  return ops::less_equal(ops::indices(key.graph(), key.size(2)), ops::unsqueezed(places, 1));
}

Value attend(Value query, Value key, Value value, Value mask, const ops::AttentionAttributes& attributes, double cap) {
  if (cap > 0 || value.dtype() != query.dtype()) {
    if (attributes.causal) mask = restricted(mask, causal_mask(query, key, 0));
    return ops::to_dtype(weighted_values(score_stages(query, key, mask, attributes.scale, cap).back(), value),
                         query.dtype());
  }
  if (mask && mask.rank() < 4) mask = ops::reshaped(mask, joined({Shape(4 - mask.rank(), 1), mask.shape()}));
  return ops::attention(query, key, value, mask, attributes);
}

Value rotated(const Call& call, Value x, Value cosine, Value sine, const Expr& half, bool interleaved) {
  for (Value* angles : {&cosine, &sine}) {
    require_rank(call, *angles, 3, 3);
    *angles = ops::unsqueezed(ops::narrowed(*angles, 2, 0, half), 1);
  }
  const Value first = ops::narrowed(x, 3, 0, half, interleaved ? 2 : 1);
  const Value second = interleaved ? ops::narrowed(x, 3, 1, half, 2) : ops::narrowed(x, 3, half, half);
  const Values turned = {first * cosine - second * sine, first * sine + second * cosine};
  const Value y = interleaved ? ops::flattened(ops::stacked(turned, 4), 3) : ops::concatenated(turned, 3);
  const Expr rest = x.size(3) - 2 * half;
  return rest.is(0) ? y : ops::concatenated({y, ops::narrowed(x, 3, 2 * half, rest)}, 3);
}

namespace {

/// The input at `position` in heads. Their count matters only where it has rank 3.
Value heads_of(Call& call, size_t position, const char* count_name) {
  const Value x = input(call, position);
  call.waive(count_name);
  return split_heads(call, x, x.rank() == 3 ? positive(call, count_name) : 1);
}

Value like_first_input(Call& call, Value y) { return input(call).rank() == 4 ? y : merge_heads(y); }

/// Everything that hides keys from queries; no value where nothing does.
Value mask_of(Call& call, Value query, Value key, bool causal) {
  Value mask = call.optional_tensor("attn_mask");
  if (mask) {
    require_rank(call, mask, 1, 4);
    const bool is_bool = mask.dtype() == DType::Bool;
    if (!is_bool) mask = ops::to_dtype(mask, query.dtype());
    // From opset 24 on, a mask may stop short of the last keys.
    if (call.opset() >= 24)
      mask = ops::padded(mask, -1, 0, key.size(2) - mask.size(-1), is_bool ? Expr(false) : Expr(kMasked));
  }
  if (causal)
    mask = restricted(mask, causal_mask(query, key, call.has("past_key") ? call.tensor("past_key").size(2) : 0));
  if (!call.has("nonpad_kv_seqlen")) return mask;
  return restricted(
      mask, ops::less(ops::indices(call.graph(), key.size(2)), along_axis(call.tensor("nonpad_kv_seqlen"), 0, 4)));
}

SourceValue attention(Call& call) {
  // The softmax is computed in float32 at least.
  call.waive("softmax_precision");
  const Value query = heads_of(call, 0, "q_num_heads");
  const Value key = after(call.optional_tensor("past_key"), heads_of(call, 1, "kv_num_heads"));
  const Value value = after(call.optional_tensor("past_value"), heads_of(call, 2, "kv_num_heads"));
  const std::optional<Expr> scale = call.optional_number("scale");
  const double cap = call.real("softcap");
  const int64_t stage = call.integer("qk_matmul_output_mode");
  const bool causal = call.flag("is_causal");

  if (call.output_count() < 4) {
    const bool native_causal = causal && !call.has("past_key");
    const Value y = attend(query, key, value, mask_of(call, query, key, causal && !native_causal),
                           {.scale = scale, .causal = native_causal}, cap);
    return results(call, {like_first_input(call, y), key, value});
  }
  const Values stages = score_stages(query, key, mask_of(call, query, key, causal), scale, cap);
  if (stage < 0 || stage >= std::ssize(stages))
    throw Error::bad_input("Attention has no qk_matmul_output_mode {}", stage);
  const Value y = ops::to_dtype(weighted_values(stages.back(), value), query.dtype());
  return results(call, {like_first_input(call, y), key, value, ops::to_dtype(stages[stage], query.dtype())});
}

Value rotary_embedding(Call& call) {
  const Value x = heads_of(call, 0, "num_heads");
  const int64_t stated = call.integer("rotary_embedding_dim");
  const Value positions = input(call, 3);
  const auto angles = [&](Value cache) { return positions ? ops::take(cache, positions) : cache; };
  const Value cosine = angles(input(call, 1));
  const Value sine = angles(input(call, 2));
  return like_first_input(call, rotated(call, x, cosine, sine, floor_div(stated > 0 ? Expr(stated) : x.size(3), 2),
                                        call.flag("interleaved")));
}

void add_attention(MappingTable& table) {
  table.add("onnx::Attention", attention);
  table.add("onnx::RotaryEmbedding", rotary_embedding);
}

const MappingGroup kAttention(add_attention);

}  // namespace
}  // namespace lockstep::onnx

#include <limits>

#include "mappings/onnx/arguments.h"
#include "ops/attention/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"

namespace lockstep::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// [batch, heads, length, depth], from that or from [batch, length, heads * depth].
Value split_heads(Call& call, Value x, const char* count_name) {
  require_rank(call, x, 3, 4);
  call.waive(count_name);
  if (x.rank() == 4) return x;
  const int64_t heads = positive(call, count_name);
  return ops::transposed(ops::reshaped(x, {x.size(0), x.size(1), heads, floor_div(x.size(2), heads)}), 1, 2);
}

/// Undoes `split_heads` of `original`.
Value merge_heads(Value x, Value original) {
  return original.rank() == 4 ? x : ops::flattened(ops::transposed(x, 1, 2), 2);
}

Value after(Value past, Value x) { return past ? ops::concatenated({past, x}, 2) : x; }

/// A mask, bool or additive, that also hides what the bool `visible` does not show.
Value restricted(Value mask, Value visible) {
  if (!mask) return visible;
  return mask.dtype() == DType::Bool ? ops::logical_and(mask, visible) : ops::where(visible, mask, kMasked);
}

/// Everything that hides keys from queries, with rank 4; no value where nothing does.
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
  const Value keys = ops::indices(call.graph(), key.size(2));
  if (causal) {
    const Expr past = call.has("past_key") ? call.tensor("past_key").size(2) : 0;
    mask =
        restricted(mask, ops::less_equal(keys, ops::unsqueezed(ops::indices(call.graph(), query.size(2)) + past, 1)));
  }
  if (call.has("nonpad_kv_seqlen"))
    mask = restricted(mask, ops::less(keys, along_axis(call.tensor("nonpad_kv_seqlen"), 0, 4)));
  return mask ? ops::reshaped(mask, joined({Shape(4 - mask.rank(), 1), mask.shape()})) : mask;
}

/// Keys or values with each group repeated for the heads that share it.
Value per_head(Value x, const Expr& heads) {
  const Shape shared = {x.size(0), x.size(1), floor_div(heads, x.size(1)), x.size(2), x.size(3)};
  return ops::reshaped(ops::broadcast_to(ops::unsqueezed(x, 2), shared), {x.size(0), heads, x.size(2), x.size(3)});
}

/// The scores at each stage that `qk_matmul_output_mode` can ask for: scaled, capped, masked, and as probabilities.
Values score_stages(Value query, Value key, Value mask, const Expr& scale, double cap) {
  const Value scaled =
      ops::matmul(widened(query), widened(per_head(key, query.size(1))), {.transpose_b = true}) * scale;
  const Value capped = cap > 0 ? ops::tanh(scaled / cap) * cap : scaled;
  Value masked = capped;
  if (mask) masked = mask.dtype() == DType::Bool ? ops::where(mask, capped, kMasked) : capped + widened(mask);
  return {scaled, capped, masked, ops::softmax(masked)};
}

SourceValue attention(Call& call) {
  // The softmax is computed in float32 at least.
  call.waive("softmax_precision");
  const Value query = split_heads(call, input(call), "q_num_heads");
  const Value key = after(call.optional_tensor("past_key"), split_heads(call, input(call, 1), "kv_num_heads"));
  const Value value = after(call.optional_tensor("past_value"), split_heads(call, input(call, 2), "kv_num_heads"));
  const std::optional<Expr> scale = call.optional_number("scale");
  const double cap = call.real("softcap");
  const int64_t stage = call.integer("qk_matmul_output_mode");
  const bool causal = call.flag("is_causal");

  if (cap <= 0 && call.output_count() < 4 && value.dtype() == query.dtype()) {
    const bool native_causal = causal && !call.has("past_key");
    const Value y = ops::attention(query, key, value, mask_of(call, query, key, causal && !native_causal),
                                   {.scale = scale, .causal = native_causal});
    return results(call, {merge_heads(y, input(call)), key, value});
  }
  const Values stages =
      score_stages(query, key, mask_of(call, query, key, causal),
                   scale.value_or(true_div(1, apply(RealFunction::Sqrt, to_real(query.size(3))))), cap);
  if (stage < 0 || stage >= std::ssize(stages))
    throw Error::bad_input("Attention has no qk_matmul_output_mode {}", stage);
  const Value y = ops::matmul(stages.back(), ops::to_dtype(per_head(value, query.size(1)), stages.back().dtype()));
  return results(call, {merge_heads(ops::to_dtype(y, query.dtype()), input(call)), key, value,
                        ops::to_dtype(stages[stage], query.dtype())});
}

Value rotary_embedding(Call& call) {
  const Value x = split_heads(call, input(call), "num_heads");
  const int64_t stated = call.integer("rotary_embedding_dim");
  const Expr half = floor_div(stated > 0 ? Expr(stated) : x.size(3), 2);
  const auto angles = [&](Value cache) {
    if (const Value positions = input(call, 3)) cache = ops::take(cache, positions);
    require_rank(call, cache, 3, 3);
    return ops::unsqueezed(ops::narrowed(cache, 2, 0, half), 1);
  };
  const Value cosine = angles(input(call, 1));
  const Value sine = angles(input(call, 2));

  const bool interleaved = call.flag("interleaved");
  const Value first = ops::narrowed(x, 3, 0, half, interleaved ? 2 : 1);
  const Value second = interleaved ? ops::narrowed(x, 3, 1, half, 2) : ops::narrowed(x, 3, half, half);
  const Values turned = {first * cosine - second * sine, first * sine + second * cosine};
  Value y = interleaved ? ops::flattened(ops::stacked(turned, 4), 3) : ops::concatenated(turned, 3);
  if (const Expr rest = x.size(3) - 2 * half; !rest.is(0))
    y = ops::concatenated({y, ops::narrowed(x, 3, 2 * half, rest)}, 3);
  return merge_heads(y, input(call));
}

void add_attention(MappingTable& table) {
  table.add("onnx::Attention", attention);
  table.add("onnx::RotaryEmbedding", rotary_embedding);
}

const MappingGroup kAttention(add_attention);

}  // namespace
}  // namespace lockstep::onnx

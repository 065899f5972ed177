#include "mappings/onnx/attention.h"

#include "mappings/elements.h"
#include "mappings/onnx/extensions/quantization.h"
#include "mappings/onnx/extensions/signature.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/product/ops.h"

namespace lockstep::onnx {
namespace {

/// A scale of 0 stands for the usual one.
std::optional<Expr> scale_of(Call& call) {
  const double scale = call.real("scale");
  return scale == 0 ? std::nullopt : std::optional<Expr>(scale);
}

/// The keys that a padding mask shows, with rank 4. A vector holds each sequence's end, and then perhaps each start.
Value shown_keys(const Call& call, Value mask, Value key) {
  require_rank(call, mask, 1, 3);
  if (mask.rank() == 3) return ops::unsqueezed(ops::greater(mask, 0), 1);
  if (mask.rank() == 2) return ops::reshaped(ops::greater(mask, 0), {mask.size(0), 1, 1, mask.size(1)});
  const Expr& batch = key.size(0);
  const Value keys = ops::indices(call.graph(), key.size(2));
  const auto bounds = [&](int64_t part) {
    return along_axis(ops::to_dtype(ops::narrowed(mask, 0, part * batch, batch), DType::I64), 0, 4);
  };
  const Value before_end = ops::less(keys, bounds(0));
  if (ops::decide(call.graph(), eq(mask.size(0), batch), "a longer mask holds starts too", true)) return before_end;
  if (!ops::decide(call.graph(), eq(mask.size(0), 2 * batch), "a mask of another length has another meaning")) {
    throw Error::unsupported("the mask {} is not supported for a batch of {}", mask, batch);
  }
  return ops::logical_and(before_end, ops::greater_equal(keys, bounds(1)));
}

/// Attention behind its projections, as [batch, length, heads * width]. `past` keys lie before the first query.
Value masked_attention(Call& call, Value query, Value key, Value value, const Expr& past) {
  // The filter value is often the lowest float32, which float16 would make infinite.
  Value mask = widened(call.optional_tensor("attention_bias"));
  const double hidden = call.real("mask_filter_value");
  // Padding only lowers a score, so a query that sees nothing else still attends to it.
  if (const Value padding = call.optional_tensor("mask")) {
    mask = plus(ops::where(shown_keys(call, padding, key), ops::scalar_like(widened(query), 0), hidden), mask);
  }
  if (call.flag("unidirectional")) {
    // ONNX Runtime's kernels disagree on where such queries lie among the keys.
    if (!ops::decide(call.graph(), le(key.size(2), past + query.size(2)), "the attention is unidirectional", true)) {
      throw Error::unsupported("unidirectional=1 is not supported with more new keys than queries, as in {} and {}",
                               key, query);
    }
    mask = restricted(mask, causal_mask(query, key, past));
  }
  const Value y = attend(widened(query), widened(key), widened(value), mask, {.scale = scale_of(call)});
  return merge_heads(ops::to_dtype(y, query.dtype()));
}

/// From the queries, keys and values side by side. The past and the present hold the keys and then the values.
SourceValue self_attention(Call& call, Value projected, DType dtype) {
  require_rank(call, projected, 3, 3);
  Shape widths = call.numbers("qkv_hidden_sizes");
  if (widths.empty()) widths.assign(3, floor_div(projected.size(2), 3));
  require_count(call, "qkv_hidden_sizes", widths.size(), 3);
  const int64_t heads = positive(call, "num_heads");
  const auto part = [&](const Expr& start, const Expr& width) {
    return split_heads(call, ops::narrowed(projected, 2, start, width), heads);
  };
  const Value past = widened(call.optional_tensor("past"));
  const Value query = part(0, widths[0]);
  const Value key = after(past ? ops::selected(past, 0, 0) : past, part(widths[0], widths[1]));
  const Value value = after(past ? ops::selected(past, 0, 1) : past, part(widths[0] + widths[1], widths[2]));
  const Value y = ops::to_dtype(masked_attention(call, query, key, value, past ? past.size(3) : 0), dtype);
  return call.output_count() == 1 ? y : results(call, {y, ops::to_dtype(ops::stacked({key, value}, 0), dtype)});
}

SourceValue attention(Call& call) {
  const Value projected = ops::matmul(widened(input(call)), widened(call.tensor("weights")));
  return self_attention(call, plus(projected, widened(call.optional_tensor("bias"))), input(call).dtype());
}

SourceValue quantized_attention(Call& call) {
  const auto operand = [&](const std::string& name) {
    return Quantized{call.tensor(name), call.tensor(name + "_scale"), call.optional_tensor(name + "_zero_point")};
  };
  const Quantized x = operand("input");
  const Value bias = call.tensor("bias");
  return self_attention(call, dequantized_product(x, operand("weight")) + widened(bias), bias.dtype());
}

SourceValue multi_head_attention(Call& call) {
  if (!call.has("key") || !call.has("value")) throw Error::unsupported("its packed inputs are not supported");
  if (call.output_count() > 3) throw Error::unsupported("its output of the scores is not supported");
  require_rank(call, input(call), 3, 3);
  const Value bias = call.optional_tensor("bias");
  const int64_t heads = positive(call, "num_heads");
  // Keys and values that come split into heads are those of an earlier call, with their bias in them.
  const auto operand = [&](int64_t position) {
    const Value x = input(call, position);
    if (!bias || x.rank() != 3) return split_heads(call, x, heads);
    return split_heads(call, x + ops::narrowed(bias, 0, position * input(call).size(2), x.size(2)), heads);
  };
  const Value past_key = call.optional_tensor("past_key");
  const Value query = operand(0);
  const Value key = after(past_key, operand(1));
  const Value value = after(call.optional_tensor("past_value"), operand(2));
  return results(call, {masked_attention(call, query, key, value, past_key ? past_key.size(2) : 0), key, value});
}

Value rotated_at(Call& call, Value x, Value positions, const Expr& half, bool interleaved) {
  const Value cosine = ops::take(call.tensor("cos_cache"), positions);
  return rotated(call, x, cosine, ops::take(call.tensor("sin_cache"), positions), half, interleaved);
}

Value rotary_embedding(Call& call) {
  const Value given = input(call);
  const int64_t stated = call.integer("rotary_embedding_dim");
  const int64_t heads = call.integer("num_heads");
  const Value x = split_heads(
      call, given, heads > 0 ? Expr(heads) : floor_div(given.size(-1), 2 * call.tensor("cos_cache").size(-1)));
  Value positions = call.tensor_as("position_ids", DType::I64);
  // One number is the position of the first token.
  if (positions.rank() < 2)
    positions = ops::unsqueezed(as_scalar(positions) + ops::indices(call.graph(), x.size(2)), 0);
  const Value y =
      rotated_at(call, x, positions, floor_div(stated > 0 ? Expr(stated) : x.size(3), 2), call.flag("interleaved"));
  return given.rank() == 4 ? y : merge_heads(y);
}

/// A cache of `length` places: each sequence's own past, its new tokens from `start` on, and zeros behind them.
Value extended_cache(Value past, Value fresh, Value start, const Expr& length) {
  const Value joined = ops::padded(after(past, fresh), 2, 0, 1);
  const Expr fresh_start = past ? past.size(2) : 0;
  const Value places = ops::unsqueezed(ops::indices(fresh.graph(), length), 1);
  const Value rows =
      ops::where(ops::less(places, start), places, ops::minimum(places - start, fresh.size(2)) + fresh_start);
  return ops::gather(joined, ops::broadcast_to(rows, {fresh.size(0), fresh.size(1), length, fresh.size(3)}),
                     {.axis = 2});
}

/// `seqlens_k` is the place of each sequence's last token. A call with no past is a prompt, which may end in padding.
SourceValue group_query_attention(Call& call) {
  if (call.output_count() > 3) throw Error::unsupported("its output of the scores is not supported");
  if (call.integer("smooth_softmax") == 1) throw Error::unsupported("its argument smooth_softmax=1 is not supported");
  const int64_t heads = positive(call, "num_heads");
  const int64_t groups = positive(call, "kv_num_heads");
  const bool is_packed = !call.has("key");
  const Value first = split_heads(call, input(call), is_packed ? heads + 2 * groups : heads);
  const auto grouped = [&](const char* name, int64_t start) {
    return is_packed ? ops::narrowed(first, 1, start, groups) : split_heads(call, call.tensor(name), groups);
  };
  Value query = ops::narrowed(first, 1, 0, heads);
  Value key = grouped("key", heads);
  const Expr count = query.size(2);
  const Expr total = sizes_of(as_scalar(call.tensor("total_sequence_length"))).front();
  const Value past_key = call.optional_tensor("past_key");
  const Expr length = max_of(total, past_key ? past_key.size(2) : 0);
  // A decoder's file gives the three lengths unrelated names, and ONNX Runtime does not check that they fit.
  const Expr fits = past_key ? ge(total, count) && le(total, past_key.size(2) + count) : Expr(true);
  if (fits.example().value_or(false).truth()) {
    ops::decide(call.graph(), fits,
                "the total length of GroupQueryAttention is that of the new tokens and of some past");
  }

  const Value end = along_axis(call.tensor_as("seqlens_k", DType::I64), 0, 4) + 1;
  const Value start = (end - count) * to_int(ne(total, count));
  ops::check_all(ops::logical_and(ops::logical_and(ops::greater(end, 0), ops::less_equal(end, length)),
                                  ops::logical_and(ops::greater_equal(start, 0),
                                                   ops::less_equal(start, past_key ? past_key.size(2) : 0))),
                 "`seqlens_k` of GroupQueryAttention does not fit the lengths of its past and of its new tokens");
  const Value places = start + ops::unsqueezed(ops::indices(call.graph(), count), 1);

  call.waive({"cos_cache", "sin_cache", "position_ids", "rotary_interleaved"});
  if (call.flag("do_rotary")) {
    const Value positions = ops::reshaped(places, {query.size(0), count});
    const Expr half = call.tensor("cos_cache").size(-1);
    if (call.has("position_ids")) throw Error::unsupported("its input position_ids is not supported");
    query = rotated_at(call, query, positions, half, call.flag("rotary_interleaved"));
    key = rotated_at(call, key, positions, half, call.flag("rotary_interleaved"));
  }
  key = extended_cache(past_key, key, start, length);
  const Value value =
      extended_cache(past_key ? call.tensor("past_value") : Value(), grouped("value", heads + groups), start, length);

  const Value keys = ops::indices(call.graph(), length);
  Value visible = ops::logical_and(ops::less_equal(keys, places), ops::less(keys, end));
  if (const int64_t window = call.integer("local_window_size"); window >= 0) {
    visible = ops::logical_and(visible, ops::greater(keys, places - window));
  }
  Value bias = call.optional_tensor("attention_bias");
  if (bias) bias = ops::padded(bias, -1, 0, length - bias.size(-1));
  const Value y = attend(query, key, value, restricted(bias, visible), {.scale = scale_of(call)}, call.real("softcap"));
  return results(call, {merge_heads(y), key, value});
}

void add_attention(MappingTable& table) {
  const Signature::Defaults masking = {{"scale", 0.0},        {"mask_filter_value", -10000.0},
                                       {"unidirectional", 0}, {"past_present_share_buffer", 0},
                                       {"do_rotary", 0},      {"rotary_embedding_dim", 0}};
  table.add("com.microsoft::Attention",
            with_signature({{"input", "weights", "bias?", "mask?", "past?", "attention_bias?"}, masking}, attention));
  table.add("com.microsoft::QAttention", with_signature({{"input", "weight", "bias", "input_scale", "weight_scale",
                                                          "mask?", "input_zero_point?", "weight_zero_point?", "past?"},
                                                         masking},
                                                        quantized_attention));
  table.add("com.microsoft::MultiHeadAttention",
            with_signature(
                {{"query", "key?", "value?", "bias?", "mask?", "attention_bias?", "past_key?", "past_value?"}, masking},
                multi_head_attention));
  table.add("com.microsoft::RotaryEmbedding", with_signature({{"input", "position_ids", "cos_cache", "sin_cache"},
                                                              {{"num_heads", 0},
                                                               {"rotary_embedding_dim", 0},
                                                               {"interleaved", 0},
                                                               {"is_packed_batching", 0},
                                                               {"scale", 1.0}}},
                                                             rotary_embedding));
  table.add("com.microsoft::GroupQueryAttention",
            with_signature({{"query", "key?", "value?", "past_key?", "past_value?", "seqlens_k",
                             "total_sequence_length", "cos_cache?", "sin_cache?", "position_ids?", "attention_bias?"},
                            {{"scale", 0.0},
                             {"softcap", 0.0},
                             {"local_window_size", -1},
                             {"do_rotary", 0},
                             {"rotary_interleaved", 0},
                             {"smooth_softmax", 0},
                             {"qk_output", 0},
                             {"k_quant_type", "NONE"},
                             {"v_quant_type", "NONE"}}},
                           group_query_attention));
}

const MappingGroup kAttention(add_attention);

}  // namespace
}  // namespace lockstep::onnx

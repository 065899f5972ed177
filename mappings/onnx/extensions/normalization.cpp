#include "mappings/onnx/normalization.h"

#include "mappings/onnx/extensions/signature.h"
#include "mappings/onnx/quantization.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::onnx {
namespace {

Value inverse_root(Value square, double epsilon) { return ops::to_dtype(ops::rsqrt(square + epsilon), DType::F32); }

Value mean_square(Value x, int64_t first_axis) {
  x = widened(x);
  return ops::mean(x * x, {.axes = axis_range(normalize_axis(first_axis, x.rank()), x.rank()), .keep_dims = true});
}

SourceValue simplified_layer_norm(Call& call) {
  const Value y = call.forward_to("onnx::RMSNormalization").value();
  return results(call, {y, inverse_root(mean_square(input(call), call.integer("axis")), call.real("epsilon"))});
}

/// Some rows of the input `name`, or all of it, as reals. The quantized operator has a scale and a zero point for each.
Value weights_in(Call& call, const std::string& name, Value rows = {}) {
  Value x = call.optional_tensor(name);
  if (!x) return x;
  if (rows) x = ops::take(x, rows);
  if (!call.declares(name + "_scale")) return widened(x);
  const Value scale = as_scalar(call.tensor(name + "_scale"));
  return centred(x, as_scalar(call.tensor(name + "_zero_point")), scale.dtype()) * scale;
}

Value skip_sum(Call& call) {
  require_rank(call, input(call), 2, 3);
  return plus(widened(input(call)) + widened(call.tensor("skip")), widened(call.optional_tensor("bias")));
}

Value layer_normed(Call& call, Value sum) {
  return ops::layer_norm(sum, weights_in(call, "gamma"), weights_in(call, "beta"),
                         {sum.rank() - 1, call.real("epsilon")});
}

SourceValue skip_layer_norm(Call& call) {
  const DType dtype = input(call).dtype();
  const Value sum = skip_sum(call);
  const auto [mean, variance] = moments_of(sum, {-1});
  return results(call, {ops::to_dtype(layer_normed(call, sum), dtype), ops::to_dtype(mean, DType::F32),
                        inverse_root(variance, call.real("epsilon")), ops::to_dtype(sum, dtype)});
}

SourceValue skip_simplified_layer_norm(Call& call) {
  const DType dtype = input(call).dtype();
  const double epsilon = call.real("epsilon");
  const Value sum = skip_sum(call);
  const Value y = ops::rms_norm(sum, widened(call.tensor("gamma")), {sum.rank() - 1, epsilon});
  const Value inverse = inverse_root(mean_square(sum, -1), epsilon);
  return results(call, {ops::to_dtype(y, dtype), ops::zeros_like(inverse), inverse, ops::to_dtype(sum, dtype)});
}

/// The second output counts the tokens that the mask shows, as Attention takes them.
SourceValue embed_layer_norm(Call& call) {
  // It tells the optimizer what reads that count.
  call.waive("mask_index_type");
  const Value ids = call.tensor_as("input_ids", DType::I64);
  require_rank(call, ids, 2, 2);
  const Value positions = call.tensor_as("position_ids", DType::I64);
  Value sum = weights_in(call, "word_embedding", ids) +
              weights_in(call, "position_embedding", positions ? positions : ops::indices(call.graph(), ids.size(1)));
  if (call.has("segment_ids"))
    sum = plus(sum, weights_in(call, "segment_embedding", call.tensor_as("segment_ids", DType::I64)));

  const Value mask = call.optional_tensor("mask");
  const Value shown = mask ? ops::sum(ops::to_dtype(ops::equal(mask, 1), DType::I32), {.axes = {1}})
                           : ops::filled(call.graph(), {ids.size(0)}, 0, DType::I32);
  const DType stored = call.tensor("word_embedding").dtype();
  const DType dtype = is_floating(stored) ? stored : sum.dtype();
  return results(call, {ops::to_dtype(layer_normed(call, sum), dtype), shown, ops::to_dtype(sum, dtype)});
}

void add_normalization(MappingTable& table) {
  constexpr float kEpsilon = 1e-12F;
  // ONNX Runtime keeps this one in the standard's domain.
  table.add("onnx::SimplifiedLayerNormalization",
            with_signature({{"X", "scale"}, {{"axis", -1}, {"epsilon", 1e-5F}}}, simplified_layer_norm));
  table.add("com.microsoft::SkipLayerNormalization",
            with_signature({{"input", "skip", "gamma", "beta?", "bias?"}, {{"epsilon", kEpsilon}}}, skip_layer_norm));
  table.add("com.microsoft::SkipSimplifiedLayerNormalization",
            with_signature({{"input", "skip", "gamma", "bias?"}, {{"epsilon", kEpsilon}}}, skip_simplified_layer_norm));
  table.add("com.microsoft::EmbedLayerNormalization",
            with_signature({{"input_ids", "segment_ids?", "word_embedding", "position_embedding", "segment_embedding?",
                             "gamma", "beta", "mask?", "position_ids?"},
                            {{"epsilon", kEpsilon}}},
                           embed_layer_norm));
  table.add("com.microsoft::QEmbedLayerNormalization",
            with_signature(
                {{"input_ids", "segment_ids?", "word_embedding", "position_embedding", "segment_embedding?", "gamma",
                  "beta", "mask?", "word_embedding_scale", "position_embedding_scale", "segment_embedding_scale?",
                  "gamma_scale", "beta_scale", "word_embedding_zero_point", "position_embedding_zero_point",
                  "segment_embedding_zero_point?", "gamma_zero_point", "beta_zero_point"},
                 {{"epsilon", kEpsilon}}},
                embed_layer_norm));
}

const MappingGroup kNormalization(add_normalization);

}  // namespace
}  // namespace lockstep::onnx

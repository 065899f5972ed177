// torch.ao's modules that take and give floats. The reader spells the recurrent ones in terms of the linear one.
#include "mappings/aten/layers.h"
#include "mappings/quantized/tensor.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::quantized {
namespace {

/// One code on the other side of a step would show in the result, so this takes FBGEMM's steps in its precisions.
ops::Quantized quantized_in_range(Value x, bool reduce_range) {
  constexpr double kSmallestScale = 6.1e-5F;
  const auto wide = [](Value value) { return ops::to_dtype(value, DType::F64); };
  const int64_t highest = reduce_range ? 127 : 255;
  const Value low = wide(ops::minimum(ops::min(x, {.axes = axis_range(0, x.rank())}), 0));
  const Value high = wide(ops::maximum(ops::max(x, {.axes = axis_range(0, x.rank())}), 0));
  const Value step = ops::where(ops::equal(high, low), 0.1, (high - low) / highest);
  const Value zero_point = ops::quantize(-low, step, Value());
  const Value scale = ops::to_dtype(ops::maximum(step, kSmallestScale), DType::F32);
  const Value level = ops::to_dtype(wide(x) * wide(ops::reciprocal(scale)) + wide(zero_point), DType::F32);
  return {ops::quantize(level, ops::scalar_like(level, 1), Value()), scale, zero_point};
}

Value integer_linear(Value x, const SourceValue& weight, bool reduce_range) {
  const ops::Quantized a = quantized_in_range(x.rank() == 1 ? ops::unsqueezed(x, 0) : x, reduce_range);
  const ops::Quantized b = operands_of(weight).first;
  const Value sums = ops::integer_matmul(a.codes, b.codes, a.zero_point, b.zero_point, {.transpose_b = true});
  const Value y = ops::to_dtype(sums, DType::F32) * (a.scale * b.scale);
  return x.rank() == 1 ? ops::squeezed(y, 0) : y;
}

Value linear(Call& call) {
  const Value x = call.tensor("X");
  const SourceValue& weight = part(call.argument("W_prepack"), "weight");
  const SourceValue& bias = part(call.argument("W_prepack"), "bias");
  const bool reduce_range = call.optional_flag("reduce_range").value_or(false);
  Value y = is_quantized(weight) ? integer_linear(x, weight, reduce_range)
                                 : aten::linear_layer(x, ops::to_dtype(weight.value(), x.dtype()), {});
  if (!bias.is_none()) y = y + bias.value();
  return call.op().starts_with("quantized::linear_relu") ? ops::relu(y) : y;
}

Value table_of(Call& call) {
  if (call.flag("pruned_weights")) throw Error::unsupported("pruned tables are not supported");
  return dequantized(part(call.argument("weight"), "weight"));
}

SourceValue embedding(Call& call) {
  return call.invoke("aten::embedding", {{"weight", table_of(call)},
                                         {"indices", call.argument("indices")},
                                         {"padding_idx", -1},
                                         {"scale_grad_by_freq", false},
                                         {"sparse", false}});
}

/// It sums, whatever `mode` says.
SourceValue embedding_bag(Call& call) {
  call.waive({"mode", "scale_grad_by_freq"});
  const Value indices = call.tensor_as("indices", DType::I64);
  const Value offsets = indices.rank() == 2 ? ops::indices(call.graph(), indices.size(0)) * indices.size(1)
                                            : call.tensor_as("offsets", DType::I64);
  const Value weights = call.optional_tensor("per_sample_weights");
  return call
      .invoke("aten::embedding_bag", {{"weight", table_of(call)},
                                      {"indices", ops::flattened(indices)},
                                      {"offsets", offsets},
                                      {"scale_grad_by_freq", false},
                                      {"mode", 0},
                                      {"sparse", false},
                                      {"per_sample_weights", weights ? ops::flattened(weights) : weights},
                                      {"include_last_offset", call.argument("include_last_offset")}})
      .items()
      .front();
}

void add_dynamic(MappingTable& table) {
  for (const Trait trait : {Trait::Step, Trait::Sum})
    table.declare(trait, {"quantized::linear_dynamic", "quantized::linear_relu_dynamic"});

  table.add({"quantized::linear_dynamic", "quantized::linear_relu_dynamic", "quantized::linear_dynamic_fp16",
             "quantized::linear_relu_dynamic_fp16"},
            linear);
  table.add("quantized::embedding_byte", embedding);
  table.add("quantized::embedding_bag_byte", embedding_bag);
}

const MappingGroup kDynamic(add_dynamic);

}  // namespace
}  // namespace lockstep::quantized

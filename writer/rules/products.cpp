#include "writer/rules/layers.h"

#include "core/graph/rewriter.h"
#include "ops/attention/compose.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "ops/quantization/ops.h"
#include "ops/reduction/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

bool fits_gemm(const Node& product) {
  const Value a = product.input(0);
  // Runtimes have their kernels for weights in blocks behind MatMul alone.
  const Node* codes = producer_of(product.input(1), "dequantize");
  if (codes != nullptr && DequantizeAttributes::of(*codes).block > 0) return false;
  return is_floating(a.dtype()) && a.rank() == 2 && product.input(1).rank() == 2 && !a.size(0).is(0) &&
         !a.size(1).is(0);
}

Value gemm(const Call& call, const Node& product, Value bias) {
  const auto [transpose_a, transpose_b] = MatmulAttributes::of(product);
  return call.emit("Gemm", {product.input(0), product.input(1), bias},
                   {{"transA", int64_t{transpose_a}}, {"transB", int64_t{transpose_b}}});
}

/// Folding would copy a weight. The Transpose of a constant is instead carried out as the file is written.
Value transposed_factor(const Call& call, Value x) {
  if (const Value weight = as_transposed_codes(call, x)) return weight;
  if (x.rank() != 2 || !call.constant(x)) return transposed(x);
  return call.emit_as({x.dtype(), {x.size(1), x.size(0)}}, "Transpose", {x}, {{"perm", Dims{1, 0}}});
}

Value write_matmul(const Call& call) {
  replace_recurrent_layer(call);
  const Value a = call.input(0);
  const Value b = call.input(1);
  const auto [transpose_a, transpose_b] = MatmulAttributes::of(call.node());
  if (product(a.shape()).is(0)) return zeros_like(call.output());
  if ((transpose_a || transpose_b) && fits_gemm(call.node())) return gemm(call, call.node(), {});
  // ONNX Runtime 1.24 fuses a Transpose and a MatMul into an operator that it has no float64 kernel for. It sees
  // through all that changes nothing, so it takes a negation to keep them apart.
  const auto is_negated = [&](Value x) { return x.dtype() == DType::F64 && !call.constant(x); };
  const auto factor = [&](Value x, bool transpose) {
    const Value y = transpose ? transposed_factor(call, x) : x;
    return is_negated(x) ? -y : y;
  };
  const Value y = call.emit("MatMul", {factor(a, transpose_a), factor(b, transpose_b)});
  return is_negated(a) == is_negated(b) ? y : -y;
}

/// What is added to the scores; no value where nothing is.
Value score_bias(const Call& call, bool causal) {
  const Value query = call.input(0);
  const Value zero = scalar_like(query, 0);
  Value bias = call.input(3);
  if (bias && bias.dtype() == DType::Bool) bias = where(bias, zero, -kInfinity);
  if (!causal) return bias;
  return where(causal_mask(call.graph(), query.size(2), call.input(1).size(2)), bias ? bias : zero, -kInfinity);
}

Value fused_attention(const Call& call, const AttentionAttributes& attributes) {
  const Value query = call.input(0);
  const Value key = call.input(1);
  Value bias = call.input(3) ? score_bias(call, attributes.causal) : Value();
  if (bias) bias = broadcast_to(bias, {bias.size(0), bias.size(1), query.size(2), key.size(2)});
  return call.emit(
      "Attention", {query, key, call.input(2), bias},
      {{"scale", attention_scale(query, attributes).real()}, {"is_causal", int64_t{attributes.causal && !bias}}});
}

Value spelled_attention(const Call& call, const AttentionAttributes& attributes) {
  const Value query = call.input(0);
  const Expr scale = attention_scale(query, attributes);
  const Value keys = transposed(repeated_for_heads(call.input(1), query.size(1)));
  // In half precision the product may overflow before it is scaled.
  Value scores = is_half(query.dtype()) ? matmul(query * scale, keys) : matmul(query, keys) * scale;
  if (const Value bias = score_bias(call, attributes.causal)) scores = scores + bias;
  return matmul(softmax(scores), repeated_for_heads(call.input(2), query.size(1)));
}

Value write_attention(const Call& call) {
  const auto attributes = AttentionAttributes::of(call.node());
  const Expr scale = attention_scale(call.input(), attributes);
  const bool is_empty = product(call.input(1).shape()).is(0);
  const bool has_operator =
      call.opset() >= 23 && call.input().dtype() != DType::F64 && !is_empty && scale.is_constant() && scale.real() > 0;
  const Value y = has_operator ? fused_attention(call, attributes) : spelled_attention(call, attributes);
  if (!call.input(3)) return y;
  // The mask tells which queries see nothing, and all layers that share it share this work.
  const Value hidden = equal(score_bias(call, attributes.causal), -kInfinity);
  const Value is_blind = greater(min(to_dtype(hidden, DType::I32), {.axes = {3}, .keep_dims = true}), 0);
  return where(is_blind, 0, y);
}

void add_products(RuleTable& table) {
  table.add("matmul", write_matmul);
  table.add("attention", write_attention);
}

const RuleGroup kProducts(add_products);

}  // namespace

Value as_linear_layer(const Call& add) {
  const Node* product = producer_of(add.input(0), "matmul");
  const Value bias = add.input(1);
  if (product == nullptr || add.uses() == nullptr || add.uses()->only_reader(add.input(0)) == nullptr) return {};
  const bool is_bias = bias.rank() == 1 && identical(add.input(0).shape(), add.output().shape());
  return is_bias && fits_gemm(*product) ? gemm(add, *product, bias) : Value();
}

}  // namespace lockstep::writer

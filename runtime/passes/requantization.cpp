// Integer products and sums of codes take over what follows them, up to the next `quantize`. Every step keeps its own
// rounding, so no code depends on this pass, nor on which values a run shows.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"
#include "runtime/passes/codes.h"

namespace lockstep::passes {
namespace {

constexpr Op cast{ops::cast_op}, clamp{ops::clamp_op}, dequantized_linear{ops::dequantized_linear_op},
    fused_integer_conv{ops::fused_integer_conv_op}, fused_integer_matmul{ops::fused_integer_matmul_op},
    hardtanh{ops::hardtanh_op}, integer_conv{ops::integer_conv_op}, integer_matmul{ops::integer_matmul_op},
    maximum{ops::maximum_op}, minimum{ops::minimum_op}, relu{ops::relu_op};

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Counted from the end.
int64_t channel_axis(const Node& product) {
  const bool comes_second =
      (product.is("integer_conv") && !ops::IntegerConvAttributes::of(product).channels_last) ||
      (product.is("fused_integer_conv") && !ops::FusedIntegerConvAttributes::of(product).channels_last);
  return comes_second ? 1 - product.output().rank() : -1;
}

/// An operand that broadcasts over a product's result as one number for each channel; no value where it is none such.
Value per_channel(Value operand, const Node& product) {
  const int64_t axis = channel_axis(product);
  const Expr& channels = product.output().size(axis);
  const bool fits =
      operand.rank() >= -axis && identical(operand.size(axis), channels) && channels.is(count_of(operand));
  if (!fits && count_of(operand) != 1) return {};
  return ops::broadcast_to(ops::reshaped(operand, {count_of(operand)}), {channels});
}

Value scaled_product(const Node& product, Value offset, Value factor) {
  const Value offsets = offset ? per_channel(offset, product) : Value();
  const Value scales = per_channel(factor, product);
  if (!scales || scales.dtype() != DType::F32 || (offset && !offsets)) return {};
  const Graph::OriginScope origin(product.graph(), product.origin());
  const Values& in = product.inputs();
  if (product.is("integer_matmul")) {
    return ops::fused_integer_matmul(in[0], in[1], in[2], in[3], scales, offsets, Value(),
                                     {.transpose_b = ops::IntegerMatmulAttributes::of(product).transpose_b});
  }
  return ops::fused_integer_conv(
      in[0], in[1], in[2], in[3], scales, offsets, Value(),
      ops::same_windows<ops::FusedIntegerConvAttributes>(ops::IntegerConvAttributes::of(product)));
}

Value rebuilt(const Node& product, const Values& inputs, const Attributes& attributes) {
  const Graph::OriginScope origin(product.graph(), product.origin());
  return product.graph().add(product.op(), inputs, attributes).output();
}

/// The bias is the last operand of all three products.
Value with_bias(const Node& product, Value seen, Value term) {
  const bool keeps_channels =
      identical(seen.shape(), product.output().shape()) ||
      (channel_axis(product) == -1 && seen.rank() > 0 && identical(seen.size(-1), product.output().size(-1)));
  Values inputs = product.inputs();
  if (inputs.back() || !keeps_channels) return {};
  inputs.back() = per_channel(term, product);
  return inputs.back() ? ops::reshaped(rebuilt(product, inputs, product.attributes()), seen.shape()) : Value();
}

/// What a `quantize` with constant parameters does to values that are first held between `low` and `high`.
std::optional<ops::Requantization> requantization_of(const Node& node, double low, double high) {
  const auto attributes = ops::QuantizeAttributes::of(node);
  const std::optional<double> step = number_in(node.input(1));
  const std::optional<int64_t> zero = known_zero(node.input(2));
  if (!step || !(*step > 0) || !zero || !ops::is_byte(attributes.dtype) || attributes.packed || !(low <= high))
    return std::nullopt;
  const IntegerLimits limits = ops::code_limits(attributes);
  const auto code_of = [&](double value) {
    const auto x = static_cast<float>(value);
    const auto scale = static_cast<float>(*step);
    const double level =
        std::nearbyint(attributes.reciprocal ? x * (1 / scale) : x / scale) + static_cast<double>(*zero);
    return static_cast<int64_t>(std::fmin(std::fmax(level, limits.lowest), limits.largest));
  };
  return ops::Requantization{attributes.dtype, *step, *zero, code_of(low), code_of(high), attributes.reciprocal};
}

Value requantized_product(const Node& product, const ops::Requantization& result) {
  return rebuilt(product, product.inputs(),
                 product.is("fused_integer_conv")
                     ? result.stored_in(ops::FusedIntegerConvAttributes::of(product)).encode()
                     : result.stored_in(ops::FusedIntegerMatmulAttributes::of(product)).encode());
}

Value quantized_add(Value a, Value b, const ops::QuantizedAddAttributes& attributes,
                    const ops::Requantization& result) {
  if (a.dtype() != b.dtype() || !identical(a.shape(), b.shape())) return {};
  return ops::quantized_add(a, b, result.stored_in(attributes));
}

Value sum_of_codes(const Node& a, const Node& b, const ops::Requantization& result) {
  ops::QuantizedAddAttributes attributes;
  for (const Node* term : {&a, &b}) {
    const std::optional<double> scale = number_in(term->input(1));
    const std::optional<int64_t> zero = known_zero(term->input(2));
    if (!scale || !zero || !std::isfinite(static_cast<float>(*scale * 512))) return {};
    attributes.scales.push_back(*scale);
    attributes.zeros.push_back(*zero);
  }
  return quantized_add(a.input(), b.input(), attributes, result);
}

Pattern of_dtype(const Pattern& pattern, DType dtype) {
  return pattern.such_that([dtype](Value value) { return value.dtype() == dtype; });
}

/// ONNX Runtime's `QLinearAdd`: two multiply-adds, each spelled in float64.
Rewrite shifted_sum() {
  const auto codes = [] { return any().such_that([](Value value) { return ops::is_byte(value.dtype()); }); };
  const auto number = [] {
    return of_dtype(any_number(), DType::F64).such_that([](Value value) {
      return static_cast<float>(*number_in(value)) == number_in(value);
    });
  };
  const auto rounded = [](const Pattern& sum) { return unshared(of_dtype(cast(sum), DType::F32)); };
  const Pattern a = codes();
  const Pattern b = codes();
  const Pattern a_scale = number();
  const Pattern b_scale = number();
  const Pattern shift = number();
  return {quantize(rounded(cast(a) * a_scale + cast(rounded(cast(b) * b_scale + shift)))).such_that(is_per_tensor),
          [=](const Match& m) {
            const auto result = requantization_of(m.root_node(), -kInfinity, kInfinity);
            const ops::QuantizedAddAttributes attributes = {.scales = {*number_in(m[a_scale]), *number_in(m[b_scale])},
                                                            .zeros = {0, 0},
                                                            .shift = number_in(m[shift])};
            return result ? quantized_add(m[a], m[b], attributes, *result) : Value();
          }};
}

/// The rewrite of `quantize(values)` where a ReLU or a clamp may stand between the two.
Rewrite quantizing(const Pattern& values, const std::function<Value(const Match&, const ops::Requantization&)>& build) {
  const Pattern low = any_number();
  const Pattern high = any_number();
  const Pattern rectified = relu(values);
  const Pattern limited = either(
      {rectified, clamp(values, low, high), hardtanh(values, low, high), maximum(values, low), minimum(values, high)});
  return {quantize(either({unshared(limited), values})).such_that(is_per_tensor), [=](const Match& m) {
            const auto result =
                requantization_of(m.root_node(), m[rectified] ? 0 : number_in(m[low]).value_or(-kInfinity),
                                  number_in(m[high]).value_or(kInfinity));
            return result ? build(m, *result) : Value();
          }};
}

/// Up to 256 products of centred bytes sum to less than 2^24, which float32 holds exactly.
Value in_float_slabs(const Node& product) {
  constexpr int64_t kSlab = 256;
  const bool transposed = ops::IntegerMatmulAttributes::of(product).transpose_b;
  const Value one = ops::scalar(product.graph(), 1, DType::F32);
  const auto centred = [&](ops::IntegerOperand codes, Value zero) {
    const Value scale = zero ? ops::broadcast_to(one, zero.shape()) : one;
    const Value values = ops::dequantize(product.input(codes), scale, zero, {.axis = transposed ? -2 : -1});
    return ops::expand_quantized(*values.producer(), values.producer()->inputs());
  };
  const Value a = centred(ops::kCodes, product.input(ops::kCodesZero));
  const Value b = centred(ops::kWeightCodes, product.input(ops::kWeightZero));
  Value total;
  for (int64_t start = 0; start < a.size(-1).integer(); start += kSlab) {
    const Expr length = min_of(kSlab, a.size(-1) - start);
    const Value slab = ops::matmul(ops::narrowed(a, -1, start, length),
                                   ops::narrowed(b, transposed ? -1 : -2, start, length), {.transpose_b = transposed});
    total = total ? total + ops::to_dtype(slab, DType::I32) : ops::to_dtype(slab, DType::I32);
  }
  return total;
}

Rewrites requantization(const Device& device) {
  const Pattern sums = unshared(either({integer_matmul(), integer_conv()}));
  const Pattern offset = any();
  const Pattern term = any();
  const Pattern product = unshared(of_dtype(either({fused_integer_matmul(), fused_integer_conv()}), DType::F32));
  const Pattern any_product = either({product, unshared(dequantized_linear())});
  const Pattern y = maybe_reshaped(any_product);
  const Pattern a = dequantized_activation();
  const Pattern b = dequantized_activation();
  Rewrites rewrites = {
      {unshared(cast(either({unshared(sums + offset), sums}))) * term,
       [=](const Match& m) { return scaled_product(m.node(sums), m[offset], m[term]); }},
      {y + term, [=](const Match& m) { return with_bias(m.node(any_product), m[y], m[term]); }},
      quantizing(maybe_reshaped(product),
                 [=](const Match& m, const ops::Requantization& result) {
                   return ops::reshaped(requantized_product(m.node(product), result), m.root().shape());
                 }),
      quantizing(unshared(a + b),
                 [=](const Match& m, const ops::Requantization& result) {
                   return sum_of_codes(m.node(a), m.node(b), result);
                 }),
      shifted_sum(),
  };

  // What the device has no kernel for runs there as ordinary ops, and not on the host.
  const auto lacks = [&device](Value value) {
    const Node& node = *value.producer();
    return !device.dtypes(node.op()).contains(kernel_dtype(node));
  };
  rewrites.push_back({either({quantize(), dequantize()}).such_that(lacks),
                      [](const Match& m) { return ops::expand_quantized(m.root_node(), m.root_node().inputs()); }});
  rewrites.push_back({integer_matmul().such_that(lacks), [](const Match& m) { return in_float_slabs(m.root_node()); }});
  return rewrites;
}

const Registration kRequantization(rewriting_pass(
    "requantization", "Fuses scale, bias, ReLU and the next quantization into integer products and sums of codes.",
    requantization));

}  // namespace
}  // namespace lockstep::passes

#include "ops/quantization/compose.h"

#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/convolution/spatial.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::ops {
namespace {

DType at_least_f32(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }

Value centred(Value codes, Value zero_point, DType dtype) {
  return zero_point ? to_dtype(codes, dtype) - to_dtype(zero_point, dtype) : to_dtype(codes, dtype);
}

Value expand_quantize(const QuantizeAttributes& attributes, const Values& inputs) {
  const Value x = to_dtype(inputs[0], at_least_f32(inputs[0].dtype()));
  const auto spread = [&](Value parameter) { return spread_over(parameter, x, attributes.axis, attributes.block); };
  const Value scale = spread(to_dtype(inputs[1], x.dtype()));
  Value level = round(attributes.reciprocal ? x * reciprocal(scale) : x / scale);
  if (size_of(attributes.dtype) > 2) level = to_dtype(level, DType::F64);
  if (inputs[2]) level = level + spread(to_dtype(inputs[2], level.dtype()));
  const auto [low, high] = code_limits(attributes);
  const Value codes = to_dtype(where(greater(level, low), minimum(level, high), low), attributes.dtype);
  return attributes.packed ? pack_codes(codes) : codes;
}

Value expand_dequantize(const DequantizeAttributes& attributes, const Values& inputs) {
  const Value codes = attributes.packed ? unpack_codes(inputs[0]) : inputs[0];
  const auto spread = [&](Value parameter) { return spread_over(parameter, codes, attributes.axis, attributes.block); };
  const DType wide = at_least_f32(inputs[1].dtype());
  return to_dtype(centred(codes, spread(inputs[2]), wide) * spread(to_dtype(inputs[1], wide)), inputs[1].dtype());
}

Value integer_sums(const Values& inputs, const MatmulAttributes& attributes) {
  const Value b = inputs[kWeightCodes];
  const Value b_zero = spread_over(inputs[kWeightZero], b, attributes.transpose_b ? -2 : -1, 0);
  return matmul(centred(inputs[kCodes], inputs[kCodesZero], DType::I32), centred(b, b_zero, DType::I32), attributes);
}

Value integer_sums(const Values& inputs, const ConvAttributes& attributes) {
  const Value weight = inputs[kWeightCodes];
  return conv(centred(inputs[kCodes], inputs[kCodesZero], DType::I32),
              centred(weight, spread_over(inputs[kWeightZero], weight, 0, 0), DType::I32), Value(), attributes);
}

Value requantized(Value y, const Requantization& result) {
  if (result.dtype == DType::F32) return y;
  return quantize(y, scalar_like(y, result.step), scalar(y.graph(), result.zero, result.dtype),
                  {.dtype = result.dtype, .low = result.low, .high = result.high, .reciprocal = result.reciprocal});
}

Value finished(const Node& node, Value sums, int64_t axis, const Values& inputs) {
  if (inputs[kSumOffset]) sums = sums + spread_over(inputs[kSumOffset], sums, axis, 0);
  Value y = to_dtype(sums, DType::F32) * spread_over(inputs[kSumScale], sums, axis, 0);
  if (inputs[kSumBias]) y = y + spread_over(inputs[kSumBias], sums, axis, 0);
  return requantized(y, Requantization::of(node));
}

Value expand_fused_matmul(const Node& node, const Values& in) {
  const Value sums = integer_matmul(in[kCodes], in[kWeightCodes], in[kCodesZero], in[kWeightZero],
                                    {.transpose_b = FusedIntegerMatmulAttributes::of(node).transpose_b});
  return finished(node, sums, -1, in);
}

Value expand_fused_conv(const Node& node, const Values& in) {
  const auto windows = same_windows<IntegerConvAttributes>(FusedIntegerConvAttributes::of(node));
  const Value sums = integer_conv(in[kCodes], in[kWeightCodes], in[kCodesZero], in[kWeightZero], windows);
  return finished(node, sums, windows.channels_last ? -1 : 1, in);
}

Value expand_add(const Node& node, const Values& inputs) {
  const auto attributes = QuantizedAddAttributes::of(node);
  const auto term = [&](size_t i, DType dtype) {
    return (to_dtype(inputs[i], dtype) - attributes.zeros[i]) * static_cast<float>(attributes.scales[i]);
  };
  if (!attributes.shift) return requantized(term(0, DType::F32) + term(1, DType::F32), Requantization::of(node));
  const Value inner = to_dtype(term(1, DType::F64) + static_cast<float>(*attributes.shift), DType::F32);
  return requantized(to_dtype(term(0, DType::F64) + to_dtype(inner, DType::F64), DType::F32), Requantization::of(node));
}

Value expand_linear(const DequantizedLinearAttributes& attributes, const Values& inputs) {
  const Value weight =
      dequantize(inputs[1], inputs[2], inputs[3], {.axis = 1, .block = attributes.block, .packed = attributes.packed});
  const Value y = matmul(inputs[0], weight, {.transpose_b = true});
  return inputs[4] ? y + inputs[4] : y;
}

}  // namespace

Requantization Requantization::of(const Node& node) {
  const auto from = [](const auto& own) -> Requantization {
    return {own.dtype, own.step, own.zero, own.low, own.high, own.reciprocal};
  };
  if (node.is("fused_integer_matmul")) return from(FusedIntegerMatmulAttributes::of(node));
  if (node.is("fused_integer_conv")) return from(FusedIntegerConvAttributes::of(node));
  return from(QuantizedAddAttributes::of(node));
}

IntegerLimits code_limits(const QuantizeAttributes& attributes) {
  IntegerLimits limits = integer_limits(attributes.dtype);
  if (attributes.packed) limits = {limits.lowest >> 4, limits.largest >> 4};
  return {attributes.low.value_or(limits.lowest), attributes.high.value_or(limits.largest)};
}

Quantized quantize_dynamically(Value x) {
  const Value low = minimum(min(x, {.axes = axis_range(0, x.rank())}), 0);
  const Value high = maximum(max(x, {.axes = axis_range(0, x.rank())}), 0);
  const Value scale = where(equal(high, low), 1, (high - low) / integer_limits(DType::U8).largest);
  const Value zero_point = quantize(-low, scale, Value());
  return {quantize(x, scale, zero_point), scale, zero_point};
}

Value pack_codes(Value codes) {
  const Value bits = to_dtype(codes, DType::U8);
  const auto every_other = [&](int64_t first) { return narrowed(bits, -1, first, floor_div(codes.size(-1), 2), 2); };
  return to_dtype(bitwise_and(every_other(0), 15) + every_other(1) * 16, codes.dtype());
}

Value unpack_codes(Value bytes) {
  const Value bits = to_dtype(bytes, DType::U8);
  const Value codes = flattened(stacked({bitwise_and(bits, 15), shift_right(bits, 4)}, -1), -2);
  return bytes.dtype() == DType::U8 ? codes : to_dtype(bitwise_xor(codes, 8), DType::I8) - 8;
}

Value spread_over(Value parameter, Value x, int64_t axis, int64_t block) {
  if (!parameter || parameter.rank() == 0) return parameter;
  if (block == 0) return reshaped(parameter, channel_shape(x, axis));
  return take(parameter, indices(x.graph(), x.size(axis)) / block, {.axis = axis});
}

Value expand_quantized(const Node& node, const Values& inputs) {
  if (node.is("quantize")) return expand_quantize(QuantizeAttributes::of(node), inputs);
  if (node.is("dequantize")) return expand_dequantize(DequantizeAttributes::of(node), inputs);
  if (node.is("integer_matmul"))
    return integer_sums(inputs, MatmulAttributes{.transpose_b = IntegerMatmulAttributes::of(node).transpose_b});
  if (node.is("integer_conv"))
    return integer_sums(inputs, same_windows<ConvAttributes>(IntegerConvAttributes::of(node)));
  if (node.is("fused_integer_matmul")) return expand_fused_matmul(node, inputs);
  if (node.is("fused_integer_conv")) return expand_fused_conv(node, inputs);
  if (node.is("quantized_add")) return expand_add(node, inputs);
  return expand_linear(DequantizedLinearAttributes::of(node), inputs);
}

}  // namespace lockstep::ops

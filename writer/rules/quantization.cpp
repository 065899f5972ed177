#include "ops/quantization/compose.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

/// It brought blocks and codes of 16 bits.
constexpr int64_t kBlockOpset = 21;

Value spelled_out(const Call& call) { return expand_quantized(call.node(), call.node().inputs()); }

bool has_operator(const Call& call, DType codes, int64_t block) {
  const bool is_basic = is_byte(codes) && block == 0;
  return call.input(1).dtype() != DType::F64 && (is_basic || (call.opset() >= kBlockOpset && size_of(codes) <= 2));
}

/// Runtimes recognise a pair only by zero points that are given.
Value zero_point_or_zeros(const Call& call, DType codes) {
  return call.input(2) ? call.input(2) : filled(call.graph(), call.input(1).shape(), 0, codes);
}

OnnxAttributes grid(const Call& call, int64_t axis, int64_t block) {
  if (call.input(1).rank() == 0) return {};
  return block == 0 ? OnnxAttributes{{"axis", axis}} : OnnxAttributes{{"axis", axis}, {"block_size", block}};
}

/// ONNX always divides, so with `reciprocal` a value that lies on a step may fall the other way.
Value write_quantize(const Call& call) {
  const auto attributes = QuantizeAttributes::of(call.node());
  const auto [low, high] = code_limits(attributes);
  const auto [lowest, highest] = integer_limits(attributes.dtype);
  const bool is_narrowed = low != lowest || high != highest;
  if (!has_operator(call, attributes.dtype, attributes.block) || attributes.packed ||
      (is_narrowed && call.input(1).rank() > 0)) {
    return spelled_out(call);
  }
  Value x = to_dtype(call.input(), DType::F32);
  const Value scale = to_dtype(call.input(1), DType::F32);
  const Value zero_point = zero_point_or_zeros(call, attributes.dtype);
  // Clamping the codes instead would part the pair.
  const auto value_of = [&](int64_t code) { return (code - to_dtype(zero_point, DType::F32)) * scale; };
  if (is_narrowed) x = clamp(x, minimum(value_of(low), value_of(high)), maximum(value_of(low), value_of(high)));
  return call.emit("QuantizeLinear", {x, scale, zero_point}, grid(call, attributes.axis, attributes.block));
}

Value write_dequantize(const Call& call) {
  const auto [axis, block, packed] = DequantizeAttributes::of(call.node());
  const DType dtype = call.input().dtype();
  const bool has_fractions = call.input(2) && call.input(2).dtype() != dtype;
  if (!has_operator(call, dtype, block) || has_fractions) return spelled_out(call);
  const Values operands = {packed ? unpack_codes(call.input()) : call.input(), to_dtype(call.input(1), DType::F32),
                           zero_point_or_zeros(call, dtype)};
  const Value y =
      call.emit_as({DType::F32, call.output().shape()}, "DequantizeLinear", operands, grid(call, axis, block));
  return to_dtype(y, call.output().dtype());
}

/// The operands of an integer product, all in u8: ONNX Runtime's products of u8 and i8 saturate on AVX2.
Values unsigned_operands(const Call& call) {
  Values operands;
  for (const IntegerOperand operand : {kCodes, kWeightCodes, kCodesZero, kWeightZero}) {
    const DType dtype = call.input(operand % 2).dtype();
    const Value x = call.input(operand) ? call.input(operand) : scalar(call.graph(), 0, dtype);
    operands.push_back(dtype == DType::U8 ? x : to_dtype(x, DType::U8) + 128);
  }
  return operands;
}

Value write_integer_matmul(const Call& call) {
  Values operands = unsigned_operands(call);
  if (operands[kWeightCodes].rank() > 2 && operands[kWeightZero].rank() > 0) return spelled_out(call);
  if (IntegerMatmulAttributes::of(call.node()).transpose_b) operands[kWeightCodes] = transposed(operands[kWeightCodes]);
  return call.emit("MatMulInteger", operands);
}

Value write_integer_conv(const Call& call) {
  const auto windows = IntegerConvAttributes::of(call.node());
  const Values operands = unsigned_operands(call);
  const int64_t rank = call.input().rank() - 2;
  const auto in_full = [&](const Shape& list, int64_t fallback) {
    return std::ssize(list) == rank ? to_dims(list) : Dims(rank, list.empty() ? fallback : list[0].integer());
  };
  if (windows.channels_last || operands[kWeightZero].rank() > 0 || !is_constant(windows.pads_before) ||
      !is_constant(windows.pads_after)) {
    return spelled_out(call);
  }
  Dims pads = in_full(windows.pads_before, 0);
  for (const int64_t width : in_full(windows.pads_after, 0)) pads.push_back(width);
  if (std::ranges::min(pads) < 0) return spelled_out(call);
  return call.emit("ConvInteger", operands,
                   {{"strides", in_full(to_shape(windows.strides), 1)},
                    {"dilations", in_full(to_shape(windows.dilations), 1)},
                    {"pads", pads},
                    {"group", windows.groups}});
}

void add_quantization(RuleTable& table) {
  table.add("quantize", write_quantize);
  table.add("dequantize", write_dequantize);
  table.add("integer_matmul", write_integer_matmul);
  table.add("integer_conv", write_integer_conv);
}

const RuleGroup kQuantization(add_quantization);

}  // namespace
}  // namespace lockstep::writer

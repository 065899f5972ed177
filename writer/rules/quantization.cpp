#include <algorithm>

#include "ops/indexing/ops.h"
#include "ops/quantization/compose.h"
#include "writer/rules/common.h"
#include "writer/rules/layers.h"
#include "writer/translate.h"

namespace lockstep::writer {
namespace {

Value spelled_out(const Call& call) { return expand_quantized(call.node(), call.node().inputs()); }

bool has_operator(const Call& call, const Node& node, DType codes, int64_t block) {
  const bool is_basic = is_byte(codes) && block == 0;
  return node.input(1).dtype() != DType::F64 && (is_basic || (call.opset() >= kBlockOpset && size_of(codes) <= 2));
}

/// Runtimes recognise a pair only by zero points that are given.
Value zero_point_or_zeros(const Node& node, DType codes) {
  return node.input(2) ? node.input(2) : filled(node.graph(), node.input(1).shape(), 0, codes);
}

OnnxAttributes grid(const Node& node, int64_t axis, int64_t block) {
  if (node.input(1).rank() == 0) return {};
  return block == 0 ? OnnxAttributes{{"axis", axis}} : OnnxAttributes{{"axis", axis}, {"block_size", block}};
}

/// ONNX always divides, so with `reciprocal` a value that lies on a step may fall the other way.
Value write_quantize(const Call& call) {
  const auto attributes = QuantizeAttributes::of(call.node());
  const auto [low, high] = code_limits(attributes);
  const auto [lowest, highest] = integer_limits(attributes.dtype);
  const bool is_narrowed = low != lowest || high != highest;
  if (!has_operator(call, call.node(), attributes.dtype, attributes.block) || attributes.packed ||
      (is_narrowed && call.input(1).rank() > 0)) {
    return spelled_out(call);
  }
  Value x = to_dtype(call.input(), DType::F32);
  const Value scale = to_dtype(call.input(1), DType::F32);
  const Value zero_point = zero_point_or_zeros(call.node(), attributes.dtype);
  // Clamping the codes instead would part the pair.
  const auto value_of = [&](int64_t code) { return (code - to_dtype(zero_point, DType::F32)) * scale; };
  if (is_narrowed) x = clamp(x, minimum(value_of(low), value_of(high)), maximum(value_of(low), value_of(high)));
  return call.emit("QuantizeLinear", {x, scale, zero_point}, grid(call.node(), attributes.axis, attributes.block));
}

/// A DequantizeLinear for `node`, or for its transpose. No value where there is none.
Value dequantize_linear(const Call& call, const Node& node, bool transposes) {
  const auto [axis, block, packed] = DequantizeAttributes::of(node);
  const DType dtype = node.input().dtype();
  const bool has_fractions = node.input(2) && node.input(2).dtype() != dtype;
  if (!has_operator(call, node, dtype, block) || has_fractions) return {};
  Values operands = {packed ? unpack_codes(node.input()) : node.input(), to_dtype(node.input(1), DType::F32),
                     zero_point_or_zeros(node, dtype)};
  for (Value& operand : operands) operand = transposes && operand.rank() == 2 ? transposed(operand) : operand;

  const auto fits_four_bits = [&](int64_t code) { return is_unsigned(dtype) ? code < 16 : code >= -8 && code < 8; };
  const Tensor zeros = call.constant(node.input(2));
  if (packed && call.opset() >= kBlockOpset && call.constant(node.input()) &&
      (!node.input(2) || (zeros && std::ranges::all_of(zeros.integers(), fits_four_bits)))) {
    for (Value& codes : {std::ref(operands[0]), std::ref(operands[2])})
      codes = call.emit_as(codes.type(), "Cast", {codes}, {{"to", is_unsigned(dtype) ? kUint4 : kInt4}});
  }
  const Value y = call.emit_as({DType::F32, operands[0].shape()}, "DequantizeLinear", operands,
                               grid(node, transposes ? 1 - normalize_axis(axis, 2) : axis, block));
  return to_dtype(y, node.output().dtype());
}

Value write_dequantize(const Call& call) {
  const Value y = dequantize_linear(call, call.node(), false);
  return y ? y : spelled_out(call);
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

Value as_transposed_codes(const Call& call, Value matrix) {
  const Node* node = producer_of(matrix, "dequantize");
  const bool is_weight = node != nullptr && matrix.rank() == 2 && call.constant(node->input());
  return is_weight ? dequantize_linear(call, *node, true) : Value();
}

Value as_quantized_lookup(const Call& call) {
  const Node* node = producer_of(call.input(), "dequantize");
  if (node == nullptr || call.input().rank() != 2 || normalize_axis(TakeAttributes::of(call.node()).axis, 2) != 0)
    return {};
  const auto [axis, block, packed] = DequantizeAttributes::of(*node);
  const bool is_along_rows = normalize_axis(axis, 2) == 0;
  if (block > 0 && is_along_rows) return {};
  const auto rows_of = [&](Value x) {
    const bool has_rows = x && (x.rank() == 2 || (x.rank() == 1 && is_along_rows));
    return has_rows ? take(x, flattened(call.input(1))) : x;
  };
  const Values operands = {rows_of(node->input(0)), rows_of(node->input(1)), rows_of(node->input(2))};
  return reshaped(expand_quantized(*node, operands), call.output().shape());
}

}  // namespace lockstep::writer

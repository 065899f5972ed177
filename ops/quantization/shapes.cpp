#include "ops/composed.h"
#include "ops/quantization/compose.h"
#include "ops/quantization/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

void require_codes(const Node& node, DType dtype, bool bytes) {
  require(node, bytes ? is_byte(dtype) : is_integer(dtype) && size_of(dtype) <= 4, "takes codes of {}, but has {}",
          bytes ? "u8 or i8" : "up to 32 bits", dtype);
}

/// Checks the scale and the zero point against the shape of the values.
void require_parameters(const Node& node, Shape values, int64_t axis, int64_t block) {
  const Value scale = node.input(1);
  if (node.input(2)) require_shape(node, node.input(2), scale.shape());
  require(node, block >= 0, "has blocks of {}", block);
  if (scale.rank() == 0) return;
  Expr& along = values[normalize_axis(axis, std::ssize(values))];
  if (block == 0) return require_shape(node, scale, {along});
  along = ceil_div(along, block);
  require_shape(node, scale, values);
}

TensorType expanded_type(const Node& node) {
  return composed_type(node, [&](const Values& inputs) { return expand_quantized(node, inputs); });
}

TensorTypes integer_product(const Node& node, int64_t weight_axis) {
  const Value weight = node.input(kWeightCodes);
  require_codes(node, weight.dtype(), true);
  require(node, weight.rank() >= 2, "takes a second operand of rank 2 or more, but has {}", weight);
  if (const Value zero = node.input(kCodesZero)) {
    require_dtype(node, zero, node.input().dtype());
    require_rank(node, zero, 0);
  }
  if (const Value zero = node.input(kWeightZero)) {
    require_dtype(node, zero, weight.dtype());
    if (zero.rank() > 0) require_shape(node, zero, {weight.size(weight_axis)});
  }
  for (const IntegerOperand operand : {kSumScale, kSumOffset, kSumBias}) {
    if (!node.input(operand)) continue;
    require_dtype(node, node.input(operand), operand == kSumOffset ? DType::I32 : DType::F32);
    require_shape(node, node.input(operand), {weight.size(weight_axis)});
  }
  return {expanded_type(node)};
}

void require_requantization(const Node& node) {
  const Requantization result = Requantization::of(node);
  if (result.dtype != DType::F32 || node.is("quantized_add")) require_codes(node, result.dtype, true);
}

}  // namespace

TensorTypes quantize_shape(const Node& node, const QuantizeAttributes& attributes) {
  const Value x = node.input();
  require_same_dtype(node, {x, node.input(1)});
  require_codes(node, attributes.dtype, attributes.packed);
  if (node.input(2)) require_dtype(node, node.input(2), attributes.dtype);
  require_parameters(node, x.shape(), attributes.axis, attributes.block);
  const auto [low, high] = code_limits(attributes);
  const auto [lowest, highest] = code_limits({.dtype = attributes.dtype, .packed = attributes.packed});
  require(node, lowest <= low && low <= high && high <= highest,
          "has the limits {} and {}, but its codes lie in {} to {}", low, high, lowest, highest);
  Shape shape = x.shape();
  if (attributes.packed) {
    require(node, eq(mod(x.size(-1), 2), 0), "packs pairs along the last axis, but has {}", x);
    shape.back() = floor_div(shape.back(), 2);
  }
  return {{attributes.dtype, shape}};
}

TensorTypes dequantize_shape(const Node& node, const DequantizeAttributes& attributes) {
  const Value codes = node.input();
  const DType dtype = node.input(1).dtype();
  require_codes(node, codes.dtype(), attributes.packed);
  if (const Value zero = node.input(2); zero && zero.dtype() != dtype) require_dtype(node, zero, codes.dtype());
  Shape shape = codes.shape();
  if (attributes.packed) shape[normalize_axis(-1, codes.rank())] = codes.size(-1) * 2;
  require_parameters(node, shape, attributes.axis, attributes.block);
  return {{dtype, shape}};
}

TensorTypes integer_matmul_shape(const Node& node, const IntegerMatmulAttributes& attributes) {
  return integer_product(node, attributes.transpose_b ? -2 : -1);
}

TensorTypes integer_conv_shape(const Node& node, const IntegerConvAttributes& /*attributes*/) {
  return integer_product(node, 0);
}

TensorTypes fused_integer_matmul_shape(const Node& node, const FusedIntegerMatmulAttributes& attributes) {
  require_requantization(node);
  return integer_product(node, attributes.transpose_b ? -2 : -1);
}

TensorTypes fused_integer_conv_shape(const Node& node, const FusedIntegerConvAttributes& /*attributes*/) {
  require_requantization(node);
  return integer_product(node, 0);
}

TensorTypes quantized_add_shape(const Node& node, const QuantizedAddAttributes& attributes) {
  require_requantization(node);
  require_same_dtype(node, node.inputs());
  require_shape(node, node.input(1), node.input(0).shape());
  require(node, attributes.scales.size() == 2 && attributes.zeros.size() == 2, "takes two scales and two zero points");
  return {expanded_type(node)};
}

TensorTypes dequantized_linear_shape(const Node& node, const DequantizedLinearAttributes& attributes) {
  require_same_dtype(node, {node.input(0), node.input(2), node.input(3), node.input(4)});
  require_codes(node, node.input(1).dtype(), true);
  require_rank(node, node.input(1), 2);
  require_rank(node, node.input(2), 2);
  require(node, attributes.block > 0, "has blocks of {}", attributes.block);
  if (node.input(4)) require_shape(node, node.input(4), {node.input(1).size(0)});
  return {expanded_type(node)};
}

}  // namespace lockstep::ops

// Integer quantization. Products and convolutions are exact in integers; only the scaling around them rounds.

#include "mappings/onnx/quantization.h"

#include "mappings/onnx/arguments.h"
#include "mappings/onnx/element_types.h"
#include "mappings/onnx/products.h"
#include "mappings/onnx/windows.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::onnx {
namespace {

Value saturated_within(Value steps, Value zero_point, DType dtype, const IntegerLimits& limits) {
  Value y = ops::round(size_of(dtype) > 2 ? ops::to_dtype(steps, DType::F64) : widened(steps));
  if (zero_point) y = y + ops::to_dtype(zero_point, y.dtype());
  return ops::to_dtype(ops::clamp(y, limits.lowest, limits.largest), dtype);
}

/// The i32 product of f32 matrices whose elements are integers within ±255. Up to 256 such terms sum to less than
/// 2^24, which float32 holds exactly, so the tuned float kernels do the work a slab at a time.
Value exact_product(Value a, Value b) {
  constexpr int64_t kSlab = 256;
  constexpr int64_t kMostSlabs = 64;
  const Expr& depth = a.size(-1);
  if (!depth.is_constant() || !identical(depth, b.size(-2)) || depth.is(0) || depth.integer() > kSlab * kMostSlabs) {
    return ops::matmul(ops::to_dtype(a, DType::I32), ops::to_dtype(b, DType::I32));
  }
  Value total;
  for (int64_t start = 0; start < depth.integer(); start += kSlab) {
    const Expr length = min_of(kSlab, depth - start);
    const Value slab = ops::to_dtype(
        ops::matmul(ops::narrowed(a, -1, start, length), ops::narrowed(b, -2, start, length)), DType::I32);
    total = total ? total + slab : slab;
  }
  return total;
}

void require_bytes(Value a, Value b) {
  for (const Value x : {a, b}) {
    if (x.dtype() != DType::U8 && x.dtype() != DType::I8)
      throw Error::bad_input("it takes u8 or i8 tensors, but got {}", x);
  }
}

}  // namespace

Value per_axis(Value parameter, int64_t axis, int64_t rank) {
  if (!parameter) return parameter;
  if (product(parameter.shape()).is(1)) return as_scalar(parameter);
  return parameter.rank() == 1 ? along_axis(parameter, axis, rank) : parameter;
}

Value centred(Value x, Value zero_point, DType dtype) {
  x = ops::to_dtype(x, dtype);
  return zero_point ? x - ops::to_dtype(zero_point, dtype) : x;
}

Value saturated(Value steps, Value zero_point, DType dtype) {
  if (!is_integer(dtype)) throw Error::bad_input("a quantized tensor holds integers, but here it would be {}", dtype);
  return saturated_within(steps, zero_point, dtype, integer_limits(dtype));
}

Quantized quantized_dynamically(Value x) {
  const Value low = ops::minimum(ops::min(x, {.axes = axis_range(0, x.rank())}), 0);
  const Value high = ops::maximum(ops::max(x, {.axes = axis_range(0, x.rank())}), 0);
  const Value scale = ops::where(ops::equal(high, low), 1, (high - low) / integer_limits(DType::U8).largest);
  const Value zero_point = saturated(-low / scale, {}, DType::U8);
  return {saturated(x / scale, zero_point, DType::U8), scale, zero_point};
}

Value integer_product(Value a, Value a_zero, Value b, Value b_zero) {
  require_bytes(a, b);
  return exact_product(centred(a, per_axis(a_zero, 0, 2), DType::F32), centred(b, per_axis(b_zero, 1, 2), DType::F32));
}

namespace {

/// The input at `position` of QuantizeLinear or DequantizeLinear, ready to broadcast against `x`.
Value parameter_for(Call& call, size_t position, Value x) {
  const Value parameter = input(call, position);
  const int64_t axis = call.optional_integer("axis").value_or(1);
  const int64_t block = call.optional_integer("block_size").value_or(0);
  if (!parameter || block <= 0 || parameter.rank() == 0) return per_axis(parameter, axis, x.rank());
  return ops::take(parameter, ops::indices(call.graph(), x.size(axis)) / block, {.axis = axis});
}

Value quantize(Call& call) {
  // It concerns the 8-bit floats alone.
  call.waive("saturate");
  const Value x = input(call);
  const Value scale = parameter_for(call, 1, x);
  const Value zero_point = parameter_for(call, 2, x);
  const DType precision = dtype_or(call, "precision", is_floating(scale.dtype()) ? scale.dtype() : DType::F64);
  const Value steps = ops::to_dtype(x, precision) / ops::to_dtype(scale, precision);
  if (const auto packed = find_packed_integer(call.optional_integer("output_dtype").value_or(0))) {
    return saturated_within(steps, zero_point, packed->widened, packed->limits());
  }
  const DType dtype = dtype_or(call, "output_dtype", zero_point ? zero_point.dtype() : DType::U8);
  return saturated(steps, zero_point, dtype);
}

Value dequantize(Call& call) {
  const Value x = input(call);
  const Value scale = parameter_for(call, 1, x);
  const Value wide_scale = widened(scale);
  return ops::to_dtype(centred(x, parameter_for(call, 2, x), wide_scale.dtype()) * wide_scale,
                       dtype_or(call, "output_dtype", scale.dtype()));
}

SourceValue quantize_dynamically(Call& call) {
  const auto [steps, scale, zero_point] = quantized_dynamically(input(call));
  return results(call, {steps, scale, zero_point});
}

Value integer_conv(Call& call, Value x, Value x_zero, Value weight, Value weight_zero) {
  require_bytes(x, weight);
  const ops::ConvAttributes attributes = conv_attributes(call, x, weight);
  return ops::conv(centred(x, as_scalar(x_zero), DType::I32),
                   centred(weight, per_axis(weight_zero, 0, weight.rank()), DType::I32), call.optional_tensor("B"),
                   attributes);
}

Value requantized(Call& call, Value sums, Value input_scale, Value weight_scale) {
  const Value zero_point = per_axis(call.tensor("y_zero_point"), 0, 2);
  const Value factor = widened(input_scale) * widened(weight_scale) / widened(per_axis(call.tensor("y_scale"), 0, 2));
  return saturated(ops::to_dtype(sums, factor.dtype()) * factor, zero_point, zero_point.dtype());
}

Value matmul_integer(Call& call) {
  return numpy_product(input(call), input(call, 1),
                       [&](Value a, Value b) { return integer_product(a, input(call, 2), b, input(call, 3)); });
}

Value quantized_matmul(Call& call) {
  return numpy_product(call.tensor("a"), call.tensor("b"), [&](Value a, Value b) {
    return requantized(call, integer_product(a, call.tensor("a_zero_point"), b, call.tensor("b_zero_point")),
                       per_axis(call.tensor("a_scale"), 0, 2), per_axis(call.tensor("b_scale"), 1, 2));
  });
}

Value conv_integer(Call& call) {
  return integer_conv(call, input(call), input(call, 2), input(call, 1), input(call, 3));
}

Value quantized_conv(Call& call) {
  const Value sums =
      integer_conv(call, call.tensor("x"), call.tensor("x_zero_point"), call.tensor("w"), call.tensor("w_zero_point"));
  return requantized(call, sums, as_scalar(call.tensor("x_scale")), per_axis(call.tensor("w_scale"), 1, sums.rank()));
}

void add_quantization(MappingTable& table) {
  table.add("onnx::QuantizeLinear", quantize);
  table.add("onnx::DequantizeLinear", dequantize);
  table.add("onnx::DynamicQuantizeLinear", quantize_dynamically);
  table.add("onnx::MatMulInteger", matmul_integer);
  table.add("onnx::QLinearMatMul", quantized_matmul);
  table.add("onnx::ConvInteger", conv_integer);
  table.add("onnx::QLinearConv", quantized_conv);
}

const MappingGroup kQuantization(add_quantization);

}  // namespace
}  // namespace lockstep::onnx

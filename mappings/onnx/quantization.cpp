// Integer quantization. Products and convolutions are exact in integers; only the scaling around them rounds.

#include "mappings/onnx/quantization.h"

#include "mappings/onnx/arguments.h"
#include "mappings/onnx/element_types.h"
#include "mappings/onnx/products.h"
#include "mappings/onnx/windows.h"
#include "mappings/quantized_weights.h"
#include "ops/elementwise/ops.h"
#include "ops/product/ops.h"

namespace lockstep::onnx {
namespace {

bool is_single(Value parameter) { return !parameter || product(parameter.shape()).is(1); }

/// A parameter as the native ops take it, where it is one number or a vector.
Value scalar_or_vector(Value parameter) { return is_single(parameter) ? as_scalar(parameter) : parameter; }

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
  if (is_single(zero_point)) {
    return ops::quantize(steps, ops::scalar_like(steps, 1),
                         zero_point ? ops::to_dtype(as_scalar(zero_point), dtype) : Value(), {.dtype = dtype});
  }
  return saturated(ops::round(steps) + ops::to_dtype(zero_point, steps.dtype()), {}, dtype);
}

Value dequantized(const Quantized& x) { return ops::dequantize(x.codes, x.scale, x.zero_point); }

Value integer_product(Value a, Value a_zero, Value b, Value b_zero) {
  require_bytes(a, b);
  if (is_single(a_zero) && (is_single(b_zero) || b_zero.rank() == 1))
    return ops::integer_matmul(a, b, as_scalar(a_zero), scalar_or_vector(b_zero));
  return ops::matmul(centred(a, per_axis(a_zero, 0, 2), DType::I32), centred(b, per_axis(b_zero, 1, 2), DType::I32));
}

namespace {

/// The scale and the zero point of QuantizeLinear or DequantizeLinear, and how they lie.
struct Grid {
  Value scale;
  Value zero_point;
  int64_t axis;
  int64_t block;

  explicit Grid(Call& call)
      : scale(scalar_or_vector(input(call, 1))),
        zero_point(scalar_or_vector(input(call, 2))),
        axis(call.optional_integer("axis").value_or(1)),
        block(std::max<int64_t>(call.optional_integer("block_size").value_or(0), 0)) {
    if (zero_point) zero_point = ops::broadcast_to(zero_point, scale.shape());
  }
};

Value quantize(Call& call) {
  // It concerns the 8-bit floats alone.
  call.waive("saturate");
  const Grid grid(call);
  const DType precision =
      dtype_or(call, "precision", is_floating(grid.scale.dtype()) ? grid.scale.dtype() : DType::F64);
  Value x = ops::to_dtype(input(call), precision);
  Value scale = ops::to_dtype(grid.scale, precision);
  if (is_half(precision)) {
    // The standard rounds the quotient to that precision.
    x = x / ops::spread_over(scale, x, grid.axis, grid.block);
    scale = ops::filled_like(scale, 1);
  }
  ops::QuantizeAttributes attributes = {.axis = grid.axis, .block = grid.block};
  if (const auto packed = find_packed_integer(call.optional_integer("output_dtype").value_or(0))) {
    attributes.dtype = packed->widened;
    attributes.low = packed->limits().lowest;
    attributes.high = packed->limits().largest;
  } else {
    attributes.dtype = dtype_or(call, "output_dtype", grid.zero_point ? grid.zero_point.dtype() : DType::U8);
  }
  return ops::quantize(x, scale, grid.zero_point, attributes);
}

Value dequantize(Call& call) {
  const Grid grid(call);
  const DType dtype = dtype_or(call, "output_dtype", grid.scale.dtype());
  const Value scale = dtype == grid.scale.dtype() ? grid.scale : widened(grid.scale);
  return ops::to_dtype(dequantized_weight({input(call), scale, grid.zero_point}, grid.axis, grid.block), dtype);
}

SourceValue quantize_dynamically(Call& call) {
  const auto [codes, scale, zero_point] = ops::quantize_dynamically(input(call));
  return results(call, {codes, scale, zero_point});
}

Value integer_conv(Call& call, Value x, Value x_zero, Value weight, Value weight_zero) {
  require_bytes(x, weight);
  const Value sums = ops::integer_conv(x, weight, as_scalar(x_zero), scalar_or_vector(weight_zero),
                                       ops::same_windows<ops::IntegerConvAttributes>(conv_attributes(call, x, weight)));
  return call.has("B") ? sums + along_axis(call.tensor("B"), 1, sums.rank()) : sums;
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

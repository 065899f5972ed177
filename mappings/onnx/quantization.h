#pragma once

#include "ops/quantization/compose.h"

// What the standard's quantized operators share with those of ONNX Runtime. A zero point is optional throughout.
namespace lockstep::onnx {

using ops::Quantized;

/// A scale or a zero point, which is one number or one for each place along an axis of a tensor of `rank`.
Value per_axis(Value parameter, int64_t axis, int64_t rank);

/// `x - zero_point`, computed in `dtype`.
Value centred(Value x, Value zero_point, DType dtype);

/// Rounds `steps` to the nearest, ties to even, moves it by the zero point and holds it within the limits of `dtype`.
Value saturated(Value steps, Value zero_point, DType dtype);

/// With one scale and zero point.
Value dequantized(const Quantized& x);

/// The exact i32 product of u8 or i8 matrices. A vector of zero points has one for each row of `a`, or for each column
/// of `b`.
Value integer_product(Value a, Value a_zero, Value b, Value b_zero);

}  // namespace lockstep::onnx

#pragma once

#include "mappings/onnx/quantization.h"

namespace lockstep::onnx {

/// The f32 product of quantized tensors. `b` may have a scale and a zero point for each column.
Value dequantized_product(const Quantized& a, const Quantized& b);

}  // namespace lockstep::onnx

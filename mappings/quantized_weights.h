#pragma once

#include "ops/quantization/compose.h"

namespace lockstep {

/// `dequantize`. Sources keep codes of 4 bits in a byte each, so a stored matrix in blocks is packed where its codes
/// fit.
Value dequantized_weight(const ops::Quantized& weight, int64_t axis, int64_t block);

}  // namespace lockstep

#pragma once

#include "ops/quantization/compose.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/rewrites.h"

// What the passes on quantized graphs share.
namespace lockstep::passes {

inline constexpr Op quantize{ops::quantize_op}, dequantize{ops::dequantize_op};

/// Of a `dequantize`: whether it reads u8 or i8, one code in each, and its zero points are codes too.
inline bool reads_bytes(Value value) {
  const Node& node = *value.producer();
  return ops::is_byte(node.input().dtype()) && !ops::DequantizeAttributes::of(node).packed &&
         (!node.input(2) || node.input(2).dtype() == node.input().dtype());
}

/// Of a `quantize` or a `dequantize`: whether all elements share one scale.
inline bool is_per_tensor(Value value) { return value.producer()->input(1).rank() == 0; }

/// A `dequantize` of bytes to float32 with one scale.
inline Pattern dequantized_activation() {
  return dequantize().such_that(
      [](Value value) { return value.dtype() == DType::F32 && reads_bytes(value) && is_per_tensor(value); });
}

/// The number in a constant zero point of rank 0, which is 0 where that was left out.
inline std::optional<int64_t> known_zero(Value zero_point) {
  if (!zero_point) return 0;
  return zero_point.constant() ? std::optional(zero_point.constant().integers().front()) : std::nullopt;
}

}  // namespace lockstep::passes

#include "mappings/quantized_weights.h"

#include <algorithm>

#include "ops/build.h"
#include "ops/plain.h"

namespace lockstep {
namespace {

bool fits_four_bits(const Tensor& codes) {
  if (!codes || !ops::is_byte(codes.dtype()) || codes.rank() != 2) return false;
  const int raise = codes.dtype() == DType::I8 ? 8 : 0;
  return std::ranges::all_of(std::span(codes.data<uint8_t>(), codes.count()),
                             [raise](uint8_t code) { return static_cast<uint8_t>(code + raise) < 16; });
}

/// As `pack_codes`, which would take several passes over a large weight.
Tensor packed_pairs(const Tensor& codes) {
  const Tensor bytes(codes.dtype(), {codes.dim(0), codes.dim(1) / 2});
  const uint8_t* pair = codes.data<uint8_t>();
  for (uint8_t& byte : std::span(bytes.data<uint8_t>(), bytes.count())) {
    byte = (pair[0] & 15U) | pair[1] << 4U;
    pair += 2;
  }
  return bytes;
}

}  // namespace

Value dequantized_weight(const ops::Quantized& weight, int64_t axis, int64_t block) {
  const auto& [codes, scale, zero_point] = weight;
  const bool has_blocks = block > 0 && scale.rank() == 2;
  if (!has_blocks || !fits_four_bits(codes.constant()) || !mod(codes.size(axis), 2).is(0))
    return ops::dequantize(codes, scale, zero_point, {.axis = axis, .block = block});
  // The kernels read rows whose blocks follow each other.
  const auto in_rows = [&](Value matrix) { return matrix ? ops::move_axis(matrix, axis, 1) : matrix; };
  const Tensor rows = normalize_axis(axis, 2) == 1 ? codes.constant() : ops::permuted_copy(codes.constant(), {1, 0});
  const Value packed = codes.graph().constant(packed_pairs(rows), codes.name());
  return ops::move_axis(
      ops::dequantize(packed, in_rows(scale), in_rows(zero_point), {.axis = 1, .block = block, .packed = true}), 1,
      axis);
}

}  // namespace lockstep

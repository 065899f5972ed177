// Weights of a few bits each, with a scale for each block of them.

#include "mappings/onnx/extensions/signature.h"
#include "mappings/onnx/products.h"
#include "mappings/onnx/quantization.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/product/ops.h"

namespace lockstep::onnx {
namespace {

int64_t bits_of(Call& call) {
  const int64_t bits = call.integer("bits");
  if (bits != 2 && bits != 4 && bits != 8) throw Error::unsupported("its argument bits={} is not supported", bits);
  return bits;
}

/// The first `count` numbers in each row of bytes. The first of a byte lies in its lowest bits.
Value unpacked(Value bytes, int64_t bits, const Expr& count) {
  if (bytes.dtype() != DType::U8) throw Error::unsupported("packed weights must be u8, but they are {}", bytes);
  if (bits == 8) return ops::narrowed(bytes, -1, 0, count);
  const Value shifts = ops::to_dtype(ops::indices(bytes.graph(), 8 / bits) * bits, DType::U8);
  const Value numbers = ops::bitwise_and(ops::shift_right(ops::unsqueezed(bytes, -1), shifts), (1 << bits) - 1);
  return ops::narrowed(ops::flattened(numbers, -2), -1, 0, count);
}

/// Each row of `numbers` holds one block for each element in that row of `scales`, and of `zeros` unless that is one
/// number or none.
Value scaled_blocks(Call& call, Value numbers, Value scales, Value zeros, bool packed = false) {
  if (zeros && is_floating(zeros.dtype())) zeros = ops::to_dtype(zeros, scales.dtype());
  return ops::dequantize(numbers, scales, zeros ? ops::broadcast_to(zeros, scales.shape()) : Value(),
                         {.axis = -1, .block = positive(call, "block_size"), .packed = packed});
}

Value dequantized_rows(Call& call, Value bytes, Value scales, Value zero_points, const Expr& length) {
  const int64_t bits = bits_of(call);
  Value zeros = ops::scalar(call.graph(), 1 << (bits - 1), DType::U8);
  if (zero_points)
    zeros = is_floating(zero_points.dtype()) ? zero_points : unpacked(zero_points, bits, scales.size(-1));
  if (bits == 4 && bytes.dtype() == DType::U8 && mod(length, 2).is(0))
    return scaled_blocks(call, ops::narrowed(bytes, -1, 0, floor_div(length, 2)), scales, zeros, true);
  return scaled_blocks(call, unpacked(bytes, bits, length), scales, zeros);
}

Value matmul_n_bits(Call& call) {
  // It allows a runtime to round the activations too.
  call.waive("accuracy_level");
  const int64_t columns = positive(call, "N");
  const auto rows_of = [&](const char* name) {
    const Value x = call.optional_tensor(name);
    return x ? ops::reshaped(x, {columns, floor_div(product(x.shape()), columns)}) : x;
  };
  const Value bytes = rows_of("B");
  const Value scales = rows_of("scales");
  const Value weight = dequantized_rows(call, bytes, scales, rows_of("zero_points"), positive(call, "K"));
  const Value y =
      numpy_product(input(call), weight, [](Value a, Value b) { return ops::matmul(a, b, {.transpose_b = true}); });
  return plus(y, call.optional_tensor("bias"));
}

/// Only the rows that are read get unpacked.
Value gather_block_quantized(Call& call) {
  const Value data = input(call);
  require_rank(call, data, 2, kAnyRank);
  if (normalize_axis(call.integer("quantize_axis"), data.rank()) != data.rank() - 1) {
    throw Error::unsupported("its blocks must lie along the last axis of {}", data);
  }
  const Value index = ops::wrap_index(call.tensor("indices"), {.size = data.size(0)});
  const auto rows_of = [&](const char* name) { return call.has(name) ? ops::take(call.tensor(name), index) : Value(); };
  if (call.flag("is_unpacked")) return scaled_blocks(call, rows_of("data"), rows_of("scales"), rows_of("zero_points"));
  // ONNX Runtime lets a byte of these zero points span two rows, against its own document.
  if (call.has("zero_points") && !mod(call.tensor("scales").size(-1) * bits_of(call), 8).is(0)) {
    throw Error::unsupported("its zero points must fill whole bytes in each row, but its scales are {}",
                             call.tensor("scales"));
  }
  const Value bytes = rows_of("data");
  const Value scales = rows_of("scales");
  return dequantized_rows(call, bytes, scales, rows_of("zero_points"), data.size(-1) * (8 / bits_of(call)));
}

void add_packed_weights(MappingTable& table) {
  table.add("com.microsoft::MatMulNBits",
            with_signature({{"A", "B", "scales", "zero_points?", "g_idx?", "bias?"}, {{"bits", 4}}}, matmul_n_bits));
  table.add(
      "com.microsoft::GatherBlockQuantized",
      with_signature({{"data", "indices", "scales", "zero_points?"},
                      {{"bits", 4}, {"block_size", 128}, {"gather_axis", 0}, {"quantize_axis", 1}, {"is_unpacked", 0}}},
                     gather_block_quantized));
}

const MappingGroup kPackedWeights(add_packed_weights);

}  // namespace
}  // namespace lockstep::onnx

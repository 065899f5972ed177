// PyTorch's products with integer weights, which torchao's tensors turn into.
#include "mappings/aten/layers.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/product/ops.h"
#include "ops/quantization/ops.h"
#include "runtime/execution/interpreter.h"

namespace lockstep::quantized {
namespace {

/// PyTorch packs rows in groups that fit the machine's vectors, and a file does not say which machine made it. Like
/// PyTorch, this takes it to be of this one's kind.
struct RowGroups {
  int64_t size = 32;
  /// A byte of a whole group holds a row of each half. Otherwise it holds two neighbours.
  bool pairs_halves = false;

  RowGroups() {
#ifdef __x86_64__
    pairs_halves = __builtin_cpu_supports("avx2");
    if (__builtin_cpu_supports("avx512bw")) size = 64;
#endif
  }
};

Tensor in_own_rows(const Tensor& packed) {
  const RowGroups groups;
  const int64_t rows = packed.dim(0);
  const int64_t depth = 2 * packed.dim(1);
  const Tensor codes = Tensor::zeros(DType::U8, packed.dims());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = row / groups.size * groups.size;
    const int64_t half = std::min(groups.size, rows - first) / 2;
    const bool by_halves = groups.pairs_halves && 2 * half == groups.size;
    const uint8_t* const bytes =
        packed.data<uint8_t>() + first * depth / 2 + (by_halves ? (row - first) % half : (row - first) / 2);
    const int64_t shift = 4 * (by_halves ? (row - first) / half : row % 2);
    for (int64_t k = 0; k < depth; ++k)
      codes.data<uint8_t>()[(row * depth + k) / 2] |= ((bytes[k * half] >> shift) & 15) << (k % 2 * 4);
  }
  return codes;
}

/// A code stands for `(code - 8) * scale + offset`.
Value int4_product(Call& call) {
  const Value given = aten::with_rank(call, call.tensor("mat2"), 2);
  const Tensor packed = evaluate_constant(given);
  if (!packed || packed.dtype() != DType::U8 || packed.dim(0) % 2 != 0)
    throw Error::unsupported("its weight must be a constant of u8 with an even number of rows, but is {}", given);
  const Value pairs = aten::with_rank(call, call.tensor_as("qScaleAndZeros", DType::F32), 3);
  const Value scale = ops::transposed(ops::selected(pairs, 2, 0));
  const Value zero_point = 8 - ops::transposed(ops::selected(pairs, 2, 1)) / scale;
  const Value codes = call.graph().constant(in_own_rows(packed), given.name());
  const Value weight =
      ops::dequantize(codes, scale, zero_point, {.axis = 1, .block = call.integer("qGroupSize"), .packed = true});
  const Value x = aten::with_rank(call, call.tensor("self"), 2);
  return ops::to_dtype(ops::matmul(ops::to_dtype(x, DType::F32), weight, {.transpose_b = true}), x.dtype());
}

void add_packed_products(MappingTable& table) {
  table.declare(Trait::Sum, {"aten::_weight_int4pack_mm_for_cpu"});

  table.add("aten::_int_mm", [](Call& call) {
    return ops::integer_matmul(aten::with_rank(call, call.tensor("self"), 2), call.tensor("mat2"), Value(), Value());
  });
  table.add("aten::_weight_int4pack_mm_for_cpu", int4_product);
}

const MappingGroup kPackedProducts(add_packed_products);

}  // namespace
}  // namespace lockstep::quantized

#include "ops/cuda/elements.cuh"
#include "ops/cuda/gemm.h"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/matrix_vector.h"
#include "ops/quantization/ops.h"

namespace lockstep::cuda {
namespace {

/// A thread makes `Width` neighbouring values, which share a scale.
template <typename T, int Width>
void dequantize_packs(Gpu& gpu, std::span<const Tensor> operands, const ops::AxisSplit& split, int64_t block,
                      bool packed, const Tensor& y) {
  const Elements<int64_t> codes(operands[0]);
  const Elements<T> scale(operands[1]);
  const bool has_float_zero = operands[2] && is_floating(operands[2].dtype());
  const Elements<T> float_zero(has_float_zero ? operands[2] : Tensor());
  const Elements<int64_t> code_zero(has_float_zero ? Tensor() : operands[2]);
  const Elements<T> values(y);
  const Divisor inner(split.inner);
  const Divisor length(split.length);
  const Divisor per_scale(block);
  const int64_t blocks = block == 0 ? 0 : ceil_div(split.length, block);
  for_each(gpu, y.count() / Width, [=] __device__(int64_t number) {
    const int64_t first = number * Width;
    const auto [line, after] = inner.divide(first);
    const auto [before, along] = length.divide(line);
    const int64_t own =
        block == 0 ? along : (before * blocks + per_scale.divide(along).quotient) * inner.value() + after;
    const T zero = float_zero ? float_zero[own] : code_zero ? static_cast<T>(code_zero[own]) : 0;
    const T factor = scale[own];
    Pack<T, Width> pack;
    if (packed) {
      const auto bytes = load_pack<(Width + 1) / 2>(static_cast<const uint8_t*>(codes.data()) + first / 2);
      const int sign = codes.dtype() == DType::I8 ? 8 : 0;
      for (int i = 0; i < Width; ++i) pack[i] = ((bytes[i / 2] >> (first + i) % 2 * 4 & 15) ^ sign) - sign;
    } else {
      codes.visit([&](const auto* data) {
        const auto stored = load_pack<Width>(data + first);
        for (int i = 0; i < Width; ++i) pack[i] = static_cast<T>(stored[i]);
      });
    }
    for (T& value : pack.items) value = (value - zero) * factor;
    values.store(first, pack);
  });
}

/// `operands` are the codes, the scale and the zero point.
void dequantize(Gpu& gpu, std::span<const Tensor> operands, const ops::DequantizeAttributes& attributes,
                const Tensor& y) {
  constexpr int kWidth = 8;
  const bool is_per_tensor = operands[1].rank() == 0;
  const ops::AxisSplit split =
      is_per_tensor ? ops::AxisSplit({1, y.count()}, 0) : ops::AxisSplit(y.dims(), attributes.axis);
  const int64_t block = is_per_tensor ? 0 : attributes.block;
  const bool shares_scales =
      block == 0 ? split.inner % kWidth == 0 : split.inner == 1 && (split.length | block) % kWidth == 0;
  const auto run = y.dtype() == DType::F64 ? dequantize_packs<double, 1>
                   : shares_scales         ? dequantize_packs<float, kWidth>
                                           : dequantize_packs<float, 1>;
  run(gpu, operands, split, block, attributes.packed, y);
}

void run_dequantize(const KernelCall& call, Gpu& gpu) {
  dequantize(gpu, call.inputs(), ops::DequantizeAttributes::of(call.node()), call.output());
}

Kernel prepare_dequantized_linear(const KernelSetup& setup, Gpu& gpu) {
  const Node& node = setup.node;
  const auto attributes = ops::DequantizedLinearAttributes::of(node);
  const int bits = attributes.packed ? 4 : 8;
  const Dims dims = node.output().dims();
  const GemmShape shape{.dtype = node.output().dtype(),
                        .rows = element_count(dims) / dims.back(),
                        .columns = dims.back(),
                        .depth = node.input().size(-1).integer(),
                        .transpose_b = true,
                        .has_bias = static_cast<bool>(node.input(4))};
  // Unpacking into memory moves several times the codes' bytes, so reading those again for more rows stays faster.
  if (shape.rows <= 2 * kFewRows && fills_words(shape.depth, bits) && fills_words(attributes.block, bits) &&
      std::max({shape.depth, shape.columns, attributes.block}) <= INT32_MAX / 2) {
    const auto run = [=, &gpu](const KernelCall& call) {
      multiply_vectors(gpu, {call.input(), call.input(1).data(), {.bias = call.input(4)}, call.output()},
                       {bits, call.input(1).dtype() == DType::I8, attributes.block, call.input(2), call.input(3)});
    };
    return {.run = run, .name = "matrix-vector"};
  }
  const std::optional<Gemm> gemm = Gemm::plan(gpu, shape);
  if (!gemm) return {};
  ScratchPlan scratch;
  const auto unpacked = scratch.reserve(shape.columns * shape.depth * size_of(shape.dtype));
  const auto workspace = scratch.reserve(gemm->workspace_bytes());
  const auto run = [=, &gpu, product = *gemm](const KernelCall& call) {
    const Tensor weight(shape.dtype, {shape.columns, shape.depth}, unpacked.in(call.scratch()));
    dequantize(gpu, call.inputs().subspan(1), {.axis = 1, .block = attributes.block, .packed = attributes.packed},
               weight);
    product.run(gpu, call.input().data(), weight.data(), call.output().data(), workspace.in(call.scratch()),
                call.input(4).data());
  };
  return {.run = run, .scratch_bytes = scratch.bytes(), .name = "cublaslt"};
}

}  // namespace

void add_quantization_kernels(KernelTable& table) {
  table.add(ops::dequantize_op(), run_dequantize);
  table.add(ops::dequantized_linear_op(), prepare_dequantized_linear);
}

}  // namespace lockstep::cuda

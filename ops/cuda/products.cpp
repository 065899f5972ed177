#include <utility>

#include "ops/cuda/arranged_weight.h"
#include "ops/cuda/convolution.h"
#include "ops/cuda/gemm.h"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/matrix_vector.h"
#include "ops/cuda/primitives.h"
#include "ops/plain.h"
#include "ops/product/ops.h"

namespace lockstep::cuda {
namespace {

/// An operand of `matmul`. One that is repeated along some axes of the batch and not along others is copied out.
class Matrices {
 public:
  Matrices(Value operand, const Dims& batch, ScratchPlan& scratch) {
    const Dims dims = operand.dims();
    const int64_t count = element_count(std::span(dims).first(dims.size() - 2));
    is_shared_ = count == 1;
    if (is_shared_ || count == element_count(batch)) return;
    Dims full = batch;
    full.insert(full.end(), dims.end() - 2, dims.end());
    walk_ = {full, {dense_strides(full), ops::broadcast_strides(dims, full)}};
    copy_ = scratch.reserve(element_count(full) * size_of(operand.dtype()));
  }

  bool is_shared() const { return is_shared_; }

  const void* address(Gpu& gpu, const Tensor& operand, void* scratch) const {
    if (!walk_) return operand.data();
    copy_elements(gpu, size_of(operand.dtype()), *walk_, operand.data(), copy_.in(scratch));
    return copy_.in(scratch);
  }

 private:
  bool is_shared_ = false;
  std::optional<Strided> walk_;
  ScratchPlan::Array<std::byte> copy_;
};

Kernel prepare_matmul(const KernelSetup& setup, Gpu& gpu) {
  const Node& node = setup.node;
  const auto attributes = ops::MatmulAttributes::of(node);
  const Dims dims = node.output().dims();
  const Dims batch(dims.begin(), dims.end() - 2);
  ScratchPlan scratch;
  const Matrices a(node.input(0), batch, scratch);
  const Matrices b(node.input(1), batch, scratch);
  GemmShape shape{.dtype = node.output().dtype(),
                  .rows = node.output().size(-2).integer(),
                  .columns = dims.back(),
                  .depth = node.input(0).size(attributes.transpose_a ? -2 : -1).integer(),
                  .transpose_a = attributes.transpose_a,
                  .transpose_b = attributes.transpose_b,
                  .batch = element_count(batch),
                  .shares_a = a.is_shared(),
                  .shares_b = b.is_shared()};
  if (shape.shares_b && !shape.transpose_a) shape.rows *= std::exchange(shape.batch, 1);
  const std::optional<Gemm> gemm = Gemm::plan(gpu, shape);
  if (!gemm) return {};
  const auto workspace = scratch.reserve(gemm->workspace_bytes());
  const auto run = [=, &gpu](const KernelCall& call) {
    void* const memory = call.scratch();
    gemm->run(gpu, a.address(gpu, call.input(0), memory), b.address(gpu, call.input(1), memory), call.output().data(),
              workspace.in(memory));
  };
  return {.run = run, .scratch_bytes = scratch.bytes(), .name = "cublaslt"};
}

std::vector<int> packed_inputs(const ArrangedWeight& weight) {
  return weight.is_packed() ? std::vector<int>{ops::kWeight} : std::vector<int>{};
}

/// The node's weight as [outputs, inputs] with `transposed`, and else as [inputs, outputs].
ArrangedWeight weight_of(const KernelSetup& setup, Gpu& gpu, bool transposed, ScratchPlan& scratch) {
  if (ops::FusedLinearAttributes::of(setup.node).transposed == transposed) return {};
  const Value weight = setup.node.input(ops::kWeight);
  return {gpu, setup.weights, weight, {1, weight.dims()[0]}, scratch};
}

Kernel linear_on_vectors(Gpu& gpu, const GemmShape& shape, const ops::Activation& activation) {
  if (shape.rows > kFewRows || !shape.transpose_b || shape.dtype == DType::F64 ||
      !fills_words(shape.depth, 8 * size_of(shape.dtype)) || std::max(shape.depth, shape.columns) > INT32_MAX / 2) {
    return {};
  }
  const auto run = [=, &gpu](const KernelCall& call) {
    multiply_vectors(
        gpu, {call.input(), call.input(ops::kWeight).data(), Epilogue::of_fused(call, activation), call.output()});
  };
  return {.run = run, .name = "matrix-vector"};
}

/// cuBLASLt multiplies faster, but has to leave a scale or an activation to a second pass. That pass counts for more
/// where the depth is small.
Kernel linear_on_hopper(const KernelSetup& setup, Gpu& gpu, const GemmShape& shape, const ops::Activation& activation) {
  constexpr int64_t kDeep = 2048;
  const ops::ConvGeometry geometry{
      .batch = shape.rows, .input_channels = shape.depth, .output_channels = shape.columns, .channels_last = true};
  const bool gains =
      (activation.kind != ops::Activation::Kind::None && shape.depth <= kDeep) || setup.node.input(ops::kScale);
  const bool has_weight = shape.transpose_b || setup.node.input(ops::kWeight).constant();
  if (!gains || !has_weight || !suits_hopper(gpu, shape.dtype, geometry)) return {};
  ScratchPlan scratch;
  const ArrangedWeight weight = weight_of(setup, gpu, true, scratch);
  const auto run = [=, &gpu](const KernelCall& call) {
    convolve_on_hopper(gpu, geometry, call.input().data(),
                       weight.address(gpu, call.input(ops::kWeight), call.scratch()),
                       Epilogue::of_fused(call, activation), call.output());
  };
  return {run, scratch.bytes(), "hopper", packed_inputs(weight)};
}

Kernel linear_by_library(const KernelSetup& setup, Gpu& gpu, GemmShape shape, const ops::Activation& activation) {
  const Node& node = setup.node;
  // Without the tensor cores, a large product is faster on a weight whose rows run along the outputs.
  constexpr int64_t kManyRows = 512;
  if (node.input(ops::kWeight).constant() && shape.dtype == DType::F32 && !gpu.allows_tf32() && shape.rows >= kManyRows)
    shape.transpose_b = false;
  ScratchPlan scratch;
  const ArrangedWeight weight = weight_of(setup, gpu, shape.transpose_b, scratch);
  // The library adds the bias and the residual, unless a scale comes first. Its own activations lose NaN.
  bool adds = !node.input(ops::kScale) && (!node.input(ops::kBias) || node.input(ops::kBias).dtype() == shape.dtype);
  shape.has_bias = adds && node.input(ops::kBias);
  // Terms that are added later may cancel the product, and so lay its rounding bare.
  shape.gives_f32 = !adds && is_half(shape.dtype);
  std::optional<Gemm> gemm = Gemm::plan(gpu, shape);
  if (!gemm && shape.has_bias) {
    adds = shape.has_bias = false;
    gemm = Gemm::plan(gpu, shape);
  }
  if (!gemm) return {};
  const auto workspace = scratch.reserve(gemm->workspace_bytes());
  const auto floats = scratch.reserve<float>(shape.gives_f32 ? shape.rows * shape.columns : 0);
  const auto run = [=, &gpu](const KernelCall& call) {
    const Tensor& y = call.output();
    const Tensor sums = shape.gives_f32 ? Tensor(DType::F32, y.dims(), floats.in(call.scratch())) : y;
    Epilogue rest = Epilogue::of_fused(call, activation);
    const Tensor bias = adds ? std::exchange(rest.bias, {}) : Tensor();
    const Tensor residual = adds ? std::exchange(rest.residual, {}) : Tensor();
    gemm->run(gpu, call.input(ops::kInput).data(), weight.address(gpu, call.input(ops::kWeight), call.scratch()),
              sums.data(), workspace.in(call.scratch()), bias.data(), residual.data());
    shape.gives_f32 ? rest.apply(gpu, sums, y, -1) : rest.apply(gpu, y, -1);
  };
  return {run, scratch.bytes(), "cublaslt", packed_inputs(weight)};
}

Kernel prepare_fused_linear(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::FusedLinearAttributes::of(setup.node);
  const auto activation = ops::Activation::of(attributes);
  const Dims dims = setup.node.output().dims();
  const GemmShape shape{.dtype = setup.node.output().dtype(),
                        .rows = element_count(dims) / dims.back(),
                        .columns = dims.back(),
                        .depth = setup.node.input().size(-1).integer(),
                        .transpose_b = attributes.transposed};
  if (Kernel kernel = linear_on_vectors(gpu, shape, activation)) return kernel;
  if (Kernel kernel = linear_on_hopper(setup, gpu, shape, activation)) return kernel;
  return linear_by_library(setup, gpu, shape, activation);
}

}  // namespace

void add_product_kernels(KernelTable& table) {
  table.add(ops::matmul_op(), prepare_matmul);
  table.add(ops::fused_linear_op(), prepare_fused_linear);
}

}  // namespace lockstep::cuda

#include <utility>

#include "ops/cuda/epilogue.h"
#include "ops/cuda/gemm.h"
#include "ops/cuda/kernel_table.h"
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

Kernel prepare_fused_linear(const KernelSetup& setup, Gpu& gpu) {
  const Node& node = setup.node;
  const auto attributes = ops::FusedLinearAttributes::of(node);
  const auto activation = ops::Activation::of(attributes);
  const Dims dims = node.output().dims();
  GemmShape shape{.dtype = node.output().dtype(),
                  .rows = element_count(dims) / dims.back(),
                  .columns = dims.back(),
                  .depth = node.input().size(-1).integer(),
                  .transpose_b = attributes.transposed};
  // Without the tensor cores, a large product is faster on a weight whose rows run along the outputs.
  constexpr int64_t kManyRows = 512;
  const Tensor& constant = node.input(ops::kWeight).constant();
  std::shared_ptr<void> packed;
  if (constant && shape.transpose_b && shape.dtype == DType::F32 && !gpu.allows_tf32() && shape.rows >= kManyRows) {
    packed = permuted_constant(gpu, setup.weights, constant, {1, 0});
    shape.transpose_b = false;
  }
  // The library adds the bias and the residual, unless a scale comes first. Its own activations lose NaN.
  bool adds = !node.input(ops::kScale);
  shape.has_bias = adds && node.input(ops::kBias);
  std::optional<Gemm> gemm = Gemm::plan(gpu, shape);
  if (!gemm && shape.has_bias) {
    adds = shape.has_bias = false;
    gemm = Gemm::plan(gpu, shape);
  }
  if (!gemm) return {};
  const auto run = [=, &gpu](const KernelCall& call) {
    Epilogue rest = Epilogue::of_fused(call, activation);
    const Tensor bias = adds ? std::exchange(rest.bias, {}) : Tensor();
    const Tensor residual = adds ? std::exchange(rest.residual, {}) : Tensor();
    gemm->run(gpu, call.input(ops::kInput).data(), packed ? packed.get() : call.input(ops::kWeight).data(),
              call.output().data(), call.scratch(), bias.data(), residual.data());
    rest.apply(gpu, call.output(), -1);
  };
  return {run, gemm->workspace_bytes(), "cublaslt", packed ? std::vector<int>{ops::kWeight} : std::vector<int>{}};
}

}  // namespace

void add_product_kernels(KernelTable& table) {
  table.add(ops::matmul_op(), prepare_matmul);
  table.add(ops::fused_linear_op(), prepare_fused_linear);
}

}  // namespace lockstep::cuda

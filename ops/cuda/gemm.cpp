// cuBLASLt is column-major, so it is asked for the transpose of the result: b^T @ a^T.

#include "ops/cuda/gemm.h"

#include <utility>

#include "ops/cuda/libraries.h"

namespace lockstep::cuda {
namespace {

constexpr size_t kMostWorkspaceBytes = 32 << 20;

cudaDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::F16: return CUDA_R_16F;
    case DType::BF16: return CUDA_R_16BF;
    case DType::F32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

template <typename Handle, typename Attribute, typename Setting>
void set(cublasStatus_t (*setter)(Handle*, Attribute, const void*, size_t), const std::shared_ptr<Handle>& handle,
         Attribute attribute, const Setting& setting) {
  check(setter(handle.get(), attribute, &setting, sizeof(setting)), "describing a product");
}

Owned<cublasLtMatrixLayout_t> describe_matrix(const GemmShape& shape, int64_t rows, int64_t columns, bool transposed,
                                              bool shared) {
  if (transposed) std::swap(rows, columns);
  auto layout = make_handle(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, type_of(shape.dtype), columns,
                            rows, columns);
  if (shape.batch > 1) {
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<int32_t>(shape.batch));
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        shared ? 0 : rows * columns);
  }
  return layout;
}

Owned<cublasLtMatmulDesc_t> describe_operation(const Gpu& gpu, const GemmShape& shape) {
  const bool is_wide = shape.dtype == DType::F64;
  const bool is_tf32 = shape.dtype == DType::F32 && gpu.allows_tf32();
  const cublasComputeType_t narrow = is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  auto operation = make_handle(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                               is_wide ? CUBLAS_COMPUTE_64F : narrow, is_wide ? CUDA_R_64F : CUDA_R_32F);
  const auto setter = cublasLtMatmulDescSetAttribute;
  set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, shape.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB, shape.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (shape.has_bias) set(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  return operation;
}

}  // namespace

struct Gemm::Plan {
  GemmShape shape;
  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> a;
  Owned<cublasLtMatrixLayout_t> b;
  Owned<cublasLtMatrixLayout_t> y;
  cublasLtMatmulHeuristicResult_t choice;
};

std::optional<Gemm> Gemm::plan(Gpu& gpu, const GemmShape& shape) {
  Plan plan{.shape = shape};
  if (shape.depth == 0) return shape.has_bias ? std::nullopt : std::optional(Gemm(std::make_shared<Plan>(plan)));
  if (shape.batch > INT32_MAX) return std::nullopt;
  plan.operation = describe_operation(gpu, shape);
  plan.a = describe_matrix(shape, shape.rows, shape.depth, shape.transpose_a, shape.shares_a);
  plan.b = describe_matrix(shape, shape.depth, shape.columns, shape.transpose_b, shape.shares_b);
  plan.y = describe_matrix({.dtype = shape.gives_f32 ? DType::F32 : shape.dtype, .batch = shape.batch}, shape.rows,
                           shape.columns, false, false);

  const auto preference = make_handle(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
  const auto setter = cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
  if (is_half(shape.dtype)) {
    // The other schemes keep partial sums in 16 bits.
    set(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  int found = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(gpu.cublas(), plan.operation.get(), plan.b.get(), plan.a.get(), plan.y.get(),
                                     plan.y.get(), preference.get(), 1, &plan.choice, &found);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, "choosing an algorithm");
  if (found == 0) return std::nullopt;
  return Gemm(std::make_shared<Plan>(plan));
}

int64_t Gemm::workspace_bytes() const { return static_cast<int64_t>(plan_->choice.workspaceSize); }

void Gemm::run(Gpu& gpu, const void* a, const void* b, void* y, void* workspace, const void* bias,
               const void* residual) const {
  const Plan& plan = *plan_;
  const GemmShape& shape = plan.shape;
  if (shape.depth == 0) {
    const int64_t bytes =
        shape.batch * shape.rows * shape.columns * size_of(shape.gives_f32 ? DType::F32 : shape.dtype);
    return residual != nullptr ? gpu.copy(residual, y, bytes) : gpu.clear(y, bytes);
  }
  if (shape.has_bias) set(cublasLtMatmulDescSetAttribute, plan.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  const Factor of_product(shape.dtype, 1);
  const Factor of_residual(shape.dtype, residual != nullptr ? 1 : 0);
  check(cublasLtMatmul(gpu.cublas(), plan.operation.get(), of_product.address(), b, plan.b.get(), a, plan.a.get(),
                       of_residual.address(), residual != nullptr ? residual : y, plan.y.get(), y, plan.y.get(),
                       &plan.choice.algo, workspace, plan.choice.workspaceSize, gpu.stream()),
        "multiplying matrices");
}

}  // namespace lockstep::cuda

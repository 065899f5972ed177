#include <cufft.h>

#include "ops/cuda/kernel_table.h"
#include "ops/cuda/primitives.h"
#include "ops/fourier/ops.h"
#include "ops/plain.h"

namespace lockstep::cuda {
namespace {

void check(cufftResult status, std::string_view doing) {
  if (status != CUFFT_SUCCESS)
    throw Error::internal("cuFFT failed while {}: status {}", doing, static_cast<int>(status));
}

struct OwnedPlan {
  cufftHandle handle = 0;

  OwnedPlan() { check(cufftCreate(&handle), "creating a plan"); }
  OwnedPlan(const OwnedPlan&) = delete;
  OwnedPlan& operator=(const OwnedPlan&) = delete;
  ~OwnedPlan() { cufftDestroy(handle); }
};

/// A transform of each row of a dense matrix of complex numbers.
class RowTransform {
 public:
  RowTransform(const Gpu& gpu, DType dtype, int64_t rows, long long length) : is_wide_(dtype == DType::F64) {
    check(cufftSetAutoAllocation(plan_->handle, 0), "creating a plan");
    const cufftType type = is_wide_ ? CUFFT_Z2Z : CUFFT_C2C;
    check(cufftMakePlanMany64(plan_->handle, 1, &length, nullptr, 1, 0, nullptr, 1, 0, type, rows, &workspace_bytes_),
          "planning");
    check(cufftSetStream(plan_->handle, gpu.stream()), "taking the stream");
  }

  int64_t workspace_bytes() const { return static_cast<int64_t>(workspace_bytes_); }

  /// `x` may be `y`.
  void run(void* x, void* y, bool inverse, void* workspace) const {
    const int direction = inverse ? CUFFT_INVERSE : CUFFT_FORWARD;
    if (workspace_bytes_ > 0) check(cufftSetWorkArea(plan_->handle, workspace), "taking its workspace");
    check(is_wide_ ? cufftExecZ2Z(plan_->handle, static_cast<double2*>(x), static_cast<double2*>(y), direction)
                   : cufftExecC2C(plan_->handle, static_cast<float2*>(x), static_cast<float2*>(y), direction),
          "transforming");
  }

 private:
  bool is_wide_;
  std::shared_ptr<const OwnedPlan> plan_ = std::make_shared<OwnedPlan>();
  size_t workspace_bytes_ = 0;
};

Kernel prepare_fft(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::FftAttributes::of(setup.node);
  const Value x = setup.node.input();
  const ops::AxisSplit split(x.dims(), attributes.axis);
  const int64_t inner = split.inner / 2;
  const RowTransform transform(gpu, x.dtype(), split.outer * inner, split.length);
  ScratchPlan scratch;
  const auto workspace = scratch.reserve(transform.workspace_bytes());
  const auto rows = scratch.reserve(inner > 1 ? x.byte_size() : 0);
  const auto run = [=, &gpu](const KernelCall& call) {
    void* const memory = call.scratch();
    const DType dtype = call.input().dtype();
    if (inner == 1)
      return transform.run(call.input().data(), call.output().data(), attributes.inverse, workspace.in(memory));
    const Dims dims = {split.outer, split.length, inner, 2};
    const Tensor turned(dtype, {split.outer, inner, split.length, 2}, rows.in(memory));
    permute(gpu, call.input().reshaped(dims), {0, 2, 1, 3}, turned);
    transform.run(turned.data(), turned.data(), attributes.inverse, workspace.in(memory));
    permute(gpu, turned, {0, 2, 1, 3}, call.output().reshaped(dims));
  };
  return {.run = run, .scratch_bytes = scratch.bytes(), .name = "cufft"};
}

}  // namespace

void add_fourier_kernels(KernelTable& table) { table.add(ops::fft_op(), prepare_fft); }

}  // namespace lockstep::cuda

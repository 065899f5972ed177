#include <cuda_runtime.h>

#include <algorithm>

#include "custom_ops.h"
#include "ops/plain.h"

namespace samples {
namespace {

constexpr int kWarp = 32;

/// One warp for each result.
template <typename T>
__global__ void sum_kernel(const T* x, T* y, int64_t results, int64_t length, int64_t inner) {
  for (int64_t i = blockIdx.x; i < results; i += gridDim.x) {
    const T* first = x + i / inner * length * inner + i % inner;
    T sum = 0;
    for (int64_t along = threadIdx.x; along < length; along += kWarp) sum += first[along * inner];
    for (int distance = kWarp / 2; distance > 0; distance /= 2) sum += __shfl_down_sync(~0U, sum, distance);
    if (threadIdx.x == 0) y[i] = sum;
  }
}

template <typename T>
void launch(const lockstep::KernelCall& call, cudaStream_t stream) {
  const lockstep::ops::AxisSplit split(call.input().dims(), call.node().attributes()[0].items[0].integer());
  const int64_t results = call.output().count();
  const auto blocks = static_cast<unsigned>(std::min<int64_t>(results, 1 << 20));
  sum_kernel<<<blocks, kWarp, 0, stream>>>(call.input().data<T>(), call.output().data<T>(), results, split.length,
                                           split.inner);
}

}  // namespace

void axis_sum_on_cuda(const lockstep::KernelCall& call, void* stream) {
  const auto run = call.input().dtype() == lockstep::DType::F32 ? launch<float> : launch<double>;
  run(call, static_cast<cudaStream_t>(stream));
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw lockstep::Error::internal("sample_axis_sum did not launch: {}", cudaGetErrorString(status));
  }
}

}  // namespace samples

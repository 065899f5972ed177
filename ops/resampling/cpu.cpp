#include "ops/cpu/kernels.h"
#include "ops/plain.h"
#include "ops/resampling/ops.h"
#include "ops/resampling/taps.h"

namespace lockstep::cpu {
namespace {

/// Longer sums, as of a strong antialiasing filter, are left to the plain kernel's float64.
constexpr int64_t kMostTaps = 64;

void check_indices(std::span<const int64_t> indices, int64_t length) {
  for (const int64_t index : indices) {
    if (index == ops::kNoTap || (index >= 0 && index < length)) continue;
    throw Error::bad_input("resample got the index {}, which is out of range for an axis of {}", index, length);
  }
}

/// One slice of the result, from the slices of `x` that its taps name.
void blend(const float* x, std::span<const int64_t> indices, const float* weights, int64_t inner, float* y) {
  if (inner == 1) {
    float sum = 0;
    for (size_t tap = 0; tap < indices.size(); ++tap)
      sum += indices[tap] == ops::kNoTap ? 0 : weights[tap] * x[indices[tap]];
    *y = sum;
    return;
  }
  std::fill_n(y, inner, 0.0F);
  for (size_t tap = 0; tap < indices.size(); ++tap) {
    if (indices[tap] == ops::kNoTap) continue;
    const float* slice = x + indices[tap] * inner;
    const float weight = weights[tap];
#pragma omp simd
    for (int64_t i = 0; i < inner; ++i) y[i] += weight * slice[i];
  }
}

Kernel resample(const Request& request) {
  const int64_t count = request.node.input(1).dims()[0];
  const int64_t taps = request.node.input(1).dims()[1];
  if (request.dtype() != DType::F32 || taps > kMostTaps) return {};
  const ops::AxisSplit split(request.node.input().dims(), ops::ResampleAttributes::of(request.node).axis);
  const auto run = [=, threads = request.threads](const KernelCall& call) {
    const std::span<const int64_t> indices(call.input(1).data<int64_t>(), count * taps);
    check_indices(indices, split.length);
    threads.split(split.outer * count, taps * (split.inner + 4), [&](Range slices, int /*thread*/) {
      const float* x = call.input().data<float>() + split.offset(slices.begin / count, 0, 0);
      for (int64_t slice = slices.begin, i = slices.begin % count; slice < slices.end; ++slice) {
        blend(x, indices.subspan(i * taps, taps), call.input(2).data<float>() + i * taps, split.inner,
              call.output().data<float>() + slice * split.inner);
        if (++i < count) continue;
        i = 0;
        x += split.length * split.inner;
      }
    });
  };
  return {.run = run, .name = "blend"};
}

}  // namespace

void add_resampling_kernels(KernelTable& table) { table.add(ops::resample_op(), {resample, in_float32}); }

}  // namespace lockstep::cpu

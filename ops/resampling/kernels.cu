#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/resampling/ops.h"
#include "ops/resampling/taps.h"

namespace lockstep::cuda {
namespace {

template <typename T>
void resample(const KernelCall& call, Gpu& gpu) {
  const ops::AxisSplit source(call.input().dims(), ops::ResampleAttributes::of(call.node()).axis);
  const int64_t length = source.length;
  const Fault fault =
      gpu.fault(call.node(), "resample got the index {}, which is out of range for an axis of " + to_string(length));
  const Divisor inner(source.inner);
  const Divisor count(call.input(1).dim(0));
  const int64_t taps = call.input(1).dim(1);
  const auto* const indices = call.input(1).data<int64_t>();
  const Elements<T> x(call.input(0));
  const Elements<T> weights(call.input(2));
  const Elements<T> y(call.output());
  for_each(gpu, call.output().count(), [=] __device__(int64_t number) {
    int64_t before = number;
    const int64_t after = inner.peel(before);
    const int64_t first = count.peel(before) * taps;
    T total = 0;
#pragma unroll 1
    for (int64_t tap = first; tap < first + taps; ++tap) {
      const int64_t index = indices[tap];
      if (index >= 0 && index < length) {
        total = fma(weights[tap], x[(before * length + index) * inner.value() + after], total);
      } else if (index != ops::kNoTap) {
        raise(fault, index);
      }
    }
    y.store(number, total);
  });
}

void run_resample(const KernelCall& call, Gpu& gpu) {
  visit_floating(call.output().dtype(), [&]<typename T>(T) { resample<T>(call, gpu); });
}

}  // namespace

void add_resampling_kernels(KernelTable& table) { table.add(ops::resample_op(), run_resample); }

}  // namespace lockstep::cuda

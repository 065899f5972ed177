#include <cstring>

#include "ops/cpu/kernels.h"
#include "ops/indexing/ops.h"
#include "ops/plain.h"

namespace lockstep::cpu {
namespace {

int64_t checked(int64_t index, int64_t size) {
  if (index < 0 || index >= size)
    throw Error::bad_input("index {} is out of range for an axis of size {}", index, size);
  return index;
}

void copy_slice(const std::byte* source, std::byte* target, int64_t bytes) {
  // With its size known, the common case is one instruction rather than a call.
  if (bytes == sizeof(float)) {
    std::memcpy(target, source, sizeof(float));
  } else {
    std::memcpy(target, source, bytes);
  }
}

Kernel take(const Request& request) {
  const ops::AxisSplit split(request.node.input().dims(), ops::TakeAttributes::of(request.node).axis);
  const auto run = [split, threads = request.threads](const KernelCall& call) {
    const int64_t count = call.input(1).count();
    const int64_t bytes = split.inner * size_of(call.input().dtype());
    const auto* index = call.input(1).data<int64_t>();
    threads.split(split.outer * count, split.inner + 4, [&](Range slices, int /*thread*/) {
      const std::byte* source = call.input().data() + slices.begin / count * split.length * bytes;
      for (int64_t slice = slices.begin, i = slices.begin % count; slice < slices.end; ++slice) {
        copy_slice(source + checked(index[i], split.length) * bytes, call.output().data() + slice * bytes, bytes);
        if (++i < count) continue;
        i = 0;
        source += split.length * bytes;
      }
    });
  };
  return {.run = run, .name = "copy"};
}

/// The gradient of max pooling and of `gather`. Each thread owns whole lines, so the order of the sums is fixed.
Kernel scatter_add(const Request& request) {
  const auto attributes = ops::ScatterAttributes::of(request.node);
  if (request.dtype() != DType::F32 || attributes.combine != ops::ScatterAttributes::Combine::Add) return {};
  const ops::AxisSplit split(request.node.input().dims(), attributes.axis);
  const int64_t count = request.node.input(1).size(attributes.axis).integer();
  // Many updates of one place call for the float64 sums of the plain kernel.
  if (count > split.length) return {};
  const auto run = [split, count, threads = request.threads](const KernelCall& call) {
    const auto* index = call.input(1).data<int64_t>();
    const auto* updates = call.input(2).data<float>();
    const int64_t size = split.length * split.inner;
    threads.split(split.outer, size, [&](Range outers, int /*thread*/) {
      for (int64_t outer = outers.begin, i = outers.begin * count * split.inner; outer < outers.end; ++outer) {
        float* const y = call.output().data<float>() + outer * size;
        std::copy_n(call.input().data<float>() + outer * size, size, y);
        for (int64_t along = 0; along < count; ++along) {
          for (int64_t after = 0; after < split.inner; ++after, ++i)
            y[checked(index[i], split.length) * split.inner + after] += updates[i];
        }
      }
    });
  };
  return {.run = run, .name = "scatter"};
}

}  // namespace

void add_indexing_kernels(KernelTable& table) {
  table.add(ops::take_op(), {take});
  table.add(ops::scatter_op(), {scatter_add});
}

}  // namespace lockstep::cpu

#include "core/tensors/strided.h"

#include <cstring>

namespace lockstep {
namespace {

/// Strides here count bytes.
struct Axis {
  int64_t size;
  int64_t source_stride;
  int64_t target_stride;
};

/// Drops axes of size 1, and merges neighbours that run on from each other on both sides.
std::vector<Axis> merged_axes(const Dims& dims, int64_t bytes, const Dims& source, const Dims& target) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == 1) continue;
    Axis axis{dims[i], source[i] * bytes, target[i] * bytes};
    if (!axes.empty() && axes.back().source_stride == axis.size * axis.source_stride &&
        axes.back().target_stride == axis.size * axis.target_stride) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  if (axes.empty()) axes.push_back({1, bytes, bytes});
  return axes;
}

template <int64_t kBytes>
void copy_axes(std::span<const Axis> axes, const std::byte* source, std::byte* target) {
  const auto [size, from, to] = axes.front();
  if (axes.size() > 1) {
    for (int64_t i = 0; i < size; ++i) copy_axes<kBytes>(axes.subspan(1), source + i * from, target + i * to);
  } else if (from == kBytes && to == kBytes) {
    std::memcpy(target, source, size * kBytes);
  } else {
    for (int64_t i = 0; i < size; ++i) std::memcpy(target + i * to, source + i * from, kBytes);
  }
}

}  // namespace

void copy_box(const Dims& dims, int64_t element_bytes, const void* source, const Dims& source_strides, void* target,
              const Dims& target_strides) {
  if (element_count(dims) == 0) return;
  const auto copy = element_bytes == 1   ? copy_axes<1>
                    : element_bytes == 2 ? copy_axes<2>
                    : element_bytes == 4 ? copy_axes<4>
                    : element_bytes == 8 ? copy_axes<8>
                                         : copy_axes<16>;
  copy(merged_axes(dims, element_bytes, source_strides, target_strides), static_cast<const std::byte*>(source),
       static_cast<std::byte*>(target));
}

void copy_strided(const void* base, const Dims& strides, const Tensor& target) {
  copy_box(target.dims(), size_of(target.dtype()), base, strides, target.data(), dense_strides(target.dims()));
}

Tensor dense_copy(DType dtype, const Dims& dims, const Dims& strides, const void* base) {
  Tensor copy(dtype, dims);
  copy_strided(base, strides, copy);
  return copy;
}

}  // namespace lockstep

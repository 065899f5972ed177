#pragma once

#include <cstddef>
#include <vector>

#include "core/tensors/tensor.h"
#include "ops/cpu/vector_kernels.h"

namespace lockstep::cpu {

/// Drops the axes of size 1, and merges neighbours that run on from each other under every one of `strides`.
/// One axis always remains.
void merge_axes(Dims& dims, std::vector<Dims>& strides);

/// A copy of a box of elements between two layouts, planned once. Strides count elements, and those of the source
/// may be zero or negative.
class BoxCopy {
 public:
  BoxCopy(Dims dims, int64_t element_bytes, Dims source_strides, Dims target_strides, const VectorKernels* vectors);

  void run(const std::byte* source, std::byte* target) const;
  void run(const std::byte* source, std::byte* target, const Threads& threads) const;

 private:
  /// Strides here count bytes.
  struct Axis {
    int64_t size;
    int64_t source_stride;
    int64_t target_stride;
  };
  using Axes = std::span<const Axis>;

  void copy(Axes axes, const std::byte* source, std::byte* target) const;
  void transpose(const Axis& columns, const Axis& rows, const std::byte* source, std::byte* target) const;
  void copy_line(const Axis& axis, const std::byte* source, std::byte* target) const;

  std::vector<Axis> axes_;
  int64_t element_bytes_;
  int64_t count_;
  const VectorKernels* vectors_;
  /// The source is dense along the last axis but one, and the target along the last.
  bool transposes_ = false;
};

}  // namespace lockstep::cpu

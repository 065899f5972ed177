#pragma once

#include <cstdint>

#include "core/tensors/tensor.h"

namespace lockstep {

/// Where the elements of somebody else's array lie in memory.
struct StridedArray {
  /// Of the first element.
  intptr_t address = 0;
  int64_t element_bytes = 0;
  Dims dims;
  /// In elements. They may be zero or negative.
  Dims strides;

  static StridedArray of(const Tensor& tensor);

  /// The lowest address that it covers, and the one past its highest. They are equal for an empty array.
  intptr_t begin() const;
  intptr_t end() const;
};

/// Whether a byte belongs to both. Arrays that interleave, as two columns of a matrix do, have none in common.
bool overlap(const StridedArray& a, const StridedArray& b);

/// Whether two of its elements are one in memory.
bool overlaps_itself(const StridedArray& array);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <vector>

#include "core/tensors/tensor.h"

namespace lockstep::cuda {

/// Several tensors' ways through one space of indices, outermost axis first.
struct Strided {
  Dims dims;
  /// Per tensor, then per axis.
  std::vector<Dims> strides;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t count() const { return element_count(dims); }
  /// The same walk with the fewest axes, and at least one.
  Strided collapsed() const;
  Strided without(int axis) const;
};

/// The widest word, up to 16 bytes, that each of these sizes and addresses is a multiple of.
int64_t widest_word(const std::vector<int64_t>& byte_counts, const std::vector<const void*>& addresses);

}  // namespace lockstep::cuda

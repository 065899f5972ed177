#pragma once

#include <array>
#include <vector>

#include "ops/convolution/geometry.h"
#include "ops/cpu/kernels.h"

namespace lockstep::cpu {

/// The input of a convolution whose channels come last, as a matrix with a row for each output pixel and a column
/// for each tap and channel of one group. Nothing is copied but to add the padding.
class Patches {
 public:
  Patches(const ops::ConvGeometry& geometry, ScratchLayout& layout);

  /// The patches of the first group. Those of the others lie as many channels further on.
  Rows of(const KernelCall& call, const Threads& threads) const;

 private:
  void pad(const float* x, float* padded, const Threads& threads) const;

  ops::ConvGeometry geometry_;
  bool pads_ = false;
  /// The spatial sizes of what the patches are read from.
  std::array<int64_t, ops::kSpatialAxes> sizes_{};
  ScratchArray<float> padded_;
  /// Empty where each pixel is its own patch.
  std::vector<int64_t> starts_;
  std::vector<int64_t> runs_;
  int64_t run_length_ = 0;
};

}  // namespace lockstep::cpu

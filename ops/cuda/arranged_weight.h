#pragma once

#include <optional>

#include "ops/cuda/gpu.h"
#include "ops/cuda/layout.h"

namespace lockstep::cuda {

/// The stride of each axis of `dims`, where memory has the axes in `order`.
Dims strides_in_order(const Dims& dims, const std::vector<int64_t>& order);

/// A weight with the strides that a kernel wants, and zeros in any gaps. A constant is arranged once for all plans of a
/// model, and any other in each run.
class ArrangedWeight {
 public:
  /// The weight as it is.
  ArrangedWeight() = default;
  ArrangedWeight(Gpu& gpu, WeightCache& cache, Value weight, const Dims& strides, ScratchPlan& scratch);

  /// Whether the kernel has a copy of its own, and need not be given the elements.
  bool is_packed() const { return packed_ != nullptr; }
  void* address(Gpu& gpu, const Tensor& weight, void* scratch) const;

 private:
  void arrange(Gpu& gpu, const void* source, void* target) const;

  std::optional<Strided> walk_;
  int64_t element_bytes_ = 0;
  int64_t bytes_ = 0;
  std::shared_ptr<void> packed_;
  ScratchPlan::Array<std::byte> copy_;
};

}  // namespace lockstep::cuda

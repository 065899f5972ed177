#pragma once

#include "ops/cuda/gpu.h"
#include "ops/cuda/layout.h"

// Steps that the kernels of several families are made of. All tensors are on the card.
namespace lockstep::cuda {

/// Copies elements of any size. `walk` has the target's strides and then the source's, in elements.
void copy_elements(Gpu& gpu, int64_t element_bytes, Strided walk, const void* source, void* target);

/// Fills `y` with `x`, whose axis `order[i]` becomes axis i.
void permute(Gpu& gpu, const Tensor& x, const std::vector<int64_t>& order, const Tensor& y);

/// Fills `y` with `x` moved by `before` along each axis, and with the one element of `fill` or zero elsewhere.
void pad(Gpu& gpu, const Tensor& x, const Dims& before, const Tensor& fill, const Tensor& y);

/// Converts each element as the op `cast` does.
void cast(Gpu& gpu, const Tensor& x, const Tensor& y);

enum class Reduction : uint8_t { Sum, Mean, Product, Max, Min };

/// A kernel that reduces its input, taken as `dims`, over the axes that are marked.
Kernel make_reduction(Gpu& gpu, Reduction reduction, DType dtype, const Dims& dims, const std::vector<bool>& reduced);

/// A kernel that gives, as i64, how many elements of its bool input before each are true.
Kernel make_running_count(Gpu& gpu, int64_t count);

/// A kernel for `put`, or with `per_element` for `scatter`, that replaces what is there.
Kernel make_replacement(const Node& node, Gpu& gpu, int64_t axis, bool per_element);

/// A stable sort of 64-bit keys, each with the position that it came from.
class PairSort {
 public:
  struct Pairs {
    uint64_t* keys;
    int64_t* positions;
  };

  PairSort(Gpu& gpu, ScratchPlan& scratch, int64_t count);

  /// Where the caller puts the pairs.
  Pairs unsorted(void* scratch) const { return {keys_.in(scratch), positions_.in(scratch)}; }
  /// Sorts by the lowest `bits` bits, and says where the result is.
  Pairs run(Gpu& gpu, void* scratch, int bits) const;

 private:
  int64_t count_;
  ScratchPlan::Array<uint64_t> keys_;
  ScratchPlan::Array<int64_t> positions_;
  ScratchPlan::Array<std::byte> workspace_;
  size_t workspace_bytes_ = 0;
};

}  // namespace lockstep::cuda

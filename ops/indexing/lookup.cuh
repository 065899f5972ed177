#pragma once

#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/launch.cuh"

namespace lockstep::cuda {

inline Fault out_of_range(Gpu& gpu, const Node& node, int64_t size) {
  return gpu.fault(node, "index {} is out of range for an axis of size " + to_string(size));
}

/// A node's second operand, as indices into an axis.
class Indices {
 public:
  Indices(const KernelCall& call, Gpu& gpu, int64_t size)
      : data_(call.input(1).data<int64_t>()), size_(size), fault_(out_of_range(gpu, call.node(), size)) {}

  /// -1 after raising the fault.
  __device__ int64_t operator[](int64_t position) const {
    const int64_t index = data_[position];
    if (index >= 0 && index < size_) return index;
    raise(fault_, index);
    return -1;
  }

 private:
  const int64_t* data_;
  int64_t size_;
  Fault fault_;
};

/// Pairs the elements of a tensor seen as [outer, count, inner] with those of one seen as [outer, length, inner].
struct Lookup {
  Indices indices;
  int64_t length;
  Divisor count;
  Divisor inner;
  /// There is an index for each element, not one for each slice.
  bool per_element;

  Lookup(const KernelCall& call, Gpu& gpu, const ops::AxisSplit& split, bool per_element)
      : indices(call, gpu, split.length), length(split.length), inner(split.inner), per_element(per_element) {
    count = Divisor(call.input(1).count() / (per_element ? std::max<int64_t>(split.outer * split.inner, 1) : 1));
  }

  /// -1 where the index is out of range.
  __device__ int64_t offset(int64_t element) const {
    int64_t before = element;
    const int64_t after = inner.peel(before);
    const int64_t along = count.peel(before);
    const int64_t index = indices[per_element ? element : along];
    return index < 0 ? -1 : (before * length + index) * inner.value() + after;
  }
};

/// Calls `visitor(Word{}, lookup)` for the call's first operand, taken as the widest words that its indices move whole.
template <typename Visitor>
void visit_words_along(const KernelCall& call, Gpu& gpu, int64_t axis, bool per_element, Visitor visitor) {
  const Tensor& x = call.input();
  ops::AxisSplit split(x.dims(), axis);
  const int64_t slice_bytes = split.inner * size_of(x.dtype());
  const int64_t word = per_element ? size_of(x.dtype()) : widest_word({slice_bytes}, {});
  split.inner = slice_bytes / word;
  const Lookup lookup(call, gpu, split, per_element);
  visit_word(word, [&](auto zero) { visitor(zero, lookup); });
}

}  // namespace lockstep::cuda

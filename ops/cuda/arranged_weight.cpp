#include "ops/cuda/arranged_weight.h"

#include <algorithm>
#include <utility>

#include "ops/cuda/primitives.h"

namespace lockstep::cuda {

Dims strides_in_order(const Dims& dims, const std::vector<int64_t>& order) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis)
    strides[*axis] = std::exchange(stride, stride * dims[*axis]);
  return strides;
}

ArrangedWeight::ArrangedWeight(Gpu& gpu, WeightCache& cache, Value weight, const Dims& strides, ScratchPlan& scratch)
    : element_bytes_(size_of(weight.dtype())) {
  const Dims dims = weight.dims();
  for (size_t axis = 0; axis < dims.size(); ++axis)
    bytes_ = std::max(bytes_, dims[axis] * strides[axis] * element_bytes_);
  const Strided walk = Strided{dims, {strides, dense_strides(dims)}}.collapsed();
  if (walk.rank() == 1 && bytes_ == weight.byte_size()) return;
  walk_ = walk;
  const Tensor& constant = weight.constant();
  if (!constant) {
    copy_ = scratch.reserve(bytes_);
    return;
  }
  using Memory = std::shared_ptr<void>;
  const auto entry = cache.get<Memory>({constant}, format_text("cuda:{} strides {}", gpu.index(), strides), [&] {
    const Memory given = gpu.upload(constant.data(), constant.byte_size());
    Memory arranged = gpu.allocate(bytes_);
    arrange(gpu, given.get(), arranged.get());
    check(cudaStreamSynchronize(gpu.stream()), "packing a weight");
    return arranged;
  });
  packed_ = {entry, entry->get()};
}

void* ArrangedWeight::address(Gpu& gpu, const Tensor& weight, void* scratch) const {
  if (is_packed()) return packed_.get();
  if (!walk_) return weight.data();
  arrange(gpu, weight.data(), copy_.in(scratch));
  return copy_.in(scratch);
}

void ArrangedWeight::arrange(Gpu& gpu, const void* source, void* target) const {
  if (!walk_) return;
  if (walk_->count() * element_bytes_ < bytes_) gpu.clear(target, bytes_);
  copy_elements(gpu, element_bytes_, *walk_, source, target);
}

}  // namespace lockstep::cuda

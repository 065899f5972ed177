#include "ops/plain.h"

namespace lockstep::ops {

AxisSplit::AxisSplit(const Dims& dims, int64_t axis) {
  axis = normalize_axis(axis, std::ssize(dims));
  outer = element_count(std::span(dims).first(axis));
  length = dims[axis];
  inner = element_count(std::span(dims).subspan(axis + 1));
}

bool next_index(Dims& index, const Dims& dims) {
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Dims broadcast_strides(const Dims& dims, const Dims& target) {
  Dims strides = dense_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), target.size() - dims.size(), 0);
  return strides;
}

Tensor broadcast_copy(const Tensor& tensor, const Dims& target) {
  if (tensor.dims() == target) return tensor;
  return dense_copy(tensor.dtype(), target, broadcast_strides(tensor.dims(), target), tensor.data());
}

Tensor permuted_copy(const Tensor& tensor, const std::vector<int64_t>& order) {
  const Dims own_strides = dense_strides(tensor.dims());
  Dims dims;
  Dims strides;
  for (const int64_t axis : normalize_axes(order, tensor.rank())) {
    dims.push_back(tensor.dim(axis));
    strides.push_back(own_strides[axis]);
  }
  return dense_copy(tensor.dtype(), dims, strides, tensor.data());
}

}  // namespace lockstep::ops

#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep::libtorch {

/// Changes a tensor's elements unseen by autograd, so that a backward pass reads the new ones as if they were computed.
inline void overwrite(const at::Tensor& target, at::Tensor values) {
  at::Tensor elements = target.variable_data();
  for (int64_t axis = 0; axis < elements.dim(); ++axis) {
    if (elements.stride(axis) != 0 || elements.size(axis) < 2) continue;
    elements = elements.narrow(axis, 0, 1);
    values = values.narrow(axis, 0, 1);
  }
  elements.copy_(values);
}

}  // namespace lockstep::libtorch

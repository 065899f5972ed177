#include <ATen/ops/sum.h>
#include <ATen/ops/tanh.h>
#include <torch/library.h>

// The same operators in PyTorch. They are made of its own, so that the reference's gradients are autograd's.
TORCH_LIBRARY(samples, library) {
  library.def("tanh(Tensor x) -> Tensor", [](const at::Tensor& x) { return at::tanh(x); });
  library.def("axis_sum(Tensor x, int axis) -> Tensor",
              [](const at::Tensor& x, int64_t axis) { return at::sum(x, axis); });
}

#include <ATen/core/Tensor.h>
#include <torch/library.h>

// The Python package puts this operator into a capture, behind each result of an `autograd.Function`.
TORCH_LIBRARY(lockstep, library) {
  library.def("custom_backward(Tensor result, Tensor operand) -> Tensor",
              [](const at::Tensor& result, const at::Tensor& /*operand*/) { return result.clone(); });
}

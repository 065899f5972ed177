#pragma once

#include <vector>

#include "core/sizes/expr.h"
#include "core/tensors/tensor.h"

namespace lockstep::ops {

/// A tensor of constant expressions, each rounded once to `dtype`.
Tensor tensor_of(const std::vector<Expr>& numbers, DType dtype, Dims dims);

}  // namespace lockstep::ops

#pragma once

#include <functional>

#include "core/graph/graph.h"

namespace lockstep::onnx {

/// NumPy's `matmul`, which takes vectors too, from a `multiply` that takes only matrices and stacks of them.
Value numpy_product(Value a, Value b, const std::function<Value(Value, Value)>& multiply);

/// `x * factor` in the dtype of `x`, which may be an integer one.
Value scaled(Value x, double factor);

}  // namespace lockstep::onnx

#pragma once

#include "core/graph/graph.h"

// The activations that recurrent and fused operators share with the operators of the same names.
namespace lockstep::onnx {

Value leaky_relu(Value x, double alpha);
Value thresholded_relu(Value x, double alpha);
Value hard_sigmoid(Value x, double alpha, double beta);
Value elu(Value x, double alpha);
Value swish(Value x, double alpha);
Value softsign(Value x);
Value softplus(Value x);

}  // namespace lockstep::onnx

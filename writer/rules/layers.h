#pragma once

#include "writer/call.h"

// Layers that the native graph spells in several ops, and ONNX in one.
namespace lockstep::writer {

/// A Gemm for an `add` of a bias to a product of two matrices; no value for any other.
Value as_linear_layer(const Call& add);

/// A Resize for a `resample` or a `take` that resizes an axis, with those of the other axes before it. No value where
/// Resize would compute something else.
Value as_resize(const Call& call);

/// Where a `matmul` opens a recurrent layer, replaces the layer's results with those of an LSTM, GRU or RNN.
void replace_recurrent_layer(const Call& matmul);

}  // namespace lockstep::writer

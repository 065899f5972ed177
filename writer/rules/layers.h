#pragma once

#include "writer/call.h"

// Layers that the native graph spells in several ops, and ONNX in one.
namespace lockstep::writer {

/// A Gemm for an `add` of a bias to a product of two matrices; no value for any other.
Value as_linear_layer(const Call& add);

/// A Resize for a `resample` or a `take` that resizes an axis, with those of the other axes before it. No value where
/// Resize would compute something else.
Value as_resize(const Call& call);

/// The transpose of a matrix that a `dequantize` gives, straight from transposed codes, since runtimes find their
/// integer products by that. No value for any other matrix.
Value as_transposed_codes(const Call& call, Value matrix);

/// For a `take` of rows from a table that a `dequantize` gives, which runtimes would carry out whole in each run. It
/// takes the codes first. No value for any other.
Value as_quantized_lookup(const Call& take);

/// Where a `matmul` opens a recurrent layer, replaces the layer's results with those of an LSTM, GRU or RNN.
void replace_recurrent_layer(const Call& matmul);

}  // namespace lockstep::writer

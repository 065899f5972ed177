#pragma once

#include <functional>

#include "mappings/call.h"
#include "ops/recurrent/compose.h"

namespace lockstep::onnx {

/// What sets a quantized recurrent operator apart from the standard one.
struct Recurrence {
  /// As the standard's `W` and `R`.
  Value input_weights;
  Value hidden_weights;
  std::function<decltype(ops::recurrent_layer)> layer;
};

/// All directions of RNN, GRU or LSTM.
SourceValue recurrent(Call& call, ops::RecurrentCell::Kind kind, const Recurrence& recurrence);

}  // namespace lockstep::onnx

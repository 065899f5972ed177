#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "core/graph/graph.h"

// Recurrent layers, composed of plain ops so that they run on every device and have gradients of any order.
namespace lockstep::ops {

/// A loop of `count` steps. `body` gets the step's number and the carried values, and gives the next ones with the
/// same sizes. The count and the number are i64 of rank 0.
Values iterate(Value count, const Values& initial, const std::function<Values(Value, const Values&)>& body);

/// One direction of one layer. Gates are stacked along the rows of the weights in PyTorch's order: input, forget,
/// cell and output for an LSTM; reset, update and new for a GRU.
struct RecurrentCell {
  enum class Kind : uint8_t { Simple, Gru, Lstm };
  using Activation = std::function<Value(Value)>;

  Kind kind = Kind::Simple;
  /// [gates * hidden, features] and [gates * hidden, size of the hidden state].
  Value input_weight;
  Value hidden_weight;
  /// Optional, [gates * hidden].
  Value input_bias;
  Value hidden_bias;
  /// Optional, for an LSTM: [size of the hidden state, hidden].
  Value projection;
  /// Optional, for an LSTM: [3 * hidden] for the input, forget and output gates.
  Value peepholes;
  /// Of the gates; sigmoid where left out.
  Activation gate;
  /// Of the new content, which is all that a simple cell has; tanh where left out.
  Activation candidate;
  /// Of an LSTM's cell state on its way out; tanh where left out.
  Activation output;
  /// Bounds what goes into `gate` and `candidate`.
  std::optional<double> clip;
  /// An LSTM forgets as much as it takes in.
  bool couple_input_and_forget = false;
  /// A GRU resets the product of the hidden state, as PyTorch does, and not the state itself.
  bool reset_after_product = true;
};

/// Both are [batch, size]. Only an LSTM has `cell`.
struct RecurrentState {
  Value hidden;
  Value cell;
};

struct RecurrentResult {
  /// [length, batch, size of the hidden state]
  Value outputs;
  RecurrentState last;
};

/// One step on x[batch, features].
RecurrentState recurrent_step(const RecurrentCell& cell, Value x, const RecurrentState& state);

/// All steps on x[length, batch, features]. With `lengths`, i64[batch], a sequence's state stands still and its
/// outputs are zero from its length on; in reverse it starts at its own end.
RecurrentResult recurrent_layer(const RecurrentCell& cell, Value x, const RecurrentState& initial, bool reverse = false,
                                Value lengths = {});

}  // namespace lockstep::ops

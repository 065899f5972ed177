#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep {

/// The values to generate for an input: from `low` up to, but without, `high`.
struct ValueRange {
  double low = 0;
  double high = 0;
};

/// A tensor input. A nested argument's name is its path, such as "past.0.1".
struct ModelInput {
  std::string name;
  /// A size that is a bare symbol binds it at its first use; every other size is checked.
  TensorType type;
  std::optional<ValueRange> range;
};

/// A buffer or attribute that a call changes.
struct StateVariable {
  std::string name;
  Tensor initial;
};

/// A value that equals a tensor result of a source instruction, so that the two can be compared.
struct Probe {
  Value value;
  OriginPtr origin;
  /// Which of the instruction's tensor results, flattened depth first.
  int result = 0;
};

/// A converted model. The main block's parameters are the inputs, then the state. Its results are the
/// outputs, then the state after the call, then the written inputs after the call.
struct Model {
  std::shared_ptr<Graph> graph;
  std::vector<ModelInput> inputs;
  std::vector<std::string> outputs;
  std::vector<StateVariable> state;
  /// The names of the constants that are trained, as against buffers.
  std::vector<std::string> parameters;
  /// In the order that they are computed.
  std::vector<Probe> probes;
  /// The positions of the inputs that a call writes to.
  std::vector<size_t> written;
};

}  // namespace lockstep

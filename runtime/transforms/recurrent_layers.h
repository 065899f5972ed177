#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "core/graph/rewriter.h"
#include "ops/recurrent/compose.h"

namespace lockstep {

/// One direction of a plain, GRU or LSTM layer without extras, found among the ops that it is stored as.
struct RecurrentLayer {
  enum Result : uint8_t { kOutputs, kLastHidden, kLastCell };

  ops::RecurrentCell cell;
  Value x;
  ops::RecurrentState initial;
  bool reverse = false;
  /// In place of tanh, in a plain cell.
  bool uses_relu = false;
  /// The graph's values that are its results. Those that nothing reads may be missing.
  std::vector<std::pair<Value, Result>> results;
  /// Its nodes in the main block that depend on the first, which is the product of `x`.
  std::vector<const Node*> nodes;
};

/// The layer that starts at `node`, if there is one. `uses` are those of the node's graph.
std::optional<RecurrentLayer> recurrent_layer_from(const Node& node, const Uses& uses);

}  // namespace lockstep

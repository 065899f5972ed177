#pragma once

#include <optional>
#include <vector>

#include "core/graph/model.h"
#include "parity/locate/layer_scan.h"

namespace lockstep::parity {

/// The native ops behind one intermediate, as a model of their own with fixed sizes and no draws.
struct IsolatedOp {
  Model model;
  /// What those ops read when fed the reference's values.
  std::vector<Tensor> inputs;
  Tensor expected;
  Tensor actual;
};

/// Nothing where the other side does not run its graph, or computes nothing for that intermediate.
std::optional<IsolatedOp> cut_piece(const Trials& trials, const LayerScan& scan, size_t position);

}  // namespace lockstep::parity

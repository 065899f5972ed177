#pragma once

#include <optional>
#include <vector>

#include "core/model.h"
#include "parity/locate/survey.h"

namespace lockstep::parity {

/// The native ops behind one intermediate, as a model of their own with fixed sizes and no draws.
struct Piece {
  Model model;
  /// What those ops read when fed the reference's values.
  std::vector<Tensor> inputs;
  Tensor expected;
  Tensor actual;
};

/// Nothing where the other side does not run its graph, or computes nothing for that intermediate.
std::optional<Piece> cut_piece(const Trials& trials, const Survey& survey, size_t position);

}  // namespace lockstep::parity

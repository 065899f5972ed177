#pragma once

#include <optional>
#include <string>
#include <vector>

#include "parity/engines/engine.h"

namespace lockstep::parity {

/// All that it takes to make a call again.
struct Stimulus {
  size_t index = 0;
  /// The reference's.
  std::vector<Tensor> inputs;
  uint64_t seed = 0;
  std::vector<Draw> draws;
};

/// One call of both sides.
struct Trial : Stimulus {
  /// Where the values come from, for the report.
  std::string values;
  EngineResult reference;
  EngineResult other;
  /// Why the other side gave nothing comparable.
  std::optional<std::string> failure;
};

/// Whether two intermediates are one result of one instruction.
inline bool same_place(const Intermediate& a, const Intermediate& b) {
  return a.origin.instruction == b.origin.instruction && a.result == b.result && a.origin.op == b.origin.op &&
         a.origin.module == b.origin.module;
}

/// What a call does besides running.
struct CallOptions {
  Observer observer;
  std::optional<GradientRequest> gradients;
  std::vector<int64_t> exposed;
};

}  // namespace lockstep::parity

#pragma once

#include <cstdint>
#include <vector>

#include "runtime/generation/generation.h"
#include "runtime/generation/step.h"

namespace lockstep {

/// Runs a model that is one step of a generation, keeping its past from call to call and running its encoder once.
/// Any number of generations may go on at once, and they share weights and plans.
class Decoder {
 public:
  explicit Decoder(const Model& model, const SessionOptions& options = {}) : Decoder(split_step(model), options) {}

  /// The inputs that stay the same throughout a generation. There are none without an encoder.
  const std::vector<ModelInput>& source() const { return start_.model().inputs; }

  /// For `batch` inputs, with `copies` neighbouring rows for each.
  Generation start(const NamedTensors& source, int64_t batch, int64_t copies = 1) const;

 private:
  Decoder(SplitStep split, const SessionOptions& options);

  Session start_;
  Runner step_;
};

}  // namespace lockstep

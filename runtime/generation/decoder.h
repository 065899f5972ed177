#pragma once

#include <cstdint>
#include <vector>

#include "runtime/api/runner.h"
#include "runtime/generation/step.h"

namespace lockstep {

/// Runs a model that is one step of a generation, keeping its past from call to call and running its encoder once.
/// Any number of generations may go on at once, and they share weights and plans.
class Decoder {
 public:
  explicit Decoder(const Model& model, const SessionOptions& options = {}) : Decoder(split_step(model), options) {}

  /// The inputs that stay the same throughout a generation. There are none without an encoder.
  const std::vector<ModelInput>& source() const { return start_.model().inputs; }

  /// A generation for `batch` inputs, with `copies` neighbouring rows for each. Each call of the runner takes the next
  /// tokens, and gives their logits.
  Runner start(const NamedTensors& source, int64_t batch, int64_t copies = 1) const;

  /// Gives each row the past of its parent, as a beam search does. A parent is a row for the same input, and must be
  /// its own parent.
  void branch(Runner& generation, const std::vector<int64_t>& parents) const;

 private:
  Decoder(SplitStep split, const SessionOptions& options);

  /// How many of the step's state variables are its past.
  size_t past_count() const { return step_.model().state.size() - start_.model().outputs.size(); }

  Session start_;
  Runner step_;
};

}  // namespace lockstep

#pragma once

#include <memory>
#include <optional>

#include "parity/trials/trials.h"

namespace lockstep::parity {

/// Repeats trials on one side, each with its own draws and from the state that those before it left.
class Replay {
 public:
  Replay(const Trials& trials, Side side, std::optional<DType> widen_to = std::nullopt)
      : trials_(trials), side_(std::move(side)), widen_to_(widen_to) {}

  const Side& side() const { return side_; }

  EngineResult run(const Stimulus& stimulus, const CallOptions& options = {});
  /// With draws of its own.
  EngineResult run_with_seed(const Stimulus& stimulus, uint64_t seed);
  /// The instance as it is just before a trial.
  Instance& before(const Stimulus& stimulus, bool observed);

 private:
  EngineResult call(const Stimulus& stimulus, DrawTape& tape, const CallOptions& options);

  const Trials& trials_;
  Side side_;
  std::optional<DType> widen_to_;
  std::unique_ptr<Instance> instance_;
  bool is_observed_ = false;
  /// How many calls of the history the instance has made.
  size_t made_ = 0;
};

}  // namespace lockstep::parity

#include "parity/trials/replay.h"

#include <algorithm>

namespace lockstep::parity {

Instance& Replay::before(const Stimulus& stimulus, bool observed) {
  const std::vector<Stimulus>& history = trials_.history();
  const auto earlier =
      static_cast<size_t>(std::ranges::lower_bound(history, stimulus.index, {}, &Stimulus::index) - history.begin());
  if (!instance_ || made_ > earlier || observed != is_observed_) {
    instance_.reset();
    instance_ = side_.engine->start(widen_to_);
    is_observed_ = observed;
    made_ = 0;
  }
  CallOptions options;
  if (observed) options.observer = [](const Intermediate&, Tensor&) {};
  for (; made_ < earlier; ++made_) {
    DrawTape tape(history[made_].seed, history[made_].draws);
    call_side(side_, *instance_, history[made_], tape, options);
  }
  return *instance_;
}

EngineResult Replay::call(const Stimulus& stimulus, DrawTape& tape, const CallOptions& options) {
  const bool is_other = side_.engine == trials_.sides().other.engine;
  try {
    Instance& instance = before(stimulus, static_cast<bool>(options.observer));
    if (made_ < trials_.history().size() && trials_.history()[made_].index == stimulus.index) ++made_;
    EngineResult result = call_side(side_, instance, stimulus, tape, options);
    trials_.state().complete(instance, is_other, result.state);
    return result;
  } catch (const Error& error) {
    instance_.reset();
    // The reference took these inputs before, so they are not at fault.
    if (error.code() != ExitCode::BadInput || side_.engine != trials_.sides().reference.engine) throw;
    throw Error(ExitCode::Inconclusive, error.what());
  }
}

EngineResult Replay::run(const Stimulus& stimulus, const CallOptions& options) {
  DrawTape tape(stimulus.seed, stimulus.draws);
  return call(stimulus, tape, options);
}

EngineResult Replay::run_with_seed(const Stimulus& stimulus, uint64_t seed) {
  DrawTape tape(seed);
  return call(stimulus, tape, {});
}

}  // namespace lockstep::parity

#include "parity/trials/replay.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

namespace lockstep::parity {
namespace {

/// An op-by-op run frees large aligned blocks between small ones that stay, and glibc cannot use such holes again. Left
/// alone, they would add up to all the intermediates.
Observer returning_memory(Observer observer) {
  constexpr int64_t kBytesBetweenTrims = int64_t{16} << 20;
  return [observer = std::move(observer), bytes = int64_t{0}](const Intermediate& intermediate, Tensor& value) mutable {
    observer(intermediate, value);
    bytes += value.byte_size();
    if (bytes < kBytesBetweenTrims) return;
    bytes = 0;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  };
}

}  // namespace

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
  Extras extras;
  if (observed) extras.observer = [](const Intermediate&, Tensor&) {};
  for (; made_ < earlier; ++made_) {
    DrawTape tape(history[made_].seed, history[made_].draws);
    call_side(side_, *instance_, history[made_], tape, extras);
  }
  return *instance_;
}

EngineResult Replay::call(const Stimulus& stimulus, DrawTape& tape, const Extras& extras) {
  const bool is_other = side_.engine == trials_.sides().other.engine;
  try {
    Instance& instance = before(stimulus, static_cast<bool>(extras.observer));
    if (made_ < trials_.history().size() && trials_.history()[made_].index == stimulus.index) ++made_;
    EngineResult result = call_side(side_, instance, stimulus, tape, extras);
    trials_.state().complete(instance, is_other, result.state);
    return result;
  } catch (const Error& error) {
    instance_.reset();
    // The reference took these inputs before, so they are not at fault.
    if (error.code() != ExitCode::BadInput || side_.engine != trials_.sides().reference.engine) throw;
    throw Error(ExitCode::Inconclusive, error.what());
  }
}

EngineResult Replay::run(const Stimulus& stimulus, Extras extras) {
  if (extras.observer) extras.observer = returning_memory(std::move(extras.observer));
  DrawTape tape(stimulus.seed, stimulus.draws);
  return call(stimulus, tape, extras);
}

EngineResult Replay::run_with_seed(const Stimulus& stimulus, uint64_t seed) {
  DrawTape tape(seed);
  return call(stimulus, tape, {});
}

}  // namespace lockstep::parity

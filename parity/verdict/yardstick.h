#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "parity/trials/path.h"
#include "parity/trials/replay.h"
#include "parity/verdict/spread.h"

// The runs that show how the reference rounds: one in float64, and a few with noise. All of them take the decisions of
// the reference's own run, since one that fell the other way would move the result by far more than rounding does.
namespace lockstep::parity {

/// What is compared: the outputs, state and written inputs, or the gradients; as the model is, or widened.
struct Stage {
  std::optional<DType> widen_to;
  bool gradients = false;
};

/// A value to put in the place of an intermediate.
struct Pin {
  /// Which elements it replaces. The others keep their rounding.
  enum class Where : uint8_t { Everywhere, AtJumps, AtZeros };

  Intermediate place;
  Tensor value;
  Where where = Where::Everywhere;
  /// As the side that made the value says.
  NearSteps near_steps;
};
/// By position among a run's intermediates.
using Pins = std::map<size_t, Pin>;

/// The engines for those runs in one stage. That is the reference. For what it cannot do, it is its graph; and the
/// other side's graph only where the reference is a recording.
class Gauges {
 public:
  struct Gauge {
    Gauge(const Trials& trials, const Side& side, std::optional<DType> widen_to, bool gradients);

    bool goes_op_by_op;
    Replay quiet;
    Replay noisy;
    Replay wide;
  };

  Gauges(const Trials& trials, Stage stage);

  const Trials& trials() const { return trials_; }
  const Stage& stage() const { return stage_; }
  /// Either may be null.
  Gauge* reference() const { return reference_.get(); }
  Gauge* graph();
  /// The other side, or its graph, in float64; null where that would show nothing new.
  Replay* other_in_float64();

 private:
  Side graph_of(const Side& side);

  const Trials& trials_;
  Stage stage_;
  std::vector<std::unique_ptr<Engine>> engines_;
  std::unique_ptr<Gauge> reference_;
  std::unique_ptr<Gauge> graph_;
  std::optional<Replay> other_;
};

/// Those runs for one trial, each made when it is first needed.
class Yardstick {
 public:
  /// The tensors to compare, from the result of a run.
  using Reader = std::function<std::vector<Tensor>(const EngineResult&)>;

  /// With `handed`, the reference goes on from those values, and what it had itself in their places follows the
  /// reader's tensors.
  Yardstick(Gauges& gauges, const Stimulus& stimulus, CallOptions options, Reader read, Pins handed = {});

  /// The run without noise. Empty where nothing can make it.
  const std::vector<Tensor>& quiet();
  /// One for each tensor of `reference`, which must be the same in each call. Null for one that cannot be measured.
  const Spread* spread(const std::vector<Tensor>& reference, size_t position);
  /// Makes further runs until there have been `count` with this noise.
  void reach(Noise kind, int count);

 private:
  struct Run {
    std::vector<Tensor> tensors;
    Path path;
  };

  /// `pins` are by their positions in the quiet run. One in another dtype finds them `along` its path.
  Run run(Gauges::Gauge& gauge, Replay& replay, const Pins& pins, const Path* along, NoiseSource* noise,
          const Observer& also = {}) const;
  Run run_quietly(Gauges::Gauge& gauge, Pins& pins) const;
  std::vector<Tensor> run_in_float64(Gauges::Gauge& gauge);
  void start(const std::vector<Tensor>& reference);

  Gauges& gauges_;
  const Stimulus& stimulus_;
  CallOptions options_;
  Reader read_;
  Pins handed_;
  Gauges::Gauge* gauge_ = nullptr;
  Pins pins_;
  std::optional<Run> quiet_;
  std::vector<std::optional<Spread>> spreads_;
  std::map<Noise, int> runs_;
  /// Noise in the ops has made the model fail or take another way, as where floats hold sizes.
  bool is_fragile_ = false;
};

}  // namespace lockstep::parity

#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parity/trials/inputs.h"
#include "parity/trials/sides.h"
#include "parity/verify.h"

namespace lockstep::parity {

/// All that one call gives.
struct Outcome : EngineResult {};

/// One call of both sides.
struct Trial {
  std::vector<Tensor> inputs;
  /// Where the values come from, for the report.
  std::string values;
  uint64_t seed = 0;
  std::vector<Draw> draws;
  Outcome reference;
  Outcome other;
  size_t index = 0;
};

/// The trials of a verification: chooses their inputs, and runs both sides on each with the same draws.
class Trials {
 public:
  /// Runs all that the options ask for, adding to the report's trials, draw sites and warnings.
  Trials(const Sides& sides, const VerifyOptions& options, Report& report);

  const Sides& sides() const { return sides_; }
  const VerifyOptions& options() const { return options_; }
  const Trial& operator[](size_t index) const { return trials_.at(index); }
  /// Those that both sides completed.
  size_t size() const { return trials_.size() - (failure_ ? 1 : 0); }

  /// Why the other side gave nothing comparable in the trial at `size()`, which the reference completed.
  const std::optional<std::string>& failure() const { return failure_; }
  const std::vector<DrawConflict>& conflicts() const { return conflicts_; }

  /// Adds a trial like the first, for an output that has too few values. False where there can be no more.
  bool add_one();

  /// For each output of the first trial, whether it changes on either side with the seed.
  std::vector<bool> outputs_that_draws_reach() const;

  /// Tells the user of a step that starts.
  void announce(const std::string& step) const;
  /// Adds a warning to the report, unless it has that one.
  void warn(const std::string& warning) const;

 private:
  enum class Result : uint8_t { Ran, ReferenceRejects, OtherDeclines };

  void add_generated(int nth);
  void add_edge_values();
  /// With `required`, throws what would make it skip the trial.
  Result run(std::vector<Tensor> inputs, std::string values, bool required);
  void restart();
  void note_draws(const DrawTape& tape);

  const Sides& sides_;
  const VerifyOptions& options_;
  Report& report_;
  InputGenerator generator_;
  std::unique_ptr<Instance> reference_;
  std::unique_ptr<Instance> other_;
  std::deque<Trial> trials_;
  std::optional<std::string> failure_;
  std::vector<DrawConflict> conflicts_;
  /// Why the last trial that was skipped was.
  std::string rejection_;
  int added_ = 0;
  mutable int steps_done_ = 0;
  int steps_planned_ = 0;
};

/// What a repeated trial does besides running.
struct Extras {
  Observer observer;
  std::optional<GradientRequest> gradients;
  std::vector<int64_t> exposed;
};

/// Repeats trials on one side, each with its own draws and from the state that those before it left.
/// Where another framework cannot do so, it throws an error with the code for inconclusive.
class Runner {
 public:
  Runner(const Trials& trials, Side side, std::optional<DType> widen_to)
      : trials_(trials), side_(std::move(side)), widen_to_(widen_to) {}

  Outcome run(size_t trial, const Extras& extras = {});
  /// The instance as it is just before a trial.
  Instance& before(size_t trial, bool observed);

 private:
  const Trials& trials_;
  Side side_;
  std::optional<DType> widen_to_;
  std::unique_ptr<Instance> instance_;
  size_t next_ = 0;
};

}  // namespace lockstep::parity

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "parity/trials/trials.h"
#include "parity/verdict/judge.h"

namespace lockstep::parity {

/// What is compared: the outputs and the state, or the gradients; as the model is, or widened.
struct Stage {
  std::optional<DType> widen_to;
  bool gradients = false;
};

/// One stage's verdicts over all trials.
class Comparison {
 public:
  /// Adds trials where an output has too few values to tell rounding from a fault.
  Comparison(Trials& trials, Stage stage);

  const Trials& trials() const { return trials_; }
  const Stage& stage() const { return stage_; }
  /// The side whose float64 run both are measured against.
  const Side& yardstick_side() const { return float64_is_others_ ? sides_.other : sides_.reference; }
  bool float64_is_others() const { return float64_is_others_; }
  std::vector<Judgement>& judgements() { return judgements_; }
  /// How many of the judgements, the last ones, are on state.
  size_t state_count() const { return state_count_; }
  /// The reference's gradients for which the other side has no parameter of that name.
  const std::vector<std::string>& unpaired_gradients() const { return unpaired_gradients_; }
  /// In order.
  std::vector<size_t> failing_trials() const;

  const Outcome& reference(size_t trial);
  const Outcome& other(size_t trial);
  /// What to ask a side for, so that it gives what this stage compares.
  Extras extras_for(const Side& side, size_t trial) const;

  /// The verdict on a single pair of outcomes. `float64` gives the yardstick side's outcome, or null.
  bool agree(const Outcome& reference, const Outcome& other, const std::function<const Outcome*()>& float64) const;
  /// The same against a trial's own reference.
  bool agrees_with_reference(size_t trial, const Outcome& other);

 private:
  /// One side's trials in float64, each run when first asked for.
  struct Float64Outcomes {
    const Side& side;
    Runner runner;
    std::map<size_t, std::optional<Outcome>> outcomes;
  };

  void judge_all();
  /// Null where the side cannot run so.
  const Outcome* in_float64(Float64Outcomes& runs, size_t trial);
  Float64Outcomes& yardstick() { return float64_is_others_ ? other_float64_ : reference_float64_; }
  Float64Run float64_output(Float64Outcomes& runs, size_t position);
  /// The tensors of `outcome` that answer to those of `reference`. No tensor where it has none.
  NamedTensors line_up(const Outcome& reference, const Outcome& outcome, bool is_other) const;
  Rule rule_for(const std::string& name, const std::map<std::string, double>& noise_floors) const;
  std::vector<Tensor> cotangents(size_t trial) const;

  Trials& trials_;
  const Sides& sides_;
  Stage stage_;
  Runner reference_runner_;
  Runner other_runner_;
  Float64Outcomes reference_float64_;
  Float64Outcomes other_float64_;
  bool float64_is_others_;
  std::map<size_t, Outcome> reference_;
  std::map<size_t, Outcome> other_;
  std::vector<Judgement> judgements_;
  size_t state_count_ = 0;
  std::vector<std::string> unpaired_gradients_;
};

/// Whether a single pair of tensors passes, where there are no other trials to take more values from.
bool passes_alone(const Compared& compared, const Rule& rule);

}  // namespace lockstep::parity

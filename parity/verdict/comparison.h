#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "parity/verdict/measure.h"
#include "parity/verdict/slots.h"

namespace lockstep::parity {

class Examination;

/// One stage over all trials. It gathers the evidence on each tensor.
class Comparison {
 public:
  Comparison(const Trials& trials, Stage stage);

  const Trials& trials() const { return gauges_.trials(); }
  const Stage& stage() const { return gauges_.stage(); }

  /// Keeps what a trial has shown.
  void record(const Examination& examination);
  /// In the order that they were first met.
  std::vector<TensorEvidence> take_evidence();

 private:
  friend class Examination;

  struct Tally {
    TensorEvidence evidence;
    StatisticsSum sum;
    double cleared = 0;
    /// Of the first trial, and whether the other side has given anything else since.
    Compared first;
    bool other_has_changed = false;

    void note_change(const Compared& pair);
  };
  Tally& tally_of(const Slot& slot);

  Gauges gauges_;
  Replay reference_;
  Replay other_;
  std::map<std::pair<Part, std::string>, Tally> tallies_;
  std::vector<Tally*> order_;
};

/// One stage of one trial.
class Examination {
 public:
  /// Runs the two sides where the stage calls for more than the trial did, and compares them.
  Examination(Comparison& comparison, std::shared_ptr<const Trial> trial);
  Examination(const Examination&) = delete;
  Examination& operator=(const Examination&) = delete;

  const Trials& trials() const { return comparison_.trials(); }
  const Stage& stage() const { return comparison_.stage(); }
  const Trial& trial() const { return *trial_; }
  const EngineResult& reference() const { return reference_; }
  const EngineResult& other() const { return other_; }
  const Slots& slots() const { return slots_; }
  const std::vector<Compared>& compared() const { return compared_; }
  /// In the order of the slots. None where the other side failed.
  std::vector<Sample>& samples() { return samples_; }
  const std::vector<Sample>& samples() const { return samples_; }

  /// What to ask a side for, so that it gives what this stage compares.
  CallOptions options_for(const Side& side) const;

  /// Adds to the samples how their differences stand to the reference's rounding.
  void measure();
  bool has_mismatch() const;

  /// Whether the reference gives its result op by op too. What such runs prove is otherwise about another model.
  bool holds_op_by_op();
  /// Whether another result of the other side would pass by Lockstep's own rules.
  bool agrees(const EngineResult& other);
  /// The same where the reference goes on from the `handed` values, which must be right to rounding themselves.
  bool agrees_when_handed(const Pins& handed, const EngineResult& other, const CallOptions& options);

 private:
  EngineResult run(Replay& replay, const EngineResult& as_tried) const;
  std::vector<Tensor> cotangents() const;
  std::vector<Compared> line_up(const std::vector<Tensor>& references, const std::vector<Tensor>& others) const;
  bool agree(const std::vector<Compared>& compared, Yardstick& yardstick) const;

  Comparison& comparison_;
  std::shared_ptr<const Trial> trial_;
  EngineResult reference_;
  EngineResult other_;
  Slots slots_;
  Yardstick yardstick_;
  std::vector<Compared> compared_;
  std::vector<Sample> samples_;
};

}  // namespace lockstep::parity

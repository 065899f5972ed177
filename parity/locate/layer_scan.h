#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "parity/locate/value_store.h"
#include "parity/trials/replay.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {

/// What the other side computes for one of the reference's intermediates.
struct Counterpart {
  Intermediate intermediate;
  /// Among the other side's intermediates.
  int64_t position = 0;
  DType dtype = DType::F32;
  Dims dims;
  /// The error when it is fed the reference's inputs, and that over what rounding allows.
  Distance own;
  double severity = 0;
  bool agrees = false;
  /// The rest of the run read the reference's value in its place.
  bool replaced = false;
  /// The error when both sides run freely.
  std::optional<Distance> accumulated;
};

/// One trial op by op. It pairs the reference's intermediates with the other side's, and feeds each op of the other
/// side the reference's own inputs, so that an op's own error stands apart from what it inherits.
class LayerScan {
 public:
  /// `trial` must outlive it.
  LayerScan(const Trials& trials, const Trial& trial, std::optional<DType> widen_to);

  const Trial& trial() const { return trial_; }
  std::optional<DType> widen_to() const { return widen_to_; }
  Replay replay_other() const { return {trials_, trials_.sides().other, widen_to_}; }
  /// The reference's intermediates. Everything here goes by position among them.
  const ValueStore& values() const { return values_; }
  const std::optional<Counterpart>& counterpart(size_t position) const { return counterparts_.at(position); }
  /// The largest errors that rounding in the op itself explains.
  Distance allowed(size_t position, const Distance& measured) const;

  /// Whether it agrees, or all that is computed from it does. No difference there reaches an output.
  bool is_cleared(size_t position) const { return cleared_.at(position); }
  /// The ops whose own error rounding does not explain, in order.
  std::vector<size_t> faults() const;
  bool has_clear_fault() const;
  /// The ops just before one that have no counterpart, nearest first.
  std::vector<size_t> unpaired_before(size_t position) const;
  bool other_has_module(const std::string& module) const;
  /// The other side's op just before a counterpart, where the reference has neither its value nor its module.
  std::optional<Origin> extra_op_before(const Counterpart& counterpart) const;

  /// What the other side gave op by op: fed the reference's values, and freely. Nothing where it failed.
  const std::optional<EngineResult>& fed_outcome() const { return fed_outcome_; }
  const std::optional<EngineResult>& free_outcome() const { return free_outcome_; }

  /// Feeds the other side the reference's values as the scan did.
  Observer feeding_observer() const;

 private:
  struct Candidate {
    size_t position = 0;
    Tensor value;
    Distance error;
    double severity = 0;
  };

  /// One of the other side's intermediates.
  struct Passed {
    Origin origin;
    DType dtype = DType::F32;
    int64_t count = 0;
  };

  void measure_noise();
  void pair_up();
  void confirm_suspects();
  bool trace_back(size_t position);
  void measure_accumulated();
  void find_cleared();
  std::optional<EngineResult> run_other(const Observer& observer) const;

  void consider(int64_t position, const Intermediate& intermediate, Tensor& value);
  Candidate compare(size_t position, const Intermediate& intermediate, const Tensor& value) const;
  std::optional<size_t> find_twin(const Intermediate& intermediate, const Fingerprint& fingerprint) const;
  std::optional<Candidate> find_tied(const Intermediate& intermediate, const Tensor& value) const;
  std::optional<Candidate> find_equal(const Intermediate& intermediate, const Tensor& value,
                                      const Fingerprint& fingerprint) const;
  std::optional<size_t> find_similar(const Intermediate& intermediate, const Tensor& value,
                                     const Fingerprint& fingerprint) const;

  const Trials& trials_;
  const Policy& policy_;
  const Trial& trial_;
  std::optional<DType> widen_to_;
  ValueStore values_;
  std::map<int64_t, std::vector<size_t>> by_instruction_;
  std::map<std::pair<DType, int64_t>, std::vector<size_t>> by_size_;
  /// The reference's own error in each op, against that op in float64.
  std::vector<std::optional<Distance>> noise_;
  std::vector<std::optional<Counterpart>> counterparts_;
  std::vector<bool> cleared_;
  /// Pairs that were only alike, and have proved to be where the two sides part.
  std::map<int64_t, size_t> confirmed_;
  /// What was put in the place of each of the other side's values.
  std::map<int64_t, size_t> replacements_;
  std::vector<Passed> passed_;
  std::optional<EngineResult> fed_outcome_;
  std::optional<EngineResult> free_outcome_;
};

/// An operator's name without its namespace, letter case and underscores, so that frameworks agree on it: "leakyrelu".
std::string plain_op_name(const Origin& origin);

}  // namespace lockstep::parity

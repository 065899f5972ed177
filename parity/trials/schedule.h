#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "parity/trials/integer_inputs.h"
#include "parity/trials/value_search.h"
#include "parity/trials/variation.h"

namespace lockstep::parity {

/// Chooses the inputs of each trial: the user's, then generated ones, then those that the graphs steer it to.
class Schedule {
 public:
  /// Takes each trial as it is made; false once the two sides are known to differ.
  using Examine = std::function<bool(const std::shared_ptr<Trial>&)>;

  Schedule(Trials& trials, Examine examine);

  void run();
  Coverage coverage() const;
  /// How many trials were the user's own.
  size_t given() const { return given_; }
  /// The sizes of the last trial.
  const SizeChoice& last_sizes() const { return last_sizes_; }

 private:
  Trials::Attempt attempt(std::vector<Tensor> inputs, const std::string& values,
                          Trials::Need need = Trials::Need::Optional);
  /// Generated, or made of the user's first where those are all that was asked for. Nothing where a size is negative.
  std::optional<std::vector<Tensor>> inputs_at(const SizeChoice& sizes, InputValues values = InputValues::Ordinary);
  Trials::Attempt attempt_at(const SizeChoice& sizes, const std::string& values);

  void add_given();
  void add_first();
  void add_small_sizes();
  void add_other_sizes(int nth, bool may_keep_sizes);
  void add_edge_values();
  void steer_sizes();
  void steer_integers();
  void steer_values();
  void shake_outputs();
  void add_further_calls();
  /// Runs steered trials until the budget is spent.
  ValueSearch::Try steered(std::string purpose);

  Trials& trials_;
  const Sides& sides_;
  const VerifyOptions& options_;
  Examine examine_;
  InputGenerator generator_;
  IntegerInputs integers_;
  IntegerInputs::Basis basis_ = IntegerInputs::Basis::Tables;
  Targets targets_;
  Variation variation_;
  /// The first trial's, from which steered ones are made.
  std::vector<Tensor> start_;
  SizeChoice start_sizes_;
  /// Generated values may mean nothing to the model, so further trials are made of `start_`.
  bool keeps_to_start_ = false;
  std::set<SizeChoice> tried_;
  SizeChoice last_sizes_;
  size_t given_ = 0;
  bool agrees_ = true;
};

}  // namespace lockstep::parity

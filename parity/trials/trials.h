#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parity/trials/sides.h"
#include "parity/trials/state_pairs.h"
#include "parity/trials/trial.h"
#include "parity/verdict/policy.h"
#include "parity/verify.h"

namespace lockstep::parity {

/// Calls both sides in turn with the same inputs and draws. It keeps a call only where later ones may depend on it.
class Trials {
 public:
  /// It adds to the report's trials, draw sites and warnings.
  Trials(const Sides& sides, const VerifyOptions& options, const Policy& policy, Report& report);

  enum class Need : uint8_t {
    Optional,  ///< Either side may refuse the inputs.
    Taken,     ///< The reference may, and the other side must not.
    Required,
  };

  struct Attempt {
    /// Null where a side refused.
    std::shared_ptr<Trial> trial;
    bool reference_rejects = false;
    std::string refusal;
  };

  /// Throws bad input where a side refuses that must not.
  Attempt run(std::vector<Tensor> inputs, std::string values, Need need);

  const Sides& sides() const { return sides_; }
  const VerifyOptions& options() const { return options_; }
  const Policy& policy() const { return policy_; }
  size_t count() const { return report_.trials.size(); }
  /// The calls that changed either side.
  const std::vector<Stimulus>& history() const { return history_; }
  const StatePairs& state() const { return state_; }
  const std::vector<DrawConflict>& conflicts() const { return conflicts_; }
  bool has_draws() const { return !report_.draw_sites.empty(); }

  /// For each of a trial's outputs, whether it changes on either side with the seed.
  std::vector<bool> outputs_that_draws_reach(const Trial& trial) const;

  /// Tells the user of a step that starts.
  void announce(const std::string& step) const;
  /// Adds a warning to the report, unless it has that one.
  void warn(const std::string& warning) const;

 private:
  /// Starts both sides again, and brings them to where they were.
  void restart();
  void note_draws(const DrawTape& tape);
  void note_state(Trial& trial);

  const Sides& sides_;
  const VerifyOptions& options_;
  const Policy& policy_;
  Report& report_;
  std::unique_ptr<Instance> reference_;
  std::unique_ptr<Instance> other_;
  StatePairs state_;
  std::vector<Stimulus> history_;
  std::vector<DrawConflict> conflicts_;
};

/// One call of an instance of `side`.
EngineResult call_side(const Side& side, Instance& instance, const Stimulus& stimulus, DrawTape& tape,
                       const CallOptions& options = {});

}  // namespace lockstep::parity

#pragma once

#include <optional>
#include <vector>

#include "app/precision/examples.h"

namespace lockstep::precision {

/// Holds a candidate against the wide model, on the examples of the search. It gives no verdict: it foretells one.
class Judge {
 public:
  /// For each example: the outputs, the state and the written inputs. Empty where the model has failed.
  using Results = std::vector<std::vector<Tensor>>;

  struct Assessment {
    /// Of the worst floating result, in decibels.
    double sqnr = 0;
    bool meets_budget = false;
    /// With room for other examples to come out worse by chance.
    bool has_margin = false;
    /// The large examples meet the budget for others that are far from it.
    bool loses_examples = false;
  };

  /// It drops the examples whose results would take too much memory. `rule` gives the budget and the tolerance.
  Judge(const Model& wide, std::vector<Example> examples, const VerifyOptions& rule, SessionOptions options);

  const std::vector<Example>& examples() const { return examples_; }
  Assessment assess(const Model& candidate) const;

  /// On the first few examples, which are enough to rank the layers.
  Results sample(const Model& candidate) const;
  /// The squared error over the squared values, summed over the results.
  static double noise_between(const Results& reference, const Results& other);

  /// The fastest of a few runs of the first example; nothing where that fails.
  std::optional<double> seconds_of(const Model& candidate) const;

 private:
  Results run(const Model& candidate, size_t count) const;

  std::vector<Example> examples_;
  Budget budget_;
  std::optional<Tolerance> tolerance_;
  SessionOptions options_;
  Results wanted_;
};

}  // namespace lockstep::precision

#include "parity/report/warnings.h"

#include <algorithm>
#include <ranges>

#include "parity/trials/graph_facts.h"
#include "parity/verdict/decide.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

constexpr int kMostBranchWarnings = 5;

void warn_of_unused_inputs(const Trials& trials) {
  const Sides& sides = trials.sides();
  const std::vector<ModelInput>& inputs = sides.reference.subject().inputs;
  std::vector<bool> used(inputs.size(), false);
  for (const Side* side : {&sides.reference, &sides.other}) {
    const std::shared_ptr<const Model>& graph = side->subject().graph;
    if (!side->can().computes) continue;
    const std::vector<bool> counts = graph ? inputs_that_count(*graph) : std::vector(side->positions.size(), true);
    for (size_t i = 0; i < side->positions.size(); ++i)
      used[side->positions[i]] = used[side->positions[i]] || counts[i];
  }
  for (size_t i = 0; i < used.size(); ++i) {
    if (!used[i]) trials.warn(format_text("No output depends on the values of input {}.", inputs[i].name));
  }
}

/// A trace that has a size frozen in it need not fail at another: `x.view(len(x), -1)` just gives the wrong shape.
void warn_of_frozen_sizes(const Trials& trials, const Model& model) {
  const auto some_output_has = [&](const Expr& size) {
    return std::ranges::any_of(model.graph->main().results, [&](Value result) {
      return std::ranges::any_of(result.shape(), [&](const Expr& own) { return identical(own, size); });
    });
  };
  for (const ModelInput& input : model.inputs) {
    for (const Expr& size : input.type.shape) {
      const std::optional<Expr> example = size.symbol_name() != nullptr ? size.example() : std::nullopt;
      if (!example || example->integer() < 2 || some_output_has(size) || !some_output_has(*example)) continue;
      trials.warn(format_text(
          "The trace may be frozen to its example's size: an output has the fixed size {}, and none has {}.", *example,
          size));
    }
  }
}

void warn_of_untaken_branches(const Trials& trials, const Coverage& coverage) {
  for (const Coverage::Gap& gap :
       coverage.unreached | std::views::filter(&Coverage::Gap::is_control) | std::views::take(kMostBranchWarnings)) {
    const std::string place = to_string(gap.origin);
    trials.warn(format_text(
        "The condition of a {}{} was never {}, so what it guards is not verified. Give --inputs that make it so.",
        gap.kind, place.empty() ? "" : " " + place, gap.outcome));
  }
}

void warn_of_loose_tolerance(const Trials& trials, const TensorEvidence& output) {
  const double largest = output.statistics.reference_max;
  if (!trials.policy().tolerance || largest == 0 || trials.policy().tolerance->at(largest) < largest) return;
  trials.warn(format_text("The tolerance would pass zeros for output {}, whose largest value is {}.", output.name,
                          brief(largest)));
}

/// A budget holds for all values together, so the largest speak for the rest.
void warn_of_hidden_losses(const Trials& trials, const TensorEvidence& output) {
  const Budget& budget = trials.policy().budget;
  if (!budget.is_given() || output.samples.front().epsilon == 0) return;
  if (const int64_t lost = lost_trials(output, trials.policy()); lost > 0) {
    trials.warn(
        format_text("Output {} meets the budget, but is far from it in {}.", output.name, count_of(lost, "trial")));
  }
  const Statistics& statistics = output.statistics;
  if (!budget.top1 && 2 * statistics.top1_agreeing < statistics.rows) {
    trials.warn(format_text("Output {} meets the budget, but its top-1 agrees in only {} of {}; see --min-top1.",
                            output.name, statistics.top1_agreeing, count_of(statistics.rows, "row")));
  }
}

/// A later op may hide a fault on these inputs, and a user's rule may allow it.
void warn_of_faults_inside(const Trials& trials, const Report& report) {
  const auto fault = std::ranges::find(report.layers, LayerStatus::AtFault, &Layer::status);
  if (fault == report.layers.end()) return;
  trials.warn(format_text("The outputs do not fail on these inputs, but an op differs on equal inputs, first {}.",
                          fault->origin));
}

void warn_of_coarse_rounding(const Trials& trials, const TensorEvidence& output) {
  // The trial in which it rounds least is the one that would show a fault.
  double share = HUGE_VAL;
  for (const Sample& sample : output.samples)
    share = std::min(share, sample.rounding ? sample.rounding->share_of_values : 0);
  if (output.has_widened_twin || output.samples.front().epsilon > trials.policy().coarse_share / 2 ||
      !(share > trials.policy().coarse_share && share < trials.policy().drowning_share))
    return;
  trials.warn(
      format_text("The reference's own rounding error is {}% of output {}, so a fault of that size would pass. "
                  "Give --inputs on which the model is better conditioned.",
                  brief(100 * share), output.name));
}

}  // namespace

void warn_of_blind_spots(const Trials& trials, const Evidence& evidence, const Report& report) {
  if (trials.count() == 0) return;
  warn_of_faults_inside(trials, report);
  warn_of_unused_inputs(trials);
  const Subject& reference = trials.sides().reference.subject();
  if (reference.traced && reference.graph) warn_of_frozen_sizes(trials, *reference.graph);
  warn_of_untaken_branches(trials, report.coverage);
  for (const TensorEvidence& tensor : evidence.tensors) {
    if (tensor.part != Part::Output) continue;
    warn_of_loose_tolerance(trials, tensor);
    warn_of_hidden_losses(trials, tensor);
    warn_of_coarse_rounding(trials, tensor);
  }
}

}  // namespace lockstep::parity

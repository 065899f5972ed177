#include "app/generation_check.h"

#include <algorithm>

#include "parity/engines/native/generating_engine.h"

namespace lockstep {
namespace {

Report compare(const LiveGeneration& live, const Engine& other, const SessionOptions& session,
               const VerifyOptions& options) {
  Subject subject{.label = live.model.label, .inputs = live.model.inputs};
  const std::unique_ptr<Engine> reference = live.model.open(subject);
  subject.label = other.subject().label;
  return verify(*reference, *open_generating(subject, *other.subject().graph, session),
                {.seed = options.seed,
                 .inputs = live.examples,
                 .rtol = options.rtol,
                 .atol = options.atol,
                 .threads = options.threads,
                 .on_progress = options.on_progress});
}

}  // namespace

Report with_generations(Report calls, const LiveGeneration& live, const Engine& other, const SessionOptions& session,
                        const VerifyOptions& options) {
  const auto failed = std::ranges::find(calls.trials, Verdict::Mismatch, &TrialReport::verdict);
  if (failed != calls.trials.end() && failed < calls.trials.begin() + static_cast<ptrdiff_t>(calls.examples))
    calls.summary += format_text(" It first shows in {}.", failed->values);
  // A budget holds for all calls together, and says nothing of one step's few logits.
  if (!passes(calls.verdict) || !other.abilities().runs_graph || options.budget.is_given()) return calls;

  Report generations = compare(live, other, session, options);
  if (passes(generations.verdict)) {
    calls.summary += format_text(" So do the {} of {}.", count_of(std::ssize(generations.outputs), "step"),
                                 count_of(std::ssize(generations.trials), "generation"));
    calls.trials.insert(calls.trials.end(), generations.trials.begin(), generations.trials.end());
    if (generations.verdict > calls.verdict)
      std::tie(calls.verdict, calls.rule) = std::pair(generations.verdict, generations.rule);
    return calls;
  }
  const auto step = std::ranges::find_if_not(generations.outputs, passes, &OutputReport::verdict);
  generations.summary =
      format_text("Single calls agree, but a generation does not{}. {}",
                  step == generations.outputs.end() ? "" : ", first in " + step->name, generations.summary);
  generations.warnings = std::move(calls.warnings);
  return generations;
}

}  // namespace lockstep

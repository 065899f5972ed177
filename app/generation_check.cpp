#include "app/generation_check.h"

#include <algorithm>

#include "parity/engines/native/generating_engine.h"

namespace lockstep {
namespace {

Report compare_calls(Engine& reference, Engine& other, const VerifyOptions& options) {
  try {
    return verify(reference, other, options);
  } catch (const Error& error) {
    if (!error.is_broken_guard() || !options.inputs.empty()) throw;
    const std::string_view reason = error.what();
    throw Error::unsupported("{} cannot generate, since its capture does not hold at every step",
                             reference.subject().label)
        .add_line(reason.substr(0, reason.find('\n')));
  }
}

Report compare_generations(const LiveGeneration& live, const Engine& other, const SessionOptions& session,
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

Report verify_decoder(Engine& reference, Engine& other, const LiveGeneration& live, const SessionOptions& session,
                      const VerifyOptions& options) {
  Report calls = compare_calls(reference, other, options);
  const auto failed = std::ranges::find(calls.trials, Verdict::Mismatch, &TrialReport::verdict);
  if (failed != calls.trials.end() && failed < calls.trials.begin() + static_cast<ptrdiff_t>(calls.examples))
    calls.summary += format_text(" It first shows in {}.", failed->values);
  // A budget holds for all calls together, and says nothing of one step's few logits.
  if (!passes(calls.verdict) || !other.abilities().runs_graph || options.budget.is_given()) return calls;

  Report generations = compare_generations(live, other, session, options);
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

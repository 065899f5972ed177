#include "app/generation_check.h"

#include <algorithm>

#include "parity/engines/native/generating_engine.h"
#include "parity/trials/graph_facts.h"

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

/// An engine whose every run is in float32 at least.
class WidenedEngine final : public Engine {
 public:
  explicit WidenedEngine(std::unique_ptr<Engine> engine) : Engine(engine->subject()), engine_(std::move(engine)) {}

  std::string name() const override { return engine_->name() + ", widened"; }
  Abilities abilities() const override { return engine_->abilities(); }
  std::unique_ptr<Instance> start(std::optional<DType> widen_to) override {
    return engine_->start(widen_to.value_or(DType::F32));
  }

 private:
  std::unique_ptr<Engine> engine_;
};

Report compare_generations(const LiveGeneration& live, const Engine& other, const SessionOptions& session,
                           const VerifyOptions& options, bool widens) {
  Subject subject{.label = live.model.label, .inputs = live.model.inputs};
  std::unique_ptr<Engine> reference = live.model.open(subject);
  subject.label = other.subject().label;
  std::unique_ptr<Engine> generating = open_generating(subject, other.subject().graph, session);
  if (widens) {
    reference = std::make_unique<WidenedEngine>(std::move(reference));
    generating = std::make_unique<WidenedEngine>(std::move(generating));
  }
  return verify(*reference, *generating,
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

  const bool widens = parity::has_half_precision(*other.subject().graph) && !options.rtol && !options.atol;
  // A generation shows no intermediates, so a near tie in it cannot be proved. In half precision a mixture of experts
  // has some in every call.
  const bool only_widened = widens && calls.has_near_ties;
  Report generations = compare_generations(live, other, session, options, widens);
  if (widens && !only_widened && passes(generations.verdict))
    generations = compare_generations(live, other, session, options, false);
  if (passes(generations.verdict)) {
    calls.summary +=
        format_text(" So do the {} of {}{}.", count_of(std::ssize(generations.outputs), "step"),
                    count_of(std::ssize(generations.trials), "generation"), only_widened ? ", widened to float32" : "");
    calls.trials.insert(calls.trials.end(), generations.trials.begin(), generations.trials.end());
    if (generations.verdict > calls.verdict)
      std::tie(calls.verdict, calls.rule) = std::pair(generations.verdict, generations.rule);
    return calls;
  }
  const auto step = std::ranges::find_if_not(generations.outputs, passes, &OutputReport::verdict);
  generations.summary =
      format_text("Single calls agree, but a generation does not{}. {}",
                  step == generations.outputs.end() ? "" : ", first in " + step->name, generations.summary);
  if (calls.has_near_ties)
    generations.summary += " Single calls had near ties, which may be the cause: in a generation none can be proved.";
  generations.warnings = std::move(calls.warnings);
  return generations;
}

}  // namespace lockstep

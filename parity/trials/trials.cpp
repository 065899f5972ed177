#include "parity/trials/trials.h"

#include <algorithm>
#include <utility>

#include "parity/trials/replay.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::vector<std::string> describe(const Side& side, const std::vector<Tensor>& inputs) {
  std::vector<std::string> described;
  for (size_t i = 0; i < inputs.size(); ++i)
    described.push_back(side.subject().inputs[i].name + "=" + to_string(inputs[i]));
  return described;
}

bool changes_model(const EngineResult& result) { return !result.state.empty() || result.has_hidden_state; }

}  // namespace

EngineResult call_side(const Side& side, Instance& instance, const Stimulus& stimulus, DrawTape& tape,
                       const CallOptions& options) {
  return instance.call(
      {side.pick(stimulus.inputs), tape, options.observer, options.gradients, options.exposed, stimulus.index});
}

Trials::Trials(const Sides& sides, const VerifyOptions& options, const Policy& policy, Report& report)
    : sides_(sides), options_(options), policy_(policy), report_(report), state_(sides) {}

void Trials::announce(const std::string& step) const {
  const auto done = static_cast<int>(count());
  const int given = options_.examples ? options_.example_count : static_cast<int>(options_.inputs.size());
  const int planned = std::max(given, options_.trials.value_or(given > 0 ? 0 : kDefaultTrials));
  if (options_.on_progress) options_.on_progress(done, std::max(planned, done) + 1, step);
}

void Trials::warn(const std::string& warning) const {
  if (std::ranges::find(report_.warnings, warning) == report_.warnings.end()) report_.warnings.push_back(warning);
}

void Trials::restart() {
  for (const auto& [side, instance] : {std::pair(&sides_.reference, &reference_), std::pair(&sides_.other, &other_)}) {
    instance->reset();
    *instance = side->engine->start(std::nullopt);
    for (const Stimulus& stimulus : history_) {
      DrawTape tape(stimulus.seed, stimulus.draws);
      call_side(*side, **instance, stimulus, tape);
    }
  }
}

Trials::Attempt Trials::run(std::vector<Tensor> inputs, std::string values, Need need) {
  const std::vector<std::string> types = describe(sides_.reference, inputs);
  const bool other_takes = sides_.other.takes(inputs);
  if (need == Need::Optional && !other_takes)
    return {.refusal = format_text("the other side does not take {}", join(types, ", "))};
  if (!reference_) restart();
  announce(format_text("trial {}", count() + 1));

  // A recording is repeated with the one seed that it was made with.
  const bool is_live = sides_.both_can(&Engine::Abilities::computes);
  const auto trial = std::make_shared<Trial>(
      Trial{{count(), std::move(inputs), options_.seed + (is_live ? count() : 0)}, std::move(values)});
  const auto refused = [&](bool by_reference, const Error& error) {
    // The call may have changed the state before it failed.
    if (!history_.empty() || count() == 0 || changes_model(trial->reference)) reference_.reset();
    const char* who = by_reference ? "the reference rejects" : "the other side refuses";
    return Attempt{nullptr, by_reference, format_text("{} {} ({})", who, join(types, ", "), first_line(error.what()))};
  };

  DrawTape recording(trial->seed);
  try {
    trial->reference = call_side(sides_.reference, *reference_, *trial, recording);
  } catch (const Error& error) {
    if (error.code() != ExitCode::BadInput) throw;
    if (need != Need::Required) return refused(true, error);
    throw Error::bad_input("the reference rejects the inputs {}: {}", join(types, ", "), error.what());
  }

  DrawTape tape = sides_.reference.can().draws ? DrawTape(trial->seed, recording.draws()) : DrawTape(trial->seed);
  try {
    trial->other = call_side(sides_.other, *other_, *trial, tape);
    if (trial->other.outputs.size() != trial->reference.outputs.size()) {
      trial->failure =
          format_text("the other side gives {} where the reference gives {}",
                      count_of(std::ssize(trial->other.outputs), "output"), trial->reference.outputs.size());
    }
    note_draws(tape);
  } catch (const Error& error) {
    // A refusal in words is no wrong answer: the model says that it was not converted for this case.
    const bool declines = !other_takes || error.is_broken_guard();
    if (error.code() != ExitCode::BadInput || !is_live || (need != Need::Optional && declines)) throw;
    if (declines) return refused(false, error);
    trial->failure = format_text("the other side fails where the reference runs: {}", first_line(error.what()));
  }
  trial->draws = tape.draws();
  if (!trial->failure) note_state(*trial);
  report_.trials.push_back({types, trial->values});
  return {trial};
}

void Trials::note_state(Trial& trial) {
  if (changes_model(trial.reference) || changes_model(trial.other)) history_.push_back(trial);
  state_.update(*reference_, trial.reference.state, *other_, trial.other.state);
  state_.complete(*reference_, false, trial.reference.state);
  state_.complete(*other_, true, trial.other.state);
}

void Trials::note_draws(const DrawTape& tape) {
  const auto count = [&](const Origin& origin, const std::string& distribution, const std::string& pinned) {
    const auto found = std::ranges::find_if(report_.draw_sites, [&](const DrawSite& site) {
      return site.origin.instruction == origin.instruction && site.distribution == distribution &&
             site.pinned == pinned;
    });
    ++(found != report_.draw_sites.end() ? *found : report_.draw_sites.emplace_back(origin, distribution, 0, pinned))
          .draws;
  };
  for (size_t i = 0; i < tape.draws().size(); ++i) {
    if (tape.replays() && !tape.was_replayed(i)) continue;
    count(tape.draws()[i].site, tape.draws()[i].distribution, tape.replays() ? "replayed" : "seeded");
  }
  for (const DrawConflict& conflict : tape.conflicts()) {
    if (!conflict.is_fault) count(conflict.site, conflict.distribution, "unpaired");
    if (std::ranges::count(conflicts_, conflict.is_fault, &DrawConflict::is_fault) == 0) conflicts_.push_back(conflict);
  }
}

std::vector<bool> Trials::outputs_that_draws_reach(const Trial& trial) const {
  // A draw of few values may repeat by luck.
  constexpr uint64_t kOtherSeeds = 8;
  std::vector<bool> reached(trial.reference.outputs.size(), false);
  for (const auto& [side, result] :
       {std::pair(&sides_.reference, &trial.reference), std::pair(&sides_.other, &trial.other)}) {
    const std::vector<size_t> positions = pair_outputs(trial.reference.outputs, result->outputs).value();
    Replay replay(*this, *side);
    for (uint64_t step = 1; step <= kOtherSeeds; ++step) {
      const NamedTensors redrawn = replay.run_with_seed(trial, trial.seed + step).outputs;
      for (size_t i = 0; i < reached.size(); ++i)
        reached[i] = reached[i] || !same_bytes(result->outputs[positions[i]].tensor, redrawn.at(positions[i]).tensor);
    }
  }
  return reached;
}

}  // namespace lockstep::parity

#include "parity/trials/trials.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "core/files/tensor_file.h"
#include "parity/engines/native/native_engine.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

constexpr int kDefaultTrials = 3;
/// Enough for an output of one value to have its 32.
constexpr int kMostAddedTrials = 40;
/// A draw of few values may repeat by luck.
constexpr uint64_t kOtherSeeds = 8;
constexpr size_t kMostSizeChoices = 8;
constexpr int64_t kBytesBetweenTrims = int64_t{8} << 20;

/// What another framework cannot do says nothing about the conversion.
template <typename Action>
auto or_inconclusive(const Sides& sides, const Side& side, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.code() != ExitCode::Unsupported || side.engine == sides.native) throw;
    throw Error(ExitCode::Inconclusive, error.what());
  }
}

std::unique_ptr<Instance> start_side(const Sides& sides, const Side& side,
                                     std::optional<DType> widen_to = std::nullopt) {
  return or_inconclusive(sides, side, [&] { return side.engine->start(widen_to); });
}

/// An op-by-op run frees large aligned blocks between small ones that stay, and glibc cannot use such holes again. Left
/// alone, they would add up to all the intermediates.
Observer returning_memory(const Observer& observer) {
  if (!observer) return observer;
  return [&observer, bytes = int64_t{0}](const Intermediate& intermediate, Tensor& value) mutable {
    observer(intermediate, value);
    bytes += value.byte_size();
    if (bytes < kBytesBetweenTrims) return;
    bytes = 0;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
  };
}

Outcome call_side(const Sides& sides, const Side& side, Instance& instance, const Trial& trial, DrawTape& tape,
                  const Extras& extras = {}) {
  const EngineCall call{side.pick(trial.inputs), tape,           returning_memory(extras.observer),
                        extras.gradients,        extras.exposed, trial.index};
  Outcome outcome{or_inconclusive(sides, side, [&] { return instance.call(call); })};
  outcome.state.clear();
  for (const std::string& name : sides.state_names) outcome.state.push_back({name, instance.state(name)});
  return outcome;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

std::vector<std::string> describe(const Side& side, const std::vector<Tensor>& inputs) {
  std::vector<std::string> described;
  for (size_t i = 0; i < inputs.size(); ++i) described.push_back(side.inputs[i].name + "=" + to_string(inputs[i]));
  return described;
}

}  // namespace

Trials::Trials(const Sides& sides, const VerifyOptions& options, Report& report)
    : sides_(sides), options_(options), report_(report), generator_(sides.reference.inputs, options.seed) {
  const int given = static_cast<int>(options.inputs.size());
  const int wanted = sides.recorded ? std::max(given, 1)
                                    : std::max(given, options.trials.value_or(given > 0 ? given : kDefaultTrials));
  steps_planned_ = wanted + 1;
  restart();
  for (const GivenTensors& file : options.inputs) {
    if (failure_) return;
    try {
      run(match_inputs(file.tensors, sides.reference.inputs), file.path, true);
    } catch (Error& error) {
      if (error.code() == ExitCode::BadInput) error.add_line("with the inputs of " + file.path);
      throw;
    }
  }
  for (int nth = given; nth < wanted && !failure_; ++nth) add_generated(nth);
  if (!sides.recorded && options.edge_values) add_edge_values();
  if (sides.recorded && (options.edge_values || options.trials.value_or(0) > wanted))
    warn("There is one trial for each recording, so --trials and --edge-values add none.");
}

void Trials::announce(const std::string& step) const {
  if (options_.on_progress) options_.on_progress(steps_done_, std::max(steps_planned_, steps_done_ + 1), step);
  ++steps_done_;
}

void Trials::warn(const std::string& warning) const {
  if (std::ranges::find(report_.warnings, warning) == report_.warnings.end()) report_.warnings.push_back(warning);
}

void Trials::add_generated(int nth) {
  const std::string values = to_string(InputValues::Ordinary);
  const auto at_example = [&] { return generator_.generate(generator_.example_sizes()).value(); };
  if (nth == 0) {
    run(at_example(), values, true);
    return;
  }

  std::vector<SizeChoice> choices = generator_.other_sizes(nth);
  choices.resize(std::min(choices.size(), kMostSizeChoices));
  std::optional<Result> refusal;
  for (const SizeChoice& sizes : choices) {
    std::optional<std::vector<Tensor>> inputs = generator_.generate(sizes);
    if (!inputs || !sides_.reference.takes(*inputs)) continue;
    refusal = run(std::move(*inputs), values, false);
    if (refusal == Result::Ran) return;
  }
  if (refusal) {
    std::string warning = format_text("Trial {} could not vary the dynamic sizes: {}.", nth + 1, rejection_);
    if (sides_.traced && refusal == Result::ReferenceRejects) {
      warning += " The trace looks frozen to its example's size; script or export the model to lift that.";
    }
    warn(warning);
  }
  if (run(at_example(), values, false) != Result::Ran) {
    warn(format_text("Trial {} was skipped: {}.", nth + 1, rejection_));
  }
}

void Trials::add_edge_values() {
  const bool has_free_reals = std::ranges::any_of(sides_.reference.inputs, [](const ModelInput& input) {
    return is_floating(real_dtype(input.type.dtype)) && !input.range;
  });
  for (const InputValues values : {InputValues::Zeros, InputValues::Ties, InputValues::Large, InputValues::NotFinite}) {
    if (failure_ || (values == InputValues::NotFinite && !has_free_reals)) return;
    if (run(generator_.generate(generator_.example_sizes(), values).value(), to_string(values), false) != Result::Ran) {
      warn(format_text("The trial with {} was skipped: {}.", to_string(values), rejection_));
    }
  }
}

bool Trials::add_one() {
  while (!failure_ && !sides_.recorded && added_++ < kMostAddedTrials) {
    const Result result =
        options_.inputs.empty()
            ? run(generator_.generate(generator_.example_sizes()).value(), "generated, to have enough values", false)
            : run(generator_.vary(trials_.front().inputs), "varied, to have enough values", false);
    if (result == Result::Ran) return !failure_;
  }
  return false;
}

void Trials::restart() {
  reference_ = start_side(sides_, sides_.reference);
  other_ = start_side(sides_, sides_.other);
  for (const Trial& trial : trials_) {
    DrawTape reference_tape(trial.seed, trial.draws);
    call_side(sides_, sides_.reference, *reference_, trial, reference_tape);
    DrawTape other_tape(trial.seed, trial.draws);
    call_side(sides_, sides_.other, *other_, trial, other_tape);
  }
}

Trials::Result Trials::run(std::vector<Tensor> inputs, std::string values, bool required) {
  const std::vector<std::string> types = describe(sides_.reference, inputs);
  const bool other_takes = sides_.other.takes(inputs);
  if (!required && !other_takes) {
    rejection_ = format_text("the other side does not take {}", join(types, ", "));
    return Result::OtherDeclines;
  }
  announce(format_text("trial {}", trials_.size() + 1));
  // A recording is repeated with the one seed that it was made with.
  Trial trial{std::move(inputs), std::move(values), options_.seed + (sides_.recorded ? 0 : trials_.size())};
  trial.index = trials_.size();
  const auto skip = [&](Result result, std::string_view who, const Error& error) {
    rejection_ = format_text("{} {} ({})", who, join(types, ", "), first_line(error.what()));
    // The call may have changed the state before it failed.
    if (sides_.stateful) restart();
    return result;
  };

  DrawTape recording(trial.seed);
  try {
    trial.reference = call_side(sides_, sides_.reference, *reference_, trial, recording);
  } catch (Error& error) {
    if (error.code() != ExitCode::BadInput) throw;
    if (!required) return skip(Result::ReferenceRejects, "the reference rejects", error);
    Error rejected = Error::bad_input("the reference rejects the inputs {}: {}", join(types, ", "), error.what());
    if (options_.inputs.empty())
      rejected.add_line("Give a range for the values, as in i64[1,16]:0..100, or real ones with --inputs.");
    throw rejected;
  }

  DrawTape tape = sides_.recorded ? DrawTape(trial.seed) : DrawTape(trial.seed, recording.draws());
  try {
    trial.other = call_side(sides_, sides_.other, *other_, trial, tape);
    if (trial.other.outputs.size() != trial.reference.outputs.size()) {
      failure_ = format_text("the other side gives {} where the reference gives {}",
                             count_of(std::ssize(trial.other.outputs), "output"), trial.reference.outputs.size());
    }
    note_draws(tape);
  } catch (const Error& error) {
    // A refusal in words is no wrong answer: the model says that it was not converted for this case.
    const bool declines = !other_takes || error.is_broken_guard();
    if (error.code() != ExitCode::BadInput || sides_.recorded || (required && declines)) throw;
    if (declines) return skip(Result::OtherDeclines, "the other side refuses", error);
    failure_ = format_text("the other side fails where the reference runs: {}", first_line(error.what()));
  }
  trial.draws = tape.draws();
  report_.trials.push_back({types, trial.values});
  trials_.push_back(std::move(trial));
  return Result::Ran;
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
    conflicts_.push_back(conflict);
  }
}

std::vector<bool> Trials::outputs_that_draws_reach() const {
  const Trial& trial = trials_.front();
  std::vector<bool> reached(trial.reference.outputs.size(), false);
  const std::vector<size_t> positions = pair_outputs(trial.reference.outputs, trial.other.outputs).value();
  for (uint64_t step = 1; step <= kOtherSeeds; ++step) {
    const auto redrawn = [&](const Side& side) {
      DrawTape tape(trial.seed + step);
      return call_side(sides_, side, *start_side(sides_, side), trial, tape).outputs;
    };
    const NamedTensors reference = redrawn(sides_.reference);
    const NamedTensors other = redrawn(sides_.other);
    for (size_t i = 0; i < reached.size(); ++i) {
      reached[i] = reached[i] || distance(trial.reference.outputs[i].tensor, reference.at(i).tensor).max > 0 ||
                   distance(trial.other.outputs[positions[i]].tensor, other.at(positions[i]).tensor).max > 0;
    }
  }
  return reached;
}

Instance& Runner::before(size_t trial, bool observed) {
  const bool stateful = trials_.sides().stateful;
  if (!instance_ || (stateful && trial < next_)) {
    instance_ = start_side(trials_.sides(), side_, widen_to_);
    next_ = 0;
  }
  Extras extras;
  if (observed) extras.observer = [](const Intermediate&, Tensor&) {};
  for (; stateful && next_ < trial; ++next_) {
    DrawTape tape(trials_[next_].seed, trials_[next_].draws);
    call_side(trials_.sides(), side_, *instance_, trials_[next_], tape, extras);
  }
  return *instance_;
}

Outcome Runner::run(size_t trial, const Extras& extras) {
  Instance& instance = before(trial, static_cast<bool>(extras.observer));
  next_ = trial + 1;
  DrawTape tape(trials_[trial].seed, trials_[trial].draws);
  try {
    return call_side(trials_.sides(), side_, instance, trials_[trial], tape, extras);
  } catch (const Error& error) {
    // The reference took these inputs before, so they are not at fault.
    if (error.code() != ExitCode::BadInput || side_.engine != trials_.sides().reference.engine) throw;
    throw Error(ExitCode::Inconclusive, error.what());
  }
}

}  // namespace lockstep::parity

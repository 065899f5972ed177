#include "parity/trials/schedule.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/files/tensor_file.h"
#include "parity/trials/size_search.h"

namespace lockstep::parity {
namespace {

using Basis = IntegerInputs::Basis;
using Need = Trials::Need;

constexpr size_t kMostSizeChoices = 8;
constexpr int kMostFreshDraws = 6;

SizeChoice sizes_of(const Subject& subject, const std::vector<Tensor>& inputs) {
  SizeChoice sizes;
  const Bindings bindings = bind_sizes(subject.inputs, inputs).value_or(Bindings());
  for (const auto& [name, size] : bindings.values()) sizes[name] = size.integer();
  return sizes;
}

std::string kind_of(const Target& target) {
  constexpr std::array kNames = {"branch", "loop", "comparison", "bound"};
  return kNames.at(static_cast<size_t>(target.kind));
}

}  // namespace

Schedule::Schedule(Trials& trials, Examine examine)
    : trials_(trials),
      sides_(trials.sides()),
      options_(trials.options()),
      examine_(std::move(examine)),
      generator_(sides_.reference.subject().inputs, options_.seed),
      integers_(sides_),
      targets_(trials),
      variation_(sides_) {}

void Schedule::run() {
  add_given();
  given_ = trials_.count();
  const auto given = static_cast<int>(given_);
  const int wanted = options_.trials.value_or(given > 0 ? given : kDefaultTrials);
  if (given == 0) add_first();
  if (!sides_.both_can(&Engine::Abilities::computes)) {
    if (options_.edge_values || options_.trials.value_or(0) > std::max(given, 1))
      trials_.warn("There is one trial for each recording, so --trials and --edge-values add none.");
    return;
  }
  // Sizes of 0 and 1 do not stand for the ordinary ones.
  const auto ordinary_sizes = static_cast<int>(tried_.size());
  if (sides_.capture() != nullptr) add_small_sizes();
  for (int nth = std::max(given, 1); nth < wanted && agrees_; ++nth) add_other_sizes(nth, true);
  if (options_.edge_values) add_edge_values();
  // The user's rule on the user's inputs is all that is asked: a port may be meant for those alone.
  if (given > 0 && trials_.policy().is_users()) return;

  keeps_to_start_ = keeps_to_start_ || given >= wanted;
  for (int nth = std::max(ordinary_sizes, 1); nth < kDefaultTrials && agrees_; ++nth) {
    if (wanted <= std::max(given, nth)) add_other_sizes(nth, false);
  }
  steer_sizes();
  steer_integers();
  steer_values();
  shake_outputs();
  add_further_calls();
}

Trials::Attempt Schedule::attempt(std::vector<Tensor> inputs, const std::string& values, Need need) {
  Trials::Attempt attempt = trials_.run(std::move(inputs), values, need);
  if (!attempt.trial) return attempt;
  const Trial& trial = *attempt.trial;
  tried_.insert(last_sizes_ = sizes_of(sides_.reference.subject(), trial.inputs));
  if (trial.index == 0) std::tie(start_, start_sizes_) = std::pair(trial.inputs, last_sizes_);
  if (!trial.failure) {
    integers_.note(trial.inputs);
    targets_.note(trial);
    variation_.note(trial);
  }
  agrees_ = examine_(attempt.trial) && agrees_;
  return attempt;
}

std::optional<std::vector<Tensor>> Schedule::inputs_at(const SizeChoice& sizes, InputValues values) {
  generator_.set_ranges(integers_.ranges(sizes, basis_));
  std::optional<std::vector<Tensor>> inputs = generator_.generate(sizes, values);
  if (inputs && keeps_to_start_ && values == InputValues::Ordinary) return generator_.vary(tiled_like(*inputs, start_));
  // The ends of each table come with the first trial that has room for them.
  if (inputs && basis_ == Basis::Tables && values == InputValues::Ordinary) integers_.plant_rows(*inputs, 0.25);
  return inputs;
}

Trials::Attempt Schedule::attempt_at(const SizeChoice& sizes, const std::string& values) {
  std::optional<std::vector<Tensor>> inputs = inputs_at(sizes);
  return inputs && sides_.reference.takes(*inputs) ? attempt(std::move(*inputs), values) : Trials::Attempt();
}

void Schedule::add_given() {
  size_t next = 0;
  const auto pull = [&] {
    if (next < options_.inputs.size()) return std::optional(options_.inputs[next++]);
    return options_.examples ? options_.examples() : std::nullopt;
  };
  while (const std::optional<GivenTensors> file = pull()) {
    try {
      std::vector<Tensor> inputs = match_inputs(file->tensors, sides_.reference.subject().inputs);
      if (trials_.count() == 0) integers_.set_example(inputs);
      if (attempt(std::move(inputs), file->path, Need::Required).trial->failure) return;
    } catch (Error& error) {
      if (error.code() == ExitCode::BadInput) error.add_line("with the inputs of " + file->path);
      throw;
    }
  }
}

void Schedule::add_first() {
  const SizeChoice& sizes = generator_.example_sizes();
  const std::string values = to_string(InputValues::Ordinary);
  for (const Basis next : {Basis::Example, Basis::Bits}) {
    if (attempt(inputs_at(sizes).value(), values, Need::Taken).trial) return;
    basis_ = next;
  }
  const Subject& reference = sides_.reference.subject();
  std::vector<Tensor> example;
  for (const ModelInput& input : reference.inputs) example.push_back(find_tensor(reference.example, input.name));
  keeps_to_start_ = std::ranges::all_of(example, &Tensor::operator bool) && sides_.reference.takes(example) &&
                    attempt(example, "the file's example", Need::Taken).trial;
  if (keeps_to_start_) return;
  try {
    attempt(inputs_at(sizes).value(), values, Need::Required);
  } catch (Error& error) {
    if (error.code() == ExitCode::BadInput)
      error.add_line("Give a range for the values, as in i64[1,16]:0..100, or real ones with --inputs.");
    throw;
  }
}

/// A capture takes a dynamic size to be at least 2, and the module may go another way below that.
void Schedule::add_small_sizes() {
  // The user's rule may be meant for inputs like the user's alone, as that of a calibrated model is.
  const bool kept_before =
      std::exchange(keeps_to_start_, keeps_to_start_ || (given_ > 0 && trials_.policy().is_users()));
  const char* const values = keeps_to_start_ ? "the first" : "generated";
  for (const int64_t small : {1, 0}) {
    for (const auto& [name, size] : start_sizes_) {
      SizeChoice sizes = start_sizes_;
      sizes[name] = small;
      if (agrees_ && !tried_.contains(sizes)) attempt_at(sizes, format_text("{}, with {} at {}", values, name, small));
    }
  }
  keeps_to_start_ = kept_before;
}

void Schedule::add_other_sizes(int nth, bool may_keep_sizes) {
  const std::string values = keeps_to_start_ ? "the first, at other sizes" : to_string(InputValues::Ordinary);
  std::vector<SizeChoice> choices = generator_.other_sizes(nth);
  choices.resize(std::min(choices.size(), kMostSizeChoices));
  Trials::Attempt refused;
  for (const SizeChoice& sizes : choices) {
    Trials::Attempt made = attempt_at(sizes, values);
    if (made.trial) return;
    if (!made.refusal.empty()) refused = std::move(made);
  }
  if (!refused.refusal.empty()) {
    const bool is_frozen = sides_.reference.subject().traced && refused.reference_rejects;
    trials_.warn(format_text(
        "Trial {} could not vary the dynamic sizes: {}.{}", nth + 1, refused.refusal,
        is_frozen ? " The trace looks frozen to its example's size; script or export the model to lift that." : ""));
  }
  if (!may_keep_sizes) return;
  const Trials::Attempt made = attempt(inputs_at(generator_.example_sizes()).value(), values);
  if (!made.trial) trials_.warn(format_text("Trial {} was skipped: {}.", nth + 1, made.refusal));
}

void Schedule::add_edge_values() {
  const bool has_free_reals = std::ranges::any_of(sides_.reference.subject().inputs, [](const ModelInput& input) {
    return is_floating(real_dtype(input.type.dtype)) && !input.range;
  });
  for (const InputValues values : {InputValues::Zeros, InputValues::Ties, InputValues::Large, InputValues::NotFinite}) {
    if (!agrees_ || (values == InputValues::NotFinite && !has_free_reals)) return;
    const Trials::Attempt made = attempt(inputs_at(generator_.example_sizes(), values).value(), to_string(values));
    if (!made.trial) trials_.warn(format_text("The trial with {} was skipped: {}.", to_string(values), made.refusal));
  }
}

ValueSearch::Try Schedule::steered(std::string purpose) {
  return [this, purpose = std::move(purpose), left = trials_.policy().most_steered_trials](Variant variant) mutable {
    if (agrees_ && left > 0) attempt(std::move(variant.inputs), format_text("{}, {}", variant.name, purpose));
    return agrees_ && --left > 0;
  };
}

void Schedule::steer_sizes() {
  if (!agrees_) return;
  const ValueSearch::Try run = steered("beside a condition on sizes");
  search_sizes(trials_, start_sizes_, tried_, [&](const SizeChoice& sizes) {
    std::optional<std::vector<Tensor>> inputs = inputs_at(sizes);
    if (!inputs || !sides_.reference.takes(*inputs)) return true;
    return run({keeps_to_start_ ? "the first" : to_string(InputValues::Ordinary), std::move(*inputs)});
  });
  for (const auto& [name, size] : start_sizes_) {
    for (const SizeChoice& sizes : long_sizes(trials_, start_sizes_, name)) {
      if (!agrees_ || attempt_at(sizes, format_text("with {} long", name)).trial) break;
    }
  }
}

void Schedule::steer_integers() {
  const ValueSearch::Try run = steered("to read further rows");
  for (bool goes_on = agrees_ && basis_ == Basis::Tables; goes_on && integers_.has_rows_in_doubt();) {
    std::vector<Tensor> inputs = start_;
    integers_.plant_rows(inputs, 1);
    goes_on = run({"other indices", std::move(inputs)});
  }
  const ValueSearch::Try vary = steered("to give a small input another value");
  for (size_t i = 0; i < start_.size(); ++i) {
    for (const int64_t value : integers_.untried_values(i, start_sizes_)) {
      Variant variant{format_text("{} in {}", value, sides_.reference.subject().inputs[i].name), start_};
      variant.inputs[i] =
          Tensor::from_integers(start_[i].dtype(), start_[i].dims(), std::vector(start_[i].count(), value));
      vary(std::move(variant));
    }
  }
  const Ranges wider = integers_.wider_ranges(start_sizes_, basis_);
  if (wider.empty() || !agrees_ || keeps_to_start_) return;
  generator_.set_ranges(wider);
  std::vector<Tensor> inputs = generator_.generate(generator_.example_sizes()).value();
  if (targets_.look(inputs).is_sane) attempt(std::move(inputs), "generated, with larger integers");
}

void Schedule::steer_values() {
  if (!agrees_) return;
  // A range that only an example shows does not bind a value that the graph asks for.
  Ranges ranges = integers_.ranges(start_sizes_, Basis::Bits);
  const std::vector<Coverage::Table> tables = integers_.coverage();
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (std::ranges::count(tables, sides_.reference.subject().inputs[i].name, &Coverage::Table::input) > 0)
      ranges[i] = integers_.ranges(start_sizes_, Basis::Tables)[i];
  }
  ValueSearch search(targets_, trials_, start_, std::move(ranges));
  // Scaled inputs would break a tolerance that was meant for ordinary ones, so only a branch is worth that.
  const bool only_control = trials_.policy().is_users();
  // Nor is a model meant to work beyond its calibration, where some of PyTorch's kernels overflow and others do not.
  const bool keeps_range = sides_.is_one_model && std::ranges::any_of(sides_.with_graphs(), [](const Side* side) {
                             return is_calibrated(*side->subject().graph);
                           });
  search.reach_targets(only_control || keeps_range, steered("to reach the other side of a condition"));
  if (agrees_ && !only_control) search.test_thresholds(steered("beside a threshold"));
  if (agrees_ && !only_control) search.test_half_steps(steered("to compare how ties are rounded"));
  // A capture may have lost the very condition that it would steer by.
  const auto hides_conditions = [](const Side& side) {
    return !side.subject().graph || side.subject().graph_may_lack_branches;
  };
  const bool is_blind =
      hides_conditions(sides_.reference) || hides_conditions(sides_.other) || sides_.capture() != nullptr;
  if (!is_blind) return;
  const ValueSearch::Try blindly = steered("for conditions that no graph shows");
  // Models drop a mask that hides nothing, and then take another way.
  std::optional<std::vector<Tensor>> unpadded = integers_.without_padding(start_);
  if (unpadded && targets_.look(*unpadded).is_sane) blindly({"without padding", std::move(*unpadded)});
  if (!only_control) search.try_blindly(blindly);
}

void Schedule::shake_outputs() {
  const auto goes_on = [&] { return agrees_ && variation_.is_awaited(); };
  const std::string purpose = "to see an output change";
  for (int draw = 0; draw < (keeps_to_start_ ? 1 : kMostFreshDraws) && goes_on(); ++draw) {
    if (std::optional<std::vector<Tensor>> inputs = inputs_at(generator_.example_sizes()))
      attempt(std::move(*inputs), format_text("{}, {}", keeps_to_start_ ? "the first, varied" : "generated", purpose));
  }
  if (!goes_on()) return;
  ValueSearch(targets_, trials_, start_, integers_.ranges(start_sizes_, basis_)).shake(goes_on, steered(purpose));
  for (const InputValues values : {InputValues::Ties, InputValues::NotFinite}) {
    // Two models may spread NaN differently and both be sound.
    if (!goes_on() || (values == InputValues::NotFinite && !sides_.is_one_model)) return;
    attempt(inputs_at(generator_.example_sizes(), values).value(), format_text("{}, {}", to_string(values), purpose));
  }
}

/// What the last trials left in the state shows only in later calls, and a counter or a buffer needs many to fill.
void Schedule::add_further_calls() {
  if (trials_.history().empty()) return;
  const Policy& policy = trials_.policy();
  // Each call is made again for those after it.
  const double affordable = std::sqrt(policy.affordable_products / std::max(products_at(sides_, start_sizes_), 1.0));
  const int calls = std::max(1, static_cast<int>(std::min<double>(affordable, policy.further_calls)));
  for (int call = 0; call < calls && agrees_; ++call) {
    if (!attempt(call == 0 ? start_ : generator_.vary(start_), "the first again, to carry the state on").trial) return;
  }
}

Coverage Schedule::coverage() const {
  Coverage coverage{.tables = integers_.coverage(), .unchanged_outputs = variation_.unchanged()};
  for (const Target& target : targets_.list()) {
    if (target.only_raises && !target.is_reached) {
      coverage.unreached.push_back({target.origin, "raise", target.outcome});
      continue;
    }
    ++coverage.targets;
    coverage.reached += target.is_reached ? 1 : 0;
    if (!target.is_reached && target.is_met)
      coverage.unreached.push_back({target.origin, kind_of(target), target.outcome, target.is_control()});
  }
  for (const auto& [name, size] : start_sizes_) {
    Coverage::Axis& axis = coverage.axes.emplace_back(name, size, size);
    for (const SizeChoice& sizes : tried_) {
      if (!sizes.contains(name)) continue;
      axis.least = std::min(axis.least, sizes.at(name));
      axis.largest = std::max(axis.largest, sizes.at(name));
    }
  }
  return coverage;
}

}  // namespace lockstep::parity

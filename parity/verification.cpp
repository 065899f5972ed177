#include "parity/verification.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "ops/structure/ops.h"
#include "parity/engines/native/native_engine.h"
#include "parity/locate/locate.h"
#include "parity/locate/near_ties.h"
#include "parity/locate/repro.h"
#include "parity/report/summary.h"
#include "parity/report/warnings.h"
#include "parity/verdict/comparison.h"

namespace lockstep::parity {
namespace {

constexpr int kMostTrials = 10'000;

void check_options(const VerifyOptions& options) {
  for (const auto& [name, value] : {std::pair("--rtol", options.rtol), std::pair("--atol", options.atol)}) {
    if (value && !(std::isfinite(*value) && *value >= 0))
      throw Error::bad_input("{} must be finite and not negative, but is {}", name, *value);
  }
  if (options.trials && (*options.trials < 1 || *options.trials > kMostTrials)) {
    throw Error::bad_input("--trials must be from 1 to {}, but is {}", kMostTrials, *options.trials);
  }
  if (options.gradients && options.gradients->order != 1 && options.gradients->order != 2) {
    throw Error::bad_input("--grad must be 1 or 2, but is {}", options.gradients->order);
  }
  if (!options.repro_folder.empty()) require_repro_folder(options.repro_folder);
}

Verdict worst_of(const std::vector<OutputReport>& outputs) {
  return outputs.empty() ? Verdict::Exact : std::ranges::max(outputs, {}, &OutputReport::verdict).verdict;
}

/// Runs the stages in turn, and looks into the first mismatch.
class Verification {
 public:
  Verification(const Sides& sides, const VerifyOptions& options, Report& report)
      : sides_(sides), options_(options), report_(report), trials_(sides, options, report) {}

  void run() {
    Comparison outputs(trials_, {});
    const bool pinned = draws_are_pinned(outputs);
    if (!pinned) {
      discount_unpinned(outputs);
    } else if (is_half_precision() && !has_user_tolerance()) {
      verify_widened(outputs);
    }
    if (pinned) investigate(outputs);
    publish(outputs, report_.outputs);
    if (options_.gradients && verdict() < Verdict::Inconclusive) verify_gradients();
    if (trials_.failure() && !investigated_) explain(outputs, trials_.size());
    blame_draws();

    report_.verdict = verdict();
    if (options_.layers && report_.layers.empty()) list_all_layers();
    if (report_.verdict != Verdict::Mismatch) {
      warn_of_blind_spots(trials_);
      warn_of_coarse_rounding(trials_, report_.widened.empty() ? report_.outputs : report_.widened);
    }
    if (sides_.native != nullptr) report_.host_ops = sides_.native->session().host_ops();
    const bool mismatch = report_.verdict == Verdict::Mismatch;
    summarize(report_, mismatch ? trials_.failure() : obstacle_);
  }

 private:
  bool has_user_tolerance() const { return options_.rtol || options_.atol; }

  bool both_can(bool Engine::Abilities::* ability) const {
    return sides_.reference.engine->abilities().*ability && sides_.other.engine->abilities().*ability;
  }

  bool is_half_precision() const {
    if (trials_.size() == 0) return false;
    if (sides_.native != nullptr) return has_half_precision(sides_.native->session().model());
    return std::ranges::any_of(trials_[0].other.outputs,
                               [](const NamedTensor& output) { return is_half(output.tensor.dtype()); });
  }

  Verdict verdict() const {
    if (trials_.failure() || std::ranges::any_of(trials_.conflicts(), &DrawConflict::is_fault))
      return Verdict::Mismatch;
    // These can only fail a model: they are not what its user gets.
    if (worst_of(report_.state) == Verdict::Mismatch || worst_of(report_.widened) == Verdict::Mismatch)
      return Verdict::Mismatch;
    const bool any_values =
        std::ranges::any_of(report_.outputs, [](const OutputReport& output) { return output.statistics.count > 0; });
    return std::max(worst_of(report_.outputs), any_values && !obstacle_ ? Verdict::Exact : Verdict::Inconclusive);
  }

  void publish(Comparison& comparison, std::vector<OutputReport>& outputs) {
    const std::vector<Judgement>& judgements = comparison.judgements();
    for (size_t i = 0; i < judgements.size(); ++i) {
      const bool is_state = i + comparison.state_count() >= judgements.size();
      (is_state && !comparison.stage().widen_to ? report_.state : outputs).push_back(judgements[i].report);
    }
  }

  bool draws_are_pinned(const Comparison& outputs) {
    const auto unpaired = std::ranges::find(trials_.conflicts(), false, &DrawConflict::is_fault);
    if (unpaired != trials_.conflicts().end()) {
      const std::string place = to_string(unpaired->site);
      obstacle_ =
          format_text("the random draws cannot be paired: {}{}", unpaired->reason, place.empty() ? "" : ", " + place);
    } else if (sides_.recorded && !report_.draw_sites.empty() && !outputs.failing_trials().empty()) {
      obstacle_ = format_text("the model draws random numbers, and the recording may not have been made with seed {}",
                              options_.seed);
    }
    return !obstacle_;
  }

  /// Where the draws differ, so may the outputs that they reach.
  void discount_unpinned(Comparison& outputs) const {
    if (trials_.size() == 0) return;
    const std::vector<bool> reached = trials_.outputs_that_draws_reach();
    for (size_t i = 0; i < outputs.judgements().size(); ++i) {
      Judgement& judgement = outputs.judgements()[i];
      const bool fails_by_itself = i < reached.size() && !reached[i] && !judgement.failing_trials.empty() &&
                                   judgement.failing_trials.front() == 0;
      if (judgement.report.verdict != Verdict::Mismatch || fails_by_itself) continue;
      judgement.report.verdict = Verdict::Inconclusive;
      judgement.report.reason = "the two sides may have drawn different random numbers";
    }
  }

  void verify_widened(Comparison& outputs) {
    if (!both_can(&Engine::Abilities::widens)) {
      trials_.warn(
          "Half precision hides small faults, and only LibTorch and Lockstep can run a model widened to float32.");
      return;
    }
    try {
      trials_.announce("widened to float32");
      Comparison widened(trials_, {.widen_to = DType::F32});
      investigate(widened);
      publish(widened, report_.widened);
    } catch (const Error& error) {
      if (error.code() == ExitCode::Internal) throw;
      obstacle_ = format_text("half precision hides small faults, and the model does not run widened to float32: {}",
                              error.what());
      return;
    }
    // Where half precision drowns an output in rounding, the widened run has shown what it could not.
    for (size_t i = 0; i < outputs.judgements().size() && i < report_.widened.size(); ++i) {
      OutputReport& output = outputs.judgements()[i].report;
      if (output.verdict == Verdict::Inconclusive && output.yardstick && passes(report_.widened[i].verdict))
        output.verdict = Verdict::Rounding;
    }
  }

  void verify_gradients() {
    if (!both_can(&Engine::Abilities::differentiates)) {
      obstacle_ = "ONNX Runtime computes no gradients; record them elsewhere and give them with --expect";
      return;
    }
    try {
      if (!report_.widened.empty()) {
        Comparison widened(trials_, {.widen_to = DType::F32, .gradients = true});
        investigate(widened);
        publish(widened, report_.widened);
      }
      Comparison gradients(trials_, {.gradients = true});
      investigate(gradients);
      publish(gradients, report_.outputs);
      const std::vector<std::string>& unpaired = gradients.unpaired_gradients();
      if (!unpaired.empty()) {
        obstacle_ = format_text("the other side has no counterpart for {}, the first being {}",
                                count_of(std::ssize(unpaired), "gradient"), unpaired.front());
      } else if (gradients.judgements().empty()) {
        obstacle_ = "there is nothing to differentiate by; --wrt all takes in the parameters";
      }
    } catch (const Error& error) {
      if (error.code() != ExitCode::Inconclusive) throw;
      obstacle_ = format_text("the reference gives no gradients: {}", error.what());
    }
  }

  /// Fails the trials that rest on a float64 run which went another way, and says which they are.
  static std::set<size_t> fail_without_yardstick(Comparison& comparison) {
    std::set<size_t> trials;
    for (const Judgement& judgement : comparison.judgements())
      trials.insert(judgement.doubtful_trials.begin(), judgement.doubtful_trials.end());
    std::erase_if(trials, [&](size_t trial) { return !float64_decides_otherwise(comparison, trial); });
    for (Judgement& judgement : comparison.judgements()) {
      for (const size_t trial : judgement.doubtful_trials) {
        if (!trials.contains(trial)) continue;
        judgement.failing_trials.push_back(trial);
        if (std::exchange(judgement.report.verdict, Verdict::Mismatch) == Verdict::Mismatch) continue;
        judgement.report.yardstick.reset();
        judgement.report.reason =
            format_text("in trial {}, it is outside the tolerance, and near ties do not explain that", trial + 1);
      }
    }
    return trials;
  }

  /// Passes what near ties explain, and locates the first mismatch that they do not.
  void investigate(Comparison& comparison) {
    if (investigated_) return;
    const std::set<size_t> flipped = fail_without_yardstick(comparison);
    const std::vector<size_t> failing = comparison.failing_trials();
    tie_.reset();
    const auto is_explained = [&](size_t trial) { return explain(comparison, trial, flipped.contains(trial)); };
    if (failing.empty() || !std::ranges::all_of(failing, is_explained)) return;

    const std::string place = tie_ ? " " + to_string(*tie_) : "";
    const std::string reason =
        format_text("a near tie fell the other way{}, and every op agrees on equal inputs", place);
    for (Judgement& judgement : comparison.judgements()) {
      OutputReport& output = judgement.report;
      if (output.verdict != Verdict::Mismatch) continue;
      if (!has_user_tolerance()) output.verdict = Verdict::Rounding;
      output.reason =
          has_user_tolerance() ? "it is outside the tolerance, though by rounding alone: " + reason : reason;
      output.yardstick.reset();
    }
  }

  /// True where near ties explain a failing trial. Otherwise it reports where the fault lies.
  bool explain(Comparison& comparison, size_t trial, bool float64_flipped = false) {
    std::optional<Survey> survey;
    std::optional<Location> location;
    try {
      if (both_can(&Engine::Abilities::observes)) {
        survey.emplace(trials_, comparison.stage().widen_to, trial);
        const auto ties =
            trial < trials_.size() ? explain_by_near_ties(comparison, *survey, float64_flipped) : std::nullopt;
        if (ties) {
          if (!tie_ && !ties->empty()) tie_ = survey->values()[ties->front()].intermediate.origin;
          if (options_.layers && report_.layers.empty()) report_.layers = list_layers(*survey, std::nullopt, *ties);
          return true;
        }
        report_.layers = list_layers(*survey, std::nullopt, {});
        location = locate(comparison, *survey);
      }
    } catch (const Error& error) {
      // The verdict stands without its place.
      trials_.warn(format_text("The fault could not be located: {}", error.what()));
    }
    investigated_ = true;
    if (location) {
      report_.first_divergence = location->divergence;
      if (location->divergence.cause != Cause::Rounding) report_.layers = list_layers(*survey, location->position, {});
    }
    if (!options_.repro_folder.empty()) {
      report_.repro_folder = options_.repro_folder;
      report_.repro_command =
          write_repro(options_.repro_folder, comparison, trial, survey ? &*survey : nullptr, location);
    }
    return false;
  }

  void blame_draws() {
    const auto fault = std::ranges::find_if(trials_.conflicts(), &DrawConflict::is_fault);
    if (fault == trials_.conflicts().end()) return;
    std::optional<Divergence>& divergence = report_.first_divergence;
    if (divergence && divergence->origin.instruction < fault->site.instruction) return;
    divergence = {.origin = fault->site, .cause = Cause::Draw, .detail = as_sentence(fault->reason)};
  }

  void list_all_layers() {
    if (!both_can(&Engine::Abilities::observes)) {
      trials_.warn("A recording has no intermediate values, so there are no layers to compare.");
      return;
    }
    try {
      report_.layers = list_layers(Survey(trials_, std::nullopt, 0), std::nullopt, {});
    } catch (const Error& error) {
      trials_.warn(format_text("The layers could not be compared: {}", error.what()));
    }
  }

  const Sides& sides_;
  const VerifyOptions& options_;
  Report& report_;
  Trials trials_;
  /// Why the comparison, or a part of it, could not be made.
  std::optional<std::string> obstacle_;
  std::optional<Origin> tie_;
  bool investigated_ = false;
};

}  // namespace

Report verify_sides(Sides sides, const VerifyOptions& options) {
  check_options(options);
  pair_inputs(sides);
  if (sides.native != nullptr) {
    for (const StateVariable& variable : sides.native->session().model().state)
      sides.state_names.push_back(variable.name);
    sides.stateful = !sides.own_conversion || !sides.state_names.empty();
  }

  Report report{.model = sides.reference.path,
                .other = sides.other.path,
                .reference_engine = sides.reference.engine->name(),
                .other_engine = sides.other.engine->name(),
                .seed = options.seed,
                .all_layers = options.layers};
  if (options.rtol || options.atol) report.tolerance = {options.rtol.value_or(0), options.atol.value_or(0), true};
  try {
    Verification(sides, options, report).run();
  } catch (const Error& error) {
    if (error.code() != ExitCode::Inconclusive) throw;
    report.verdict = Verdict::Inconclusive;
    summarize(report, format_text("{}. Give recorded outputs with --expect, or convert with --no-verify",
                                  one_line(error.what())));
  }
  return report;
}

}  // namespace lockstep::parity

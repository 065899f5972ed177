#include "parity/verify.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <utility>

#include "parity/locate/investigation.h"
#include "parity/locate/repro.h"
#include "parity/report/summary.h"
#include "parity/report/warnings.h"
#include "parity/trials/schedule.h"
#include "parity/verdict/comparison.h"
#include "parity/verdict/decide.h"

namespace lockstep {
namespace parity {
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

Policy policy_for(const VerifyOptions& options) {
  Policy policy{.budget = options.budget};
  if (options.rtol || options.atol) policy.tolerance = {options.rtol.value_or(0), options.atol.value_or(0), true};
  return policy;
}

/// Takes each trial through the stages, which gather evidence, and then asks for the verdict on it.
class Verification {
 public:
  Verification(const Sides& sides, const VerifyOptions& options, Report& report)
      : sides_(sides),
        options_(options),
        report_(report),
        policy_(policy_for(options)),
        trials_(sides, options, policy_, report),
        investigation_(trials_, report) {}

  void run() {
    Schedule schedule(trials_, [this](const std::shared_ptr<Trial>& trial) { return examine(trial); });
    try {
      schedule.run();
    } catch (const Error& error) {
      if (error.code() != ExitCode::Inconclusive) throw;
      evidence_.obstacle = one_line(error.what());
      if (sides_.is_own_conversion())
        *evidence_.obstacle += ". Give recorded outputs with --expect, or convert with --no-verify";
    }
    report_.coverage = schedule.coverage();
    report_.examples = schedule.given();
    complete_evidence();

    const Decision decision = decide(evidence_, policy_);
    if (decision.model.verdict == Verdict::Mismatch) {
      investigation_.locate();
      // A guard must not refuse the user's own inputs, and any of those may be the one that failed.
      if (trials_.count() > schedule.given()) report_.parting_sizes = parting_sizes(schedule.last_sizes());
    } else {
      investigation_.look_inside();
    }
    report_.host_ops = sides_.other.engine->host_ops();
    publish(evidence_, decision, policy_, report_);
    if (report_.verdict != Verdict::Mismatch) warn_of_blind_spots(trials_, evidence_, report_);
  }

 private:
  /// Half precision rounds so coarsely that it hides most faults, so such a model is compared widened too.
  bool needs_widening(const Trial& trial) const {
    const std::vector<const Side*> sides = sides_.with_graphs();
    const bool is_half_precision =
        std::ranges::any_of(sides, [](const Side* side) { return has_half_precision(*side->subject().graph); }) ||
        std::ranges::any_of(trial.reference.outputs,
                            [](const NamedTensor& output) { return is_half(output.tensor.dtype()); });
    if (!is_half_precision || policy_.is_users() || trial.failure) return false;
    const bool rounds_other_weights = sides.size() == 2 && half_precision_weights(*sides[0]->subject().graph) !=
                                                               half_precision_weights(*sides[1]->subject().graph);
    if (sides_.both_can(&Engine::Abilities::widens) && !rounds_other_weights) return true;
    trials_.warn(rounds_other_weights
                     ? "Half precision hides small faults. One side has folded weights and rounded them, so a run in "
                       "float32 would differ too."
                     : "Half precision hides small faults, and one side cannot run widened to float32.");
    return false;
  }

  void choose_stages(const Trial& first) {
    const bool differentiates = options_.gradients && sides_.both_can(&Engine::Abilities::differentiates);
    if (options_.gradients && !differentiates) {
      const Engine& lacking = *(sides_.reference.can().differentiates ? sides_.other : sides_.reference).engine;
      evidence_.obstacle =
          format_text("{} computes no gradients; record them elsewhere and give them with --expect", lacking.name());
    }
    const bool widens = needs_widening(first);
    for (const bool gradients : {false, true}) {
      if (gradients && !differentiates) break;
      // It comes first, since it shows a fault's place more sharply.
      if (widens) stages_.emplace_back(trials_, Stage{DType::F32, gradients});
      stages_.emplace_back(trials_, Stage{std::nullopt, gradients});
    }
  }

  bool examine(const std::shared_ptr<Trial>& trial) {
    if (trial->index == 0) choose_stages(*(first_ = trial));
    if (trial->failure) evidence_.failure = trial->failure;
    bool agrees = true;
    for (Comparison& comparison : stages_) {
      const Stage& stage = comparison.stage();
      const bool repeats_trial = stage.gradients || stage.widen_to;
      if (repeats_trial && (!agrees || trial->failure || evidence_.obstacle)) continue;
      try {
        agrees = examine(comparison, trial) && agrees;
      } catch (const Error& error) {
        const bool is_lacking =
            error.code() == ExitCode::Inconclusive || (!stage.gradients && error.code() != ExitCode::Internal);
        if (!repeats_trial || !is_lacking) throw;
        evidence_.obstacle = format_text(
            stage.gradients ? "the reference gives no gradients: {}"
                            : "half precision hides small faults, and the model does not run widened to float32: {}",
            one_line(error.what()));
      }
    }
    has_differed_ = has_differed_ || !agrees;
    return agrees && trials_.conflicts().empty() && !evidence_.unpaired_draws;
  }

  bool examine(Comparison& comparison, const std::shared_ptr<Trial>& trial) {
    auto examination = std::make_unique<Examination>(comparison, trial);
    // Under the user's tolerance, rounding is measured only to say whether it is the cause of the first failure.
    const bool explains_failure =
        !policy_.budget.is_given() && !investigation_.has_failure() && examination->has_mismatch();
    if (!policy_.is_users() || explains_failure) examination->measure();
    if (examination->has_mismatch() && !discount_unpinned_draws(*examination))
      investigation_.seek_near_ties(*examination);
    note_unpaired_gradients(*examination);
    comparison.record(*examination);
    const bool agrees = !examination->has_mismatch();
    investigation_.consider(std::move(examination));
    return agrees;
  }

  /// Where the draws may differ, so may the outputs that they reach. False where both sides had the same.
  bool discount_unpinned_draws(Examination& examination) {
    const bool are_unpaired = std::ranges::count(trials_.conflicts(), false, &DrawConflict::is_fault) > 0;
    const bool are_only_seeded = trials_.has_draws() && !sides_.reference.can().draws;
    if (examination.trial().failure || (!are_unpaired && !are_only_seeded)) return false;
    if (are_only_seeded) {
      evidence_.unpaired_draws = format_text(
          "the model draws random numbers, and the reference may not have drawn them from seed {}", options_.seed);
    }
    const std::vector<bool> reached = trials_.outputs_that_draws_reach(examination.trial());
    for (size_t i = 0; i < examination.samples().size(); ++i) {
      const Slot& slot = examination.slots().list()[i];
      const bool fails_by_itself = slot.part == Part::Output && !reached[slot.position] && trials_.history().empty();
      Sample& sample = examination.samples()[i];
      sample.may_differ_by_draws = !fails_by_itself && is_mismatch(sample, policy_);
    }
    return true;
  }

  void note_unpaired_gradients(const Examination& examination) {
    if (!examination.stage().gradients) return;
    const std::vector<std::string>& unpaired = examination.slots().unpaired();
    if (!unpaired.empty()) {
      evidence_.obstacle = format_text("the other side has no counterpart for {}, the first being {}",
                                       count_of(std::ssize(unpaired), "gradient"), unpaired.front());
    } else if (examination.samples().empty()) {
      evidence_.obstacle = "there is nothing to differentiate by; --wrt all takes in the parameters";
    }
  }

  /// The user's rule on the user's inputs makes no claim beyond them.
  bool claims_all_inputs() const { return !policy_.is_users() || (options_.inputs.empty() && !options_.examples); }

  /// The outputs that never changed, unless what they are made of has shown the two sides to be alike.
  std::vector<std::string> uninformative_outputs() const {
    const Coverage& coverage = report_.coverage;
    if (coverage.unchanged_outputs.empty() || has_differed_) return coverage.unchanged_outputs;
    // Two models may differ on the side of a condition that no trial reached, or in weights that only met zeros.
    const bool may_differ_unseen =
        !sides_.is_one_model &&
        (sides_.with_graphs().size() < 2 || coverage.reached < coverage.targets || !claims_all_inputs());
    return !may_differ_unseen && investigation_.agrees_inside(*first_) ? std::vector<std::string>()
                                                                       : coverage.unchanged_outputs;
  }

  void complete_evidence() {
    evidence_.trials = trials_.count();
    if (const std::optional<StatePairs::Unpaired>& state = trials_.state().unpaired()) {
      (state->is_lost ? evidence_.lost_state : evidence_.unpaired_state) =
          format_text(state->is_references ? "a call changes {} in the reference, and the other side has no such state"
                                           : "a call changes {} on the other side, and the reference has no such state",
                      state->name);
    }
    for (size_t i = 0; i < sides_.other.casts.size() && !evidence_.input_dtypes; ++i) {
      if (!sides_.other.casts[i]) continue;
      const ModelInput& input = sides_.reference.subject().inputs[sides_.other.positions[i]];
      evidence_.input_dtypes = format_text("the other side takes {} as {}, and the reference as {}", input.name,
                                           *sides_.other.casts[i], input.type.dtype);
    }
    for (const DrawConflict& conflict : trials_.conflicts()) {
      const std::string place = to_string(conflict.site);
      if (conflict.is_fault) {
        evidence_.other_distribution = "the two sides draw from different distributions";
      } else {
        evidence_.unpaired_draws =
            format_text("the random draws cannot be paired: {}{}", conflict.reason, place.empty() ? "" : ", " + place);
      }
    }
    const auto branch = std::ranges::find_if(report_.coverage.unreached, &Coverage::Gap::is_control);
    if (branch != report_.coverage.unreached.end() && !sides_.is_one_model && claims_all_inputs() &&
        sides_.both_can(&Engine::Abilities::computes))
      evidence_.unreached_branch = branch->origin;

    const std::vector<std::string> unchanged = uninformative_outputs();
    const bool is_widened =
        std::ranges::any_of(stages_, [](const Comparison& stage) { return stage.stage().widen_to.has_value(); });
    for (Comparison& comparison : stages_) {
      for (TensorEvidence& tensor : comparison.take_evidence()) {
        tensor.has_widened_twin = is_widened && !tensor.is_widened;
        tensor.never_changed =
            tensor.part == Part::Output && !tensor.is_widened && std::ranges::count(unchanged, tensor.name) > 0;
        evidence_.tensors.push_back(std::move(tensor));
      }
    }
  }

  /// A capture is made for sizes from 2 up, and a guard can keep it from those below at which it parts from its module.
  std::optional<Expr> parting_sizes(const SizeChoice& sizes) const {
    if (sides_.capture() == nullptr || trials_.count() < 2) return std::nullopt;
    bool is_the_capture = report_.first_divergence && report_.first_divergence->cause == Cause::Capture;
    Expr condition = true;
    for (const auto& [name, size] : sizes) {
      if (size < 2) condition = condition && eq(Expr::size_symbol(name), size);
      is_the_capture = is_the_capture || size == 0;
    }
    return is_the_capture && !condition.is_constant() ? std::optional(condition) : std::nullopt;
  }

  const Sides& sides_;
  const VerifyOptions& options_;
  Report& report_;
  Policy policy_;
  Trials trials_;
  std::list<Comparison> stages_;
  Investigation investigation_;
  Evidence evidence_;
  std::shared_ptr<const Trial> first_;
  bool has_differed_ = false;
};

}  // namespace
}  // namespace parity

Report verify(Engine& reference, Engine& other, const VerifyOptions& options) {
  parity::check_options(options);
  const parity::Sides sides(reference, other);
  Report report{.model = reference.subject().label,
                .other = other.subject().label,
                .reference_engine = reference.name(),
                .other_engine = other.name(),
                .seed = options.seed,
                .budget = options.budget,
                .all_layers = options.layers};
  report.trials.reserve(options.example_count);
  parity::Verification(sides, options, report).run();
  return report;
}

}  // namespace lockstep

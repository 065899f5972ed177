#include "parity/verdict/decide.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <tuple>
#include <variant>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

/// Why a rule applies; nothing where it does not.
using Reason = std::optional<std::string>;

bool is_within(const Deviation& deviation, double rms, const Policy& policy) {
  const double by_chance = policy.chance / std::sqrt(std::max<double>(static_cast<double>(deviation.count), 1));
  return deviation.rms <= rms * (1 + by_chance) && deviation.largest <= policy.element_deviation;
}

bool is_fault(const Deviation& in_float64, const Rounding& rounding, const Policy& policy) {
  return in_float64.rms > policy.fault_ratio * rounding.own_error || in_float64.largest > policy.fault_element;
}

bool is_explained(const Sample& sample, const Policy& policy) {
  if (!sample.rounding) return false;
  const Rounding& rounding = *sample.rounding;
  const double rms = sample.epsilon > epsilon_of(DType::F32) ? policy.deviation_in_half : policy.deviation;
  if (is_within(rounding.strict, rms, policy) || (rounding.lenient && is_within(*rounding.lenient, rms, policy)))
    return true;
  // However coarse it is, rounding vanishes in float64.
  return sample.statistics.outside == 0 && rounding.in_float64 &&
         !is_fault(rounding.in_float64->whole, rounding, policy);
}

/// Without a yardstick, whether a deep model's rounding could come to this.
bool may_be_rounding(const Sample& sample, const Policy& policy) {
  const double epsilons = std::min(policy.unmeasured_epsilons * sample.epsilon, std::sqrt(sample.epsilon));
  return sample.statistics.max_abs.error <= epsilons * sample.statistics.reference_max;
}

bool has_values(const Sample& sample) {
  const Statistics& statistics = sample.statistics;
  return sample.types || statistics.count > statistics.reference_special.nan + statistics.reference_special.infinite;
}

bool shows_something(const Sample& sample, const Policy& policy) {
  return has_values(sample) && !(sample.rounding && sample.rounding->share_of_values >= policy.drowning_share);
}

std::string count_outside(const Sample& sample) {
  const int64_t outside = sample.statistics.outside;
  return format_text("in trial {}, {} of {} {} outside the tolerance", sample.trial + 1, outside,
                     count_of(sample.statistics.count, "value"), outside == 1 ? "is" : "are");
}

Reason misses_budget(const Statistics& statistics, bool is_integer, const Budget& budget) {
  if (is_integer && !budget.top1) {
    if (statistics.unequal == 0) return {};
    return format_text("{} of its {} differ, and only --min-top1 lets integers do so", statistics.unequal,
                       count_of(statistics.count, "value"));
  }
  const int64_t rows = is_integer ? statistics.count : statistics.rows;
  const int64_t agreeing = is_integer ? statistics.count - statistics.unequal : statistics.top1_agreeing;
  if (budget.top1 && static_cast<double>(agreeing) < *budget.top1 * static_cast<double>(rows))
    return format_text("its top-1 agrees in {} of {}, below the budget of {}", agreeing, count_of(rows, "row"),
                       *budget.top1);
  if (is_integer) return {};
  if (budget.cosine && statistics.cosine < *budget.cosine)
    return format_text("its cosine is {}, below the budget of {}", with_digits(statistics.cosine, 6), *budget.cosine);
  if (budget.sqnr && statistics.sqnr < *budget.sqnr)
    return format_text("its SQNR is {} dB, below the budget of {}", with_digits(statistics.sqnr, 3), *budget.sqnr);
  return {};
}

/// As a share of the values, for an error that is independent of them.
double error_allowed_by(const Budget& budget) {
  return std::min(budget.sqnr ? std::pow(10, -*budget.sqnr / 20) : 1,
                  budget.cosine ? std::sqrt(1 - (*budget.cosine * *budget.cosine)) : 1);
}

bool is_integer(const TensorEvidence& tensor) { return tensor.samples.front().epsilon == 0; }

// Mismatches.

Reason other_side_fails(const Evidence& evidence, const Policy& /*policy*/) { return evidence.failure; }

Reason inputs_differ(const Evidence& evidence, const Policy& /*policy*/) {
  return evidence.input_dtypes ? Reason(format_text("{}; {}", *evidence.input_dtypes, kBudgetAdvice)) : Reason();
}

Reason distributions_differ(const Evidence& evidence, const Policy& /*policy*/) { return evidence.other_distribution; }

Reason types_differ(const Sample& sample, const Policy& /*policy*/) {
  if (!sample.types) return {};
  const std::string reason =
      format_text("it is {} where the reference has {}", sample.types->second, sample.types->first);
  return sample.is_narrower ? format_text("{}; {}", reason, kBudgetAdvice) : reason;
}

Reason nan_is_misplaced(const Sample& sample, const Policy& policy) {
  const int64_t misplaced =
      sample.rounding && !policy.is_users() ? sample.rounding->misplaced : sample.statistics.misplaced;
  if (misplaced == 0) return {};
  return format_text("in trial {}, a NaN or an infinity is on one side only in {} of {}", sample.trial + 1, misplaced,
                     count_of(sample.statistics.count, "value"));
}

Reason budget_is_missed(const TensorEvidence& tensor, const Policy& policy) {
  if (!policy.budget.is_given() || std::ranges::any_of(tensor.samples, &Sample::may_differ_by_draws)) return {};
  return misses_budget(tensor.statistics, is_integer(tensor), policy.budget);
}

Reason is_outside_given_tolerance(const Sample& sample, const Policy& policy) {
  if (!policy.tolerance || sample.statistics.outside == 0) return {};
  if (sample.near_tie) return count_outside(sample) + ", though by rounding alone: a near tie fell the other way";
  const bool by_rounding = is_explained(sample, policy) && !stays_in_float64(sample, policy);
  return count_outside(sample) + (by_rounding ? ", though by rounding alone" : "");
}

Reason is_beyond_rounding(const Sample& sample, const Policy& policy) {
  // Only the spread of an exact zero gives such a ratio, which says nothing.
  constexpr double kBeyondMeasure = 1e6;
  const int64_t outside = sample.statistics.outside;
  if (!sample.rounding) return outside == 0 || may_be_rounding(sample, policy) ? Reason() : count_outside(sample);
  if (is_explained(sample, policy)) return {};
  const Deviation& deviation = sample.rounding->strict;
  const std::string size =
      deviation.rms > policy.deviation && deviation.rms * sample.epsilon < kBeyondMeasure
          ? format_text("the difference is {} times the spread of the reference's rounding", brief(deviation.rms))
          : "some values are further off than their own rounding explains";
  if (outside > 0) return format_text("{}, and {}", count_outside(sample), size);
  return format_text("trial {} is within the tolerance, but {}", sample.trial + 1, size);
}

Reason difference_stays(const Sample& sample, const Policy& policy) {
  if (!stays_in_float64(sample, policy)) return {};
  const Rounding& rounding = *sample.rounding;
  return format_text(
      "in trial {}, the difference stays when both sides run in float64, at {} times the reference's rounding error",
      sample.trial + 1, brief(rounding.in_float64->whole.rms / rounding.own_error));
}

Reason state_is_lost(const Evidence& evidence, const Policy& /*policy*/) { return evidence.lost_state; }

// Comparisons that could not have failed, or could not be made.

Reason has_obstacle(const Evidence& evidence, const Policy& /*policy*/) {
  return evidence.obstacle || !evidence.tensors.empty() ? evidence.obstacle : "the model gives no values to compare";
}

Reason draws_are_unpaired(const Evidence& evidence, const Policy& /*policy*/) { return evidence.unpaired_draws; }

Reason may_differ_by_draws(const Sample& sample, const Policy& /*policy*/) {
  return sample.may_differ_by_draws ? Reason("the two sides may have drawn different random numbers") : Reason();
}

Reason state_is_unpaired(const Evidence& evidence, const Policy& /*policy*/) { return evidence.unpaired_state; }

Reason has_no_values(const TensorEvidence& tensor, const Policy& /*policy*/) {
  if (tensor.is_always_empty || std::ranges::any_of(tensor.samples, has_values)) return {};
  return tensor.statistics.count == 0 ? "the reference is empty" : "the reference is all NaN or infinite";
}

Reason has_no_budget(const TensorEvidence& tensor, const Policy& policy) {
  const bool is_judged = policy.tolerance || policy.budget.cosine || policy.budget.sqnr || is_integer(tensor) ||
                         tensor.statistics.rows > 0 || tensor.statistics.outside == 0;
  return is_judged ? Reason() : "it holds no rows of logits for --min-top1, so it needs --min-cosine or --min-sqnr too";
}

/// Top-1 says nothing of boxes or of features, and only the user knows which outputs are logits.
Reason may_hold_no_logits(const Evidence& evidence, const Policy& policy) {
  if (policy.tolerance || policy.budget.cosine || policy.budget.sqnr) return {};
  const auto is_real_output = [](const TensorEvidence& tensor) {
    return tensor.part == Part::Output && !is_integer(tensor);
  };
  if (std::ranges::count(evidence.tensors, Part::Output, &TensorEvidence::part) < 2) return {};
  for (const TensorEvidence& output : evidence.tensors | std::views::filter(is_real_output)) {
    if (relative_error(output.statistics) <= policy.lossy_share) continue;
    return format_text("output {} is far off and may hold no logits, so it needs --min-cosine or --min-sqnr too",
                       output.name);
  }
  return {};
}

Reason budget_is_blind(const TensorEvidence& tensor, const Policy& policy) {
  if (policy.tolerance || tensor.part != Part::Output || tensor.statistics.outside == 0) return {};
  if (tensor.is_stuck) return "it meets the budget, though the other side gives the same values whatever the inputs";
  if (tensor.statistics.correlation < policy.least_correlation) {
    return format_text("it meets the budget, though its values do not follow the reference's (their correlation is {})",
                       brief(tensor.statistics.correlation));
  }
  const int64_t trials = std::ssize(tensor.samples) + std::ssize(tensor.digests);
  const int64_t lost = lost_trials(tensor, policy);
  if (2 * lost < trials) return {};
  return format_text("it meets the budget only thanks to its largest examples, and is far off in {} of {}", lost,
                     count_of(trials, "trial"));
}

Reason has_no_yardstick(const Sample& sample, const Policy& /*policy*/) {
  if (sample.statistics.outside == 0 || sample.near_tie || (sample.rounding && !sample.rounding->is_hearsay)) return {};
  return "it is outside the tolerance, and the reference cannot show whether that is its rounding";
}

Reason is_drowned(const TensorEvidence& tensor, const Policy& policy) {
  // The terms of a gradient may cancel exactly, and a widened run shows what half precision cannot.
  if (tensor.part == Part::Gradient || tensor.has_widened_twin) return {};
  const auto shows = [&](const Sample& sample) { return shows_something(sample, policy); };
  if (tensor.statistics.count == 0 || std::ranges::any_of(tensor.samples, shows)) return {};
  return "the reference's own rounding error is as large as its values";
}

Reason never_changed(const TensorEvidence& tensor, const Policy& /*policy*/) {
  return tensor.never_changed ? Reason("it was the same in every trial") : Reason();
}

Reason branch_is_unreached(const Evidence& evidence, const Policy& /*policy*/) {
  if (!evidence.unreached_branch) return {};
  const std::string place = to_string(*evidence.unreached_branch);
  return format_text("no trial took a branch{}, where the two models may differ; give --inputs that take it",
                     place.empty() ? "" : " " + place);
}

// Passes.

Reason has_near_tie(const Sample& sample, const Policy& /*policy*/) {
  if (!sample.near_tie) return {};
  const std::string place = to_string(*sample.near_tie);
  const std::string effect = sample.types
                                 ? format_text("makes it {} in place of {}", sample.types->second, sample.types->first)
                                 : "moves it by up to " + brief(sample.statistics.max_abs.error);
  return format_text("it depends on a near tie{}, which fell the other way and {}", place.empty() ? "" : " " + place,
                     effect);
}

Reason is_rounding(const Sample& sample, const Policy& /*policy*/) {
  if (sample.statistics.outside == 0) return {};
  if (sample.statistics.outside == sample.statistics.misplaced)
    return "it has a NaN or an infinity elsewhere, as the reference does when it rounds otherwise";
  return "it is outside the tolerance, but within the spread of the reference's own rounding";
}

Reason is_within_budget(const Sample& sample, const Policy& policy) {
  return policy.budget.is_given() && sample.statistics.unequal > 0 ? Reason("it is within the budget") : Reason();
}

Reason is_within_tolerance(const Sample& sample, const Policy& /*policy*/) {
  return sample.statistics.unequal > 0 ? Reason("all values are within the tolerance") : Reason();
}

Reason is_equal(const Sample& /*sample*/, const Policy& /*policy*/) { return "all values are equal"; }

/// A rule that the user gives is the only rule for the values.
enum class Applies : uint8_t { Always, ByDefault, ToUsersRule };

template <typename Subject>
using Test = Reason (*)(const Subject&, const Policy&);

struct Rule {
  std::string_view name;
  Verdict verdict;
  Applies applies;
  std::variant<Test<Evidence>, Test<TensorEvidence>, Test<Sample>> test;
};

using enum Applies;

constexpr auto kRules = std::to_array<Rule>({
    {"other side fails", Verdict::Mismatch, Always, other_side_fails},
    {"different type", Verdict::Mismatch, ByDefault, inputs_differ},
    {"different type", Verdict::Mismatch, Always, types_differ},
    {"different distribution", Verdict::Mismatch, Always, distributions_differ},
    {"misplaced NaN", Verdict::Mismatch, Always, nan_is_misplaced},
    {"budget missed", Verdict::Mismatch, ToUsersRule, budget_is_missed},
    {"outside the given tolerance", Verdict::Mismatch, ToUsersRule, is_outside_given_tolerance},
    {"beyond rounding", Verdict::Mismatch, ByDefault, is_beyond_rounding},
    {"stays in float64", Verdict::Mismatch, ByDefault, difference_stays},
    {"lost state", Verdict::Mismatch, Always, state_is_lost},
    {"not compared", Verdict::Inconclusive, Always, has_obstacle},
    {"unpaired draws", Verdict::Inconclusive, Always, draws_are_unpaired},
    {"unpaired draws", Verdict::Inconclusive, Always, may_differ_by_draws},
    {"unpaired state", Verdict::Inconclusive, Always, state_is_unpaired},
    {"no values", Verdict::Inconclusive, Always, has_no_values},
    {"no budget", Verdict::Inconclusive, ToUsersRule, has_no_budget},
    {"no budget", Verdict::Inconclusive, ToUsersRule, may_hold_no_logits},
    {"blind budget", Verdict::Inconclusive, ToUsersRule, budget_is_blind},
    {"no yardstick", Verdict::Inconclusive, ByDefault, has_no_yardstick},
    {"drowned in rounding", Verdict::Inconclusive, ByDefault, is_drowned},
    {"never changed", Verdict::Inconclusive, Always, never_changed},
    {"unreached branch", Verdict::Inconclusive, Always, branch_is_unreached},
    {"near tie", Verdict::Rounding, ByDefault, has_near_tie},
    {"explained by rounding", Verdict::Rounding, ByDefault, is_rounding},
    {"within the budget", Verdict::Close, ToUsersRule, is_within_budget},
    {"within the tolerance", Verdict::Close, Always, is_within_tolerance},
    {"equal", Verdict::Exact, Always, is_equal},
});

/// The first rule on such a subject that applies, and that `admits` lets decide. Its rank is past the table if none
/// does.
template <typename Subject, typename Filter>
Ruling first_rule(const Subject& subject, const Policy& policy, const Filter& admits) {
  for (size_t rank = 0; rank < kRules.size(); ++rank) {
    const Rule& rule = kRules[rank];
    const auto* test = std::get_if<Test<Subject>>(&rule.test);
    if (test == nullptr || rule.applies == (policy.is_users() ? ByDefault : ToUsersRule) || !admits(rule)) continue;
    if (Reason reason = (*test)(subject, policy)) return {rule.name, rank, rule.verdict, std::move(*reason)};
  }
  return {.rank = kRules.size()};
}

bool any_rule(const Rule& /*rule*/) { return true; }

/// Under one rule, the larger error speaks for the rest.
bool precedes(const Ruling& a, const Ruling& b) {
  if (a.rank != b.rank || a.sample == nullptr || b.sample == nullptr) return a.rank < b.rank;
  return passes(a.verdict) && a.sample->statistics.max_abs.error > b.sample->statistics.max_abs.error;
}

/// State and widened runs are not what a model is called for, so they need not show anything.
bool counts_for_model(const Ruling& ruling) {
  const TensorEvidence& tensor = *ruling.tensor;
  if (ruling.verdict == Verdict::Mismatch) return true;
  if (tensor.is_widened) return ruling.verdict == Verdict::Inconclusive && tensor.part == Part::Output;
  return tensor.part != Part::State || (ruling.verdict == Verdict::Inconclusive && ruling.sample != nullptr);
}

}  // namespace

bool stays_in_float64(const Sample& sample, const Policy& policy) {
  return sample.rounding && sample.rounding->in_float64 &&
         is_fault(sample.rounding->in_float64->confirmed, *sample.rounding, policy);
}

bool is_lost(const Statistics& example, const Policy& policy) {
  // Few values may be small by chance, which makes any error a large share of them.
  const double by_budget =
      example.count < policy.steady_values ? 1 : policy.lost_ratio * error_allowed_by(policy.budget);
  return relative_error(example) > std::min(policy.lost_share, by_budget) &&
         misses_budget(example, false, policy.budget);
}

int64_t lost_trials(const TensorEvidence& tensor, const Policy& policy) {
  if (!policy.budget.is_given() || is_integer(tensor)) return 0;
  return std::ranges::count_if(tensor.samples,
                               [&](const Sample& sample) { return is_lost(sample.statistics, policy); }) +
         std::ranges::count_if(tensor.digests, &Digest::is_lost);
}

Ruling decide(const Sample& sample, const Policy& policy) {
  const bool is_excused = sample.may_differ_by_draws || (sample.near_tie && !policy.is_users());
  Ruling ruling =
      first_rule(sample, policy, [&](const Rule& rule) { return !is_excused || rule.verdict != Verdict::Mismatch; });
  ruling.sample = &sample;
  return ruling;
}

bool is_mismatch(const Sample& sample, const Policy& policy) {
  return decide(sample, policy).verdict == Verdict::Mismatch;
}

Decision decide(const Evidence& evidence, const Policy& policy) {
  Decision decision{.model = first_rule(evidence, policy, any_rule),
                    .trials = std::vector(evidence.trials, Verdict::Exact)};
  if (evidence.failure) decision.trials.back() = Verdict::Mismatch;
  for (const TensorEvidence& tensor : evidence.tensors) {
    Ruling ruling = first_rule(tensor, policy, any_rule);
    const bool misses_in_all = ruling.verdict == Verdict::Mismatch;
    for (const Sample& sample : tensor.samples) {
      Ruling own = decide(sample, policy);
      own.tensor = &tensor;
      Verdict& trial = decision.trials.at(sample.trial);
      if (counts_for_model(own)) trial = std::max(trial, own.verdict);
      if (misses_in_all && misses_budget(sample.statistics, is_integer(tensor), policy.budget))
        trial = Verdict::Mismatch;
      if (precedes(own, ruling)) ruling = std::move(own);
    }
    for (const Digest& digest : tensor.digests) {
      const Ruling own{.verdict = digest.verdict, .tensor = &tensor, .sample = &tensor.samples.front()};
      Verdict& trial = decision.trials.at(digest.trial);
      if (counts_for_model(own)) trial = std::max(trial, own.verdict);
      if (misses_in_all && digest.misses_budget) trial = Verdict::Mismatch;
    }
    ruling.tensor = &tensor;
    if (counts_for_model(ruling) && precedes(ruling, decision.model)) decision.model = ruling;
    decision.tensors.push_back(std::move(ruling));
  }
  // A model that gives nothing but its state has had that compared.
  if (decision.model.rank == kRules.size()) decision.model = *std::ranges::min_element(decision.tensors, precedes);
  return decision;
}

std::optional<Digest> digest_of(const Sample& sample, const TensorEvidence& tensor, const Policy& policy) {
  if (tensor.samples.size() < policy.kept_samples) return std::nullopt;
  const Ruling ruling = decide(sample, policy);
  const auto shown_by = [&](const Sample& own) {
    return std::tuple(has_values(own), shows_something(own, policy), own.may_differ_by_draws);
  };
  const auto stands_for_it = [&](const Sample& kept) {
    return kept.statistics.max_abs.error >= sample.statistics.max_abs.error && shown_by(kept) == shown_by(sample) &&
           decide(kept, policy).rank == ruling.rank;
  };
  if (std::ranges::none_of(tensor.samples, stands_for_it)) return std::nullopt;
  return Digest{sample.trial, relative_error(sample.statistics), ruling.verdict,
                misses_budget(sample.statistics, is_integer(tensor), policy.budget).has_value(),
                is_lost(sample.statistics, policy)};
}

std::vector<std::string_view> rule_names() {
  std::vector<std::string_view> names;
  for (const Rule& rule : kRules) {
    if (names.empty() || names.back() != rule.name) names.push_back(rule.name);
  }
  return names;
}

}  // namespace lockstep::parity

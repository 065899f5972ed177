#include "app/precision/judge.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "parity/verdict/decide.h"
#include "parity/verdict/statistics.h"

namespace lockstep::precision {
namespace {

constexpr size_t kSampledExamples = 3;
constexpr int64_t kMostResultBytes = int64_t{512} << 20;

// The margins. The check sees more examples than the search, so it meets larger extremes too.

/// The squared error may grow by this share, and by this many of its standard errors.
constexpr double kLeastGrowth = 0.05;
constexpr double kStandardErrors = 2.5;
/// What stands for the standard error of a single example.
constexpr double kUnknownSpread = 0.2;
/// The largest error may grow by this factor.
constexpr double kLargestGrowth = 1.5;
/// This share of the examples may be far from the budget.
constexpr double kLostShare = 0.1;

std::vector<Tensor> flattened(const RunResult& result) {
  std::vector<Tensor> all = result.outputs;
  all.insert(all.end(), result.state.begin(), result.state.end());
  all.insert(all.end(), result.written.begin(), result.written.end());
  return all;
}

bool are_comparable(const Judge::Results& a, const Judge::Results& b) {
  const auto alike = [](const auto& x, const auto& y) { return std::ranges::equal(x, y, same_type); };
  return !a.empty() && std::ranges::equal(a, b, alike);
}

Tensor with_twice_the_error(const Tensor& reference, const Tensor& other) {
  const std::vector<double> wanted = reference.reals();
  std::vector<double> values = other.reals();
  for (size_t i = 0; i < values.size(); ++i) values[i] += std::isfinite(wanted[i]) ? values[i] - wanted[i] : 0;
  return Tensor::from_reals(DType::F64, other.dims(), values);
}

/// One of a model's results over the examples.
class Tally {
 public:
  Tally(const Judge::Results& reference, const Judge::Results& other, size_t position, const Budget& budget,
        const std::optional<Tolerance>& tolerance)
      : budget_(budget), has_tolerance_(tolerance), is_exact_(!is_inexact(reference.front()[position].dtype())) {
    const auto [rtol, atol, from_user] = tolerance.value_or(Tolerance());
    StatisticsSum sum;
    for (size_t i = 0; i < reference.size(); ++i) {
      const Tensor& wanted = reference[i][position];
      const Tensor& given = other[i][position];
      const StatisticsSum own(0, wanted, given, {rtol, atol});
      sum += own;
      each_.push_back(own.result());
      if (tolerance) {
        const Tolerance tighter = {rtol / kLargestGrowth, atol / kLargestGrowth};
        nearly_outside_ += StatisticsSum(0, wanted, given, tighter).result().outside;
      }
      if (budget.top1 && is_floating(wanted.dtype()))
        nearly_flipped_ += flips_in(StatisticsSum(0, wanted, with_twice_the_error(wanted, given), {}).result());
    }
    all_ = sum.result();
  }

  double sqnr() const { return is_exact_ ? HUGE_VAL : all_.misplaced > 0 ? -HUGE_VAL : all_.sqnr; }
  bool meets_budget() const { return allows(1, flips_in(all_), all_.outside); }

  bool has_margin() const {
    // Few rows say more by how near they are to flipping, and many by their count.
    const double flips = flips_in(all_);
    const double likely_flips = std::min(is_exact_ ? 2 * flips : nearly_flipped_, flips + (3 * std::sqrt(flips + 1)));
    return allows(1 + kLeastGrowth + (kStandardErrors * spread()), likely_flips, nearly_outside_);
  }

  bool loses_examples() const {
    const parity::Policy policy{.budget = budget_};
    const auto lost = std::ranges::count_if(each_, [&](const Statistics& own) { return parity::is_lost(own, policy); });
    return !is_exact_ && static_cast<double>(lost) > kLostShare * static_cast<double>(each_.size());
  }

 private:
  double flips_in(const Statistics& statistics) const {
    return static_cast<double>(is_exact_ ? statistics.unequal : statistics.rows - statistics.top1_agreeing);
  }

  /// The standard error of the pooled squared error, as a share of it.
  double spread() const {
    if (each_.size() < 2) return kUnknownSpread;
    if (all_.rms == 0 || all_.reference_rms == 0) return 0;
    double squares = 0;
    for (const Statistics& own : each_) {
      const double excess = std::pow(own.rms / all_.rms, 2) - std::pow(own.reference_rms / all_.reference_rms, 2);
      squares += std::pow(excess * static_cast<double>(own.count) / static_cast<double>(all_.count), 2);
    }
    const auto count = static_cast<double>(each_.size());
    return std::sqrt(squares * count / (count - 1));
  }

  bool allows(double growth, double flips, int64_t outside) const {
    if (all_.misplaced > 0 || (has_tolerance_ && outside > 0)) return false;
    const auto rows = static_cast<double>(is_exact_ ? all_.count : all_.rows);
    if (budget_.top1 && flips > (1 - *budget_.top1) * rows) return false;
    if (is_exact_) return budget_.top1 || !budget_.is_given() || flips == 0;
    return 1 - ((1 - all_.cosine) * growth) >= budget_.cosine.value_or(-HUGE_VAL) &&
           all_.sqnr - (10 * std::log10(growth)) >= budget_.sqnr.value_or(-HUGE_VAL);
  }

  const Budget& budget_;
  bool has_tolerance_;
  /// It holds integers, which are equal or not.
  bool is_exact_;
  std::vector<Statistics> each_;
  Statistics all_;
  int64_t nearly_outside_ = 0;
  double nearly_flipped_ = 0;
};

}  // namespace

Judge::Judge(const Model& wide, std::vector<Example> examples, const VerifyOptions& rule, SessionOptions options)
    : examples_(std::move(examples)), budget_(rule.budget), options_(std::move(options)) {
  if (rule.rtol || rule.atol) tolerance_ = {rule.rtol.value_or(0), rule.atol.value_or(0)};
  const Session session(wide, options_);
  int64_t bytes = 0;
  call_on_each(examples_, [&](const std::vector<Tensor>& inputs, const std::vector<Tensor>& state) {
    if (bytes > kMostResultBytes) return RunResult();
    RunResult result = session.run(inputs, state);
    for (const Tensor& tensor : wanted_.emplace_back(flattened(result))) bytes += tensor.byte_size();
    return result;
  });
  examples_.resize(wanted_.size());
}

Judge::Results Judge::run(const Model& candidate, size_t count) const {
  const Session session(candidate, options_);
  Results results;
  try {
    call_on_each(std::span(examples_).first(count), [&](const auto& inputs, const auto& state) {
      RunResult result = session.run(inputs, state);
      results.push_back(flattened(result));
      return result;
    });
  } catch (const Error& error) {
    // An overflow may break one of the model's own checks.
    if (error.code() != ExitCode::BadInput) throw;
    return {};
  }
  return results;
}

Judge::Assessment Judge::assess(const Model& candidate) const {
  const Results results = run(candidate, examples_.size());
  if (!are_comparable(wanted_, results)) return {.sqnr = -HUGE_VAL};
  Assessment assessment = {.sqnr = HUGE_VAL, .meets_budget = true, .has_margin = true};
  for (size_t position = 0; position < results.front().size(); ++position) {
    const Tally tally(wanted_, results, position, budget_, tolerance_);
    assessment.sqnr = std::min(assessment.sqnr, tally.sqnr());
    assessment.meets_budget = assessment.meets_budget && tally.meets_budget();
    assessment.has_margin = assessment.has_margin && assessment.meets_budget && tally.has_margin();
    assessment.loses_examples = assessment.loses_examples || tally.loses_examples();
  }
  return assessment;
}

Judge::Results Judge::sample(const Model& candidate) const {
  return run(candidate, std::min(examples_.size(), kSampledExamples));
}

double Judge::noise_between(const Results& reference, const Results& other) {
  if (!are_comparable(reference, other)) return HUGE_VAL;
  double noise = 0;
  for (size_t position = 0; position < reference.front().size(); ++position) {
    double errors = 0;
    double values = 0;
    for (size_t i = 0; i < reference.size(); ++i) {
      const Distance apart = distance(reference[i][position], other[i][position]);
      const auto count = static_cast<double>(reference[i][position].count());
      errors += apart.rms * apart.rms * count;
      values += apart.reference_rms * apart.reference_rms * count;
    }
    noise += errors == 0 ? 0 : errors / values;
  }
  return noise;
}

std::optional<double> Judge::seconds_of(const Model& candidate) const {
  using Clock = std::chrono::steady_clock;
  constexpr int kLeastRuns = 3;
  constexpr std::chrono::milliseconds kLeastTime(50);
  const Session session(candidate, options_);
  Clock::duration fastest = Clock::duration::max();
  try {
    const Clock::time_point first = Clock::now();
    for (int runs = 0; runs < kLeastRuns || Clock::now() - first < kLeastTime; ++runs) {
      const Clock::time_point start = Clock::now();
      session.run(examples_.front().inputs);
      fastest = std::min(fastest, Clock::now() - start);
    }
  } catch (const Error& error) {
    if (error.code() != ExitCode::BadInput) throw;
    return std::nullopt;
  }
  return std::chrono::duration<double>(fastest).count();
}

}  // namespace lockstep::precision

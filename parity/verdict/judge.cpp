#include "parity/verdict/judge.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

/// A single element may be this many times the reference's largest error among values of its size.
constexpr double kElementRatio = 10;
/// "Of its size" reaches this many powers of two above it, since cancellation gives small values large errors.
constexpr int kNeighbouringBinades = 8;
/// How many times the other side's error the reference may have, against the other side's own float64 run.
constexpr double kNearRatio = 10;
/// It is near as well within this many roundings, where the other side happens to be far more accurate.
constexpr double kNearEpsilons = 32;
/// The ratio of two errors over a handful of values may be this large by chance.
constexpr double kChanceRatio = 32;
/// Values that are this share of their own rounding error are zero in exact arithmetic.
constexpr double kVanishing = 1e-3;
/// No further values would bring a ratio like this down to rounding.
constexpr double kHopelessRatio = 1e4;
/// Within the tolerance, a fault is over this many times the reference's own error, and over this many roundings.
constexpr double kFaultRatio = 8;
constexpr double kFaultEpsilons = 4;

double root_mean_square(const std::vector<double>& values) {
  long double sum = 0;
  for (const double value : values) sum += static_cast<long double>(value) * value;
  return values.empty() ? 0 : static_cast<double>(std::sqrt(sum / values.size()));
}

/// Both sides' errors against a float64 run, over the elements where all three are finite.
struct Errors {
  std::vector<double> truth;
  std::vector<double> reference;
  std::vector<double> other;
  std::vector<bool> outside;

  int64_t count() const { return std::ssize(truth); }

  Yardstick yardstick() const {
    const double own = root_mean_square(reference);
    const double others = root_mean_square(other);
    return {own, others, others == 0 ? 0 : others / own};
  }

  /// False where an element that is outside the tolerance cannot be measured.
  bool add(const Compared& compared, const Tensor& float64, const Tolerance& tolerance, int64_t limit) {
    const std::vector<double> exact = real_values(float64);
    const std::vector<double> a = real_values(compared.reference);
    const std::vector<double> b = real_values(compared.other);
    for (size_t i = 0; i < exact.size() && count() < limit; ++i) {
      const bool is_outside = std::abs(a[i] - b[i]) > tolerance.atol + (tolerance.rtol * std::abs(a[i]));
      if (!std::isfinite(exact[i]) && is_outside) return false;
      if (!std::isfinite(exact[i]) || !std::isfinite(a[i]) || !std::isfinite(b[i])) continue;
      truth.push_back(exact[i]);
      reference.push_back(std::abs(a[i] - exact[i]));
      other.push_back(std::abs(b[i] - exact[i]));
      outside.push_back(is_outside);
    }
    return true;
  }
};

int binade_of(double value) { return std::ilogb(std::max(std::abs(value), std::numeric_limits<double>::min())); }

/// Whether an element outside the tolerance has an error in `tested` far beyond those in `usual`. The error of a
/// large value does not excuse a small one.
bool has_outlier(const Errors& errors, const std::vector<double>& tested, const std::vector<double>& usual,
                 double ratio) {
  struct Binade {
    int64_t count = 0;
    double largest = 0;
  };
  // Both members come to cover this binade and all below it.
  std::map<int, Binade> binades;
  for (int64_t i = 0; i < errors.count(); ++i) {
    Binade& binade = binades[binade_of(errors.truth[i])];
    binade = {binade.count + 1, std::max(binade.largest, usual[i])};
  }
  Binade below;
  for (auto& [exponent, binade] : binades)
    below = binade = {below.count + binade.count, std::max(below.largest, binade.largest)};

  for (int64_t i = 0; i < errors.count(); ++i) {
    if (!errors.outside[i]) continue;
    auto neighbours = std::prev(binades.upper_bound(binade_of(errors.truth[i]) + kNeighbouringBinades));
    while (neighbours->second.count < kYardstickValues && std::next(neighbours) != binades.end()) ++neighbours;
    if (tested[i] > ratio * neighbours->second.largest) return true;
  }
  return false;
}

/// The test for the other side with the roles swapped, since a fault that the float64 run shares shows as an error
/// of the reference.
bool reference_is_near(const Errors& errors, double reference, double other, double always_near) {
  if (reference > std::max(kNearRatio * other, always_near)) return false;
  return other == 0 ||
         !has_outlier(errors, errors.reference, errors.other, kElementRatio * std::max(1.0, reference / other));
}

struct Finding {
  Verdict verdict = Verdict::Mismatch;
  std::string reason;
  std::optional<Yardstick> yardstick;
  bool needs_more_values = false;
  bool may_be_chance = false;
  bool is_suspect = false;
  bool is_doubtful = false;
};

class Judge {
 public:
  Judge(const std::vector<Compared>& trials, const Rule& rule) : trials_(trials), rule_(rule) {
    for (const Compared& compared : trials) largest_.push_back(largest_magnitude(compared.reference));
  }

  Judgement judge(std::string name) {
    Judgement judgement{.report = {.name = std::move(name), .type = to_string(trials_.front().reference)}};
    std::vector<Finding> findings;
    for (size_t trial = 0; trial < trials_.size(); ++trial) findings.push_back(examine(trial));
    if (const std::optional<size_t> trial = trial_to_probe(findings)) probe(*trial, findings[*trial]);
    for (size_t trial = 0; trial < trials_.size(); ++trial) {
      judgement.needs_more_values |= findings[trial].needs_more_values;
      judgement.is_suspect |= findings[trial].is_suspect;
      if (findings[trial].verdict == Verdict::Mismatch) judgement.failing_trials.push_back(trial);
      if (findings[trial].is_doubtful) judgement.doubtful_trials.push_back(trial);
    }
    judgement.fails_by_chance =
        !judgement.failing_trials.empty() &&
        std::ranges::all_of(judgement.failing_trials, [&](size_t trial) { return findings[trial].may_be_chance; });

    // A trial that shows nothing decides only where all are such. One that is all noise is still not within tolerance.
    if (std::ranges::any_of(findings, passes, &Finding::verdict)) {
      for (Finding& finding : findings) {
        if (finding.verdict == Verdict::Inconclusive && finding.yardstick) finding.verdict = Verdict::Rounding;
      }
    }
    const auto weight = [](const Finding& finding) {
      const int rank = finding.verdict == Verdict::Inconclusive ? -1 : static_cast<int>(finding.verdict);
      return std::pair(rank, passes(finding.verdict) && finding.yardstick ? finding.yardstick->ratio : 0);
    };
    const auto worst = static_cast<size_t>(std::ranges::max_element(findings, {}, weight) - findings.begin());

    OutputReport& report = judgement.report;
    report.verdict = findings[worst].verdict;
    report.reason = findings[worst].reason;
    report.yardstick = findings[worst].yardstick;
    report.tolerance = tolerance_for(worst);
    report.statistics = statistics_.result();
    const Compared& shown = trials_[report.statistics.unequal > 0 ? report.statistics.max_abs.trial : worst];
    if (report.statistics.unequal > 0) report.map = map_errors(shown.reference, shown.other);
    return judgement;
  }

 private:
  Tolerance tolerance_for(size_t trial) const {
    if (rule_.user_tolerance) return *rule_.user_tolerance;
    // A trial of zeros has no scale of its own.
    const double scale = largest_[trial] > 0 ? largest_[trial] : std::ranges::max(largest_);
    return default_tolerance(trials_[trial].reference.dtype(), scale);
  }

  Finding examine(size_t trial) {
    const auto& [reference, other] = trials_[trial];
    if (!same_type(reference, other)) {
      return {.reason = format_text("it is {} where the reference has {}", to_string(other), to_string(reference))};
    }
    const Statistics before = statistics_.result();
    const int64_t outside = statistics_.add(static_cast<int>(trial), reference, other, tolerance_for(trial));
    const Statistics after = statistics_.result();
    const int64_t count = after.count - before.count;
    const auto special = [](const Statistics& s) { return s.reference_special.nan + s.reference_special.infinite; };

    if (const int64_t misplaced = after.misplaced - before.misplaced; misplaced > 0) {
      return {.reason = format_text("in trial {}, a NaN or an infinity is on one side only in {} of {}", trial + 1,
                                    misplaced, count_of(count, "value"))};
    }
    if (count == 0 && !rule_.always_empty) return {Verdict::Inconclusive, "the reference is empty"};
    if (count > 0 && special(after) - special(before) == count) {
      return {Verdict::Inconclusive, "the reference is all NaN or infinite"};
    }
    if (after.unequal == before.unequal) return {Verdict::Exact, "all values are equal"};
    if (outside == 0) return {Verdict::Close, "all values are within the tolerance"};

    const std::string share = format_text("in trial {}, {} of {} {} outside the tolerance", trial + 1, outside,
                                          count_of(count, "value"), outside == 1 ? "is" : "are");
    Finding finding = against_float64(trial);
    if (rule_.user_tolerance) {
      const bool hint = finding.verdict == Verdict::Rounding;
      finding = {.reason = hint ? "though by rounding alone: " + finding.reason : "", .yardstick = finding.yardstick};
    }
    if (finding.verdict == Verdict::Mismatch)
      finding.reason = finding.reason.empty() ? share : share + ", " + finding.reason;
    return finding;
  }

  /// Float64 runs are slow, so where all trials are within the tolerance, only the one furthest apart gets them.
  std::optional<size_t> trial_to_probe(const std::vector<Finding>& findings) const {
    if (rule_.user_tolerance || !rule_.others_float64_run ||
        real_dtype(trials_.front().reference.dtype()) != DType::F32)
      return std::nullopt;
    std::optional<size_t> furthest;
    double largest = kFaultEpsilons * epsilon_of(DType::F32);
    for (size_t trial = 0; trial < trials_.size(); ++trial) {
      const Verdict verdict = findings[trial].verdict;
      if (verdict == Verdict::Rounding || verdict == Verdict::Mismatch) return std::nullopt;
      if (verdict != Verdict::Close) continue;
      const double apart = distance(trials_[trial].reference, trials_[trial].other).relative();
      if (apart > largest) std::tie(furthest, largest) = std::pair(trial, apart);
    }
    return furthest;
  }

  /// Seeks a fault within the tolerance. Rounding, however coarse, vanishes when both sides run in float64; a fault
  /// stays as it was.
  void probe(size_t trial, Finding& finding) const {
    const std::optional<Errors> errors = pooled_errors(trial);
    if (!errors) return;
    const Yardstick yardstick = errors->yardstick();
    finding.yardstick = yardstick;
    if (yardstick.ratio <= kFaultRatio) return;

    const std::optional<Errors> widened = pooled_errors(trial, rule_.others_float64_run);
    const double remaining = widened ? widened->yardstick().other_error : yardstick.other_error;
    // An error that grows comes of a near tie that fell the other way in float64.
    if (remaining < yardstick.other_error / 2 || remaining > yardstick.other_error * 2) return;
    finding.needs_more_values = errors->count() < kYardstickValues;
    if (finding.needs_more_values) return;
    finding.is_suspect = !widened;
    if (!widened) return;
    finding.verdict = Verdict::Mismatch;
    finding.reason = format_text("trial {} is within the tolerance, but the difference stays in float64", trial + 1);
    if (yardstick.reference_error > 0)
      finding.reason += format_text(", and is {} times the reference's rounding error", brief(yardstick.ratio));
  }

  /// The errors of `trial`, and of as many values from the other trials as it takes to have enough. `other_run`
  /// stands in for the other side's values.
  std::optional<Errors> pooled_errors(size_t trial, const Float64Run& other_run = {}) const {
    Errors errors;
    const auto add = [&](size_t from, int64_t limit) {
      const Tensor& reference = trials_[from].reference;
      if (!same_type(reference, trials_[from].other)) return false;
      const auto fits = [&](const Tensor& wide) {
        return wide && wide.dims() == reference.dims() && is_complex(wide.dtype()) == is_complex(reference.dtype());
      };
      const Tensor float64 = rule_.float64_run(from);
      const Tensor other = other_run ? other_run(from) : trials_[from].other;
      return fits(float64) && fits(other) && errors.add({reference, other}, float64, tolerance_for(from), limit);
    };
    if (!add(trial, std::numeric_limits<int64_t>::max())) return std::nullopt;
    for (size_t from = 0; from < trials_.size() && errors.count() < kYardstickValues; ++from) {
      if (from != trial) add(from, 2 * kYardstickValues);
    }
    return errors;
  }

  Finding against_float64(size_t trial) const {
    const DType dtype = trials_[trial].reference.dtype();
    if (!is_inexact(dtype) || !rule_.float64_run) return {};
    const std::optional<Errors> errors = pooled_errors(trial);
    if (!errors) return {};

    const auto [reference, other, ratio] = errors->yardstick();
    const double magnitude = root_mean_square(errors->truth);
    Finding finding{.yardstick = Yardstick{reference, other, ratio}};
    finding.needs_more_values = errors->count() < kYardstickValues;
    finding.may_be_chance =
        finding.needs_more_values && std::max(reference, other) <= kChanceRatio * std::min(reference, other);
    const double single = std::min(epsilon_of(dtype), epsilon_of(DType::F32));
    const bool all_noise = kRoundingRatio * reference >= magnitude;
    // A gradient that is merely small is resolved by the reference. In float64 there is nothing to tell that by.
    const bool is_cancelled = rule_.noise_floor && (all_noise || real_dtype(dtype) == DType::F64) &&
                              magnitude <= std::max(*rule_.noise_floor, kVanishing * reference);
    const std::string measured = format_text("its error against float64 is {} times the reference's own", brief(ratio));

    if (rule_.float64_is_others && !reference_is_near(*errors, reference, other, kNearEpsilons * single * magnitude)) {
      finding.yardstick.reset();
      finding.needs_more_values &= reference < kHopelessRatio * std::max(other, epsilon_of(dtype) * magnitude);
      finding.reason = "and a float64 run does not explain it";
    } else if (is_cancelled && other <= std::max(kRoundingRatio * reference, *rule_.noise_floor)) {
      finding = {Verdict::Rounding, "both sides hold little but rounding error", finding.yardstick};
    } else if (ratio > kRoundingRatio) {
      finding.needs_more_values &= other < kHopelessRatio * std::max(reference, epsilon_of(dtype) * magnitude);
      if (reference > 0) finding.reason = "and " + measured;
    } else if (has_outlier(*errors, errors->other, errors->reference, kElementRatio)) {
      finding.reason = "and some are further off than rounding explains";
    } else if (all_noise) {
      finding.verdict = Verdict::Inconclusive;
      finding.reason = "the reference's own rounding error is as large as its values";
    } else {
      finding.verdict = Verdict::Rounding;
      finding.reason = measured;
    }
    finding.is_doubtful = finding.verdict != Verdict::Mismatch && !is_cancelled &&
                          reference > kUnmeasuredEpsilons * epsilon_of(dtype) * magnitude;
    return finding;
  }

  const std::vector<Compared>& trials_;
  const Rule& rule_;
  std::vector<double> largest_;
  StatisticsSum statistics_;
};

}  // namespace

Tolerance default_tolerance(DType dtype, double largest_reference) {
  const double scale = std::min(1.0, largest_reference);
  switch (real_dtype(dtype)) {
    case DType::F16: return {.rtol = 1e-3, .atol = 1e-5 * scale};
    case DType::BF16: return {.rtol = 1.6e-2, .atol = 1e-5 * scale};
    case DType::F32: return {.rtol = 1.3e-6, .atol = 1e-5 * scale};
    case DType::F64: return {.rtol = 1e-7, .atol = 1e-7 * scale};
    default: return {};
  }
}

Judgement judge(std::string name, const std::vector<Compared>& trials, const Rule& rule) {
  return Judge(trials, rule).judge(std::move(name));
}

}  // namespace lockstep::parity

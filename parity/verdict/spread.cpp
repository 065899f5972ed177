#include "parity/verdict/spread.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/tensors/element.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

using Values = std::vector<double>;

/// Finite, NaN, or one of the two infinities.
uint8_t kind_of(double value) { return std::isfinite(value) ? 1 : std::isnan(value) ? 2 : value > 0 ? 4 : 8; }

/// NaN where either is not finite.
Values differences(const Values& a, const Values& b) {
  Values result(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    const double difference = a[i] - b[i];
    result[i] = std::isfinite(difference) ? difference : std::numeric_limits<double>::quiet_NaN();
  }
  return result;
}

/// Of the finite ones.
double root_mean_square(const Values& values) {
  long double sum = 0;
  int64_t count = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    sum += static_cast<long double>(value) * value;
    ++count;
  }
  return count == 0 ? 0 : static_cast<double>(std::sqrt(sum / count));
}

int64_t rare_count(size_t elements, const Policy& policy) {
  return 2 + static_cast<int64_t>(policy.rare_share * static_cast<double>(elements));
}

/// The typical spread of the elements up to each size. It is a geometric mean, which a few ill-conditioned ones do
/// not move, and a large element has no part in that of a small one.
class Peers {
 public:
  /// Spreads from a few runs scatter, which puts their geometric mean below their RMS by up to `scatter`.
  Peers(const Values& values, const Values& spreads, double scatter = 1) : typical_(kBinades) {
    Values logarithms(kBinades);
    Values squares(kBinades);
    Values counts(kBinades);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] == 0 || !std::isfinite(values[i])) continue;
      const size_t binade = binade_of(values[i]);
      logarithms[binade] += std::log(spreads[i]);
      squares[binade] += spreads[i] * spreads[i];
      ++counts[binade];
    }
    for (Values* sums : {&logarithms, &squares, &counts}) std::partial_sum(sums->begin(), sums->end(), sums->begin());
    for (size_t i = 0; i < kBinades; ++i) {
      if (counts[i] > 0)
        typical_[i] = std::min(scatter * std::exp(logarithms[i] / counts[i]), std::sqrt(squares[i] / counts[i]));
    }
    constexpr double kFew = 8;
    smallest_few_ = std::ranges::lower_bound(counts, std::min(kFew, counts.back())) - counts.begin();
  }

  /// The smallest few of a tensor are small by chance, so their peers reach further up.
  double up_to(double value, const Policy& policy) const {
    if (value == 0) return 0;
    const size_t own = binade_of(value);
    const size_t reach = std::clamp(smallest_few_, own + policy.neighbouring_binades, own + policy.chance_binades);
    return typical_[std::min(reach, kBinades - 1)];
  }

  double nearest_zero() const { return typical_[smallest_few_]; }

 private:
  static constexpr size_t kBinades = 2100;
  static size_t binade_of(double value) { return std::ilogb(value) + 1075; }

  Values typical_;
  /// The binade up to which they lie.
  size_t smallest_few_ = 0;
};

}  // namespace

Spread::Spread(const Tensor& reference, const Tensor& quiet, const Tensor& float64, Source source)
    : dtype_(real_dtype(reference.dtype())),
      dims_(reference.dims()),
      source_(source),
      reference_(real_values(reference)),
      quiet_(real_values(quiet)),
      float64_(float64 ? real_values(float64) : Values()),
      strict_{Values(reference_.size())},
      lenient_{Values(reference_.size())},
      kinds_(reference_.size()) {
  source_.owns_float64 &= !float64_.empty();
  // Its own error is the first sample. That of `reference` would let a misreading of the model widen the spread.
  if (source_.owns_float64 && dtype_ != DType::F64) add(Noise::Strict, quiet);
}

void Spread::add(Noise kind, const Tensor& run) {
  if (!run || run.dims() != dims_) return;
  const Values values = real_values(run);
  if (values.size() != reference_.size()) return;
  Sums& sums = kind == Noise::Strict ? strict_ : lenient_;
  ++sums.runs;
  for (size_t i = 0; i < values.size(); ++i) {
    kinds_[i] |= kind_of(values[i]);
    const double moved = values[i] - (source_.owns_float64 && std::isfinite(float64_[i]) ? float64_[i] : quiet_[i]);
    if (std::isfinite(moved * moved)) sums.squares[i] += moved * moved;
  }
}

Values Spread::scales(const Sums& sums, const Policy& policy) const {
  const FloatLimits limits = float_limits(dtype_);
  // Kernels may flush subnormal floats to zero, but for those of float16, which they compute in float32.
  const double smallest = limits.smallest_normal * (dtype_ == DType::F16 ? limits.epsilon : 1);
  Values own(reference_.size());
  for (size_t i = 0; i < own.size(); ++i) {
    const double one_rounding = std::isfinite(reference_[i]) ? limits.epsilon * std::abs(reference_[i]) / 4 : 0;
    own[i] = std::max({std::sqrt(sums.squares[i] / std::max(sums.runs, 1)), one_rounding, smallest});
  }
  // That of normal errors over so few runs.
  const Peers peers(reference_, own, std::exp(0.6 / std::max(sums.runs, 1)));
  const double most = policy.borrowed_spread * (sums.runs <= 2 ? 4 : 1);
  for (size_t i = 0; i < own.size(); ++i) {
    if (!std::isfinite(reference_[i])) continue;
    own[i] = std::clamp(peers.up_to(reference_[i], policy), own[i], most * own[i]);
  }
  return own;
}

Deviation Spread::deviation(const Values& errors, const Values& scales, const Policy& policy) const {
  Values ratios(errors.size());
  std::vector<size_t> outliers;
  for (size_t i = 0; i < errors.size(); ++i) {
    ratios[i] = std::min(std::abs(errors[i]) / scales[i], 1e150);
    if (ratios[i] > policy.fault_element) outliers.push_back(i);
  }
  if (!outliers.empty() && std::ssize(outliers) <= rare_count(errors.size(), policy)) {
    const Peers peers(reference_, scales);
    const double typical = root_mean_square(reference_);
    for (const size_t i : outliers) {
      // On the flat side of a kink no run need have moved it, though rounding could carry it just past.
      if (reference_[i] == 0) ratios[i] = std::abs(errors[i]) / std::max(scales[i], peers.nearest_zero());
      // Beside a pole any value is a rounding of it.
      if (scales[i] > policy.drowning_share * std::max(std::abs(reference_[i]), typical)) ratios[i] = 0;
    }
  }
  std::erase_if(ratios, [](double ratio) { return std::isnan(ratio); });
  if (ratios.empty()) return {};
  const auto middle = ratios.begin() + (std::ssize(ratios) / 2);
  std::nth_element(ratios.begin(), middle, ratios.end());
  return {root_mean_square(ratios), std::ranges::max(ratios), *middle, std::ssize(ratios)};
}

Spread::Sums Spread::lenient_with(const Rounding& rounding, const Policy& policy) const {
  Sums sums = lenient_;
  if (rounding.against_float64 && !source_.owns_float64) {
    // The float64 run may share a fault with either side, but not with both. Where they miss it alike, that is
    // rounding.
    const auto [own, others, ratio] = *rounding.against_float64;
    const double most = policy.unmeasured_epsilons * epsilon_of(dtype_) * root_mean_square(reference_);
    if (std::max(own, others) <= std::min(policy.alike_ratio * std::min(own, others), most)) {
      const Values errors = differences(reference_, float64_);
      for (size_t i = 0; i < errors.size(); ++i)
        sums.squares[i] += std::isnan(errors[i]) ? 0 : errors[i] * errors[i] * sums.runs;
    }
  }
  return sums;
}

Values Spread::with_slack(Values strict, const Values& lenient, const Values& errors, const Tolerance& tolerance,
                          const Policy& policy) const {
  const double slack = dtype_ == DType::F64 ? policy.slack_in_float64
                       : source_.is_inside  ? policy.slack
                                            : policy.slack_from_outside;
  // Only a wider run shows what is left of terms that cancel inside one op, and float64 has none.
  const double residue = dtype_ == DType::F64 ? epsilon_of(dtype_) * root_mean_square(reference_) : 0;
  for (size_t i = 0; i < strict.size(); ++i) {
    strict[i] = std::max(strict[i], lenient[i]);
    if (std::abs(errors[i]) <= tolerance.at(reference_[i])) strict[i] = std::max(strict[i] * slack, residue);
  }
  return strict;
}

int64_t Spread::count_misplaced(const Values& other, const Policy& policy) const {
  int64_t misplaced = 0;
  int64_t by_noise = 0;
  for (size_t i = 0; i < other.size(); ++i) {
    const uint8_t kind = kind_of(other[i]);
    if (kind == kind_of(reference_[i])) continue;
    if (source_.owns_float64 && !source_.is_borrowed) {
      // The reference's own kernels disagree here, or its narrower run overflows on the way.
      const double exact = round_to(dtype_, float64_[i]);
      const double reach = std::sqrt(epsilon_of(dtype_)) * std::max(std::abs(exact), std::sqrt(epsilon_of(dtype_)));
      if (kind == kind_of(exact) && !(std::abs(other[i] - exact) > reach)) continue;
    }
    ++((kinds_[i] & kind) != 0 && !source_.is_borrowed ? by_noise : misplaced);
  }
  return misplaced +
         (by_noise > std::max<int64_t>(1, std::llround(policy.unstable_share * static_cast<double>(other.size())))
              ? by_noise
              : 0);
}

Float64Difference Spread::difference_in_float64(const Values& other, const Values& wide, const Values& scales,
                                                const Policy& policy) const {
  const Values whole = differences(wide, float64_);
  Values confirmed = differences(other, float64_);
  for (size_t i = 0; i < whole.size(); ++i)
    confirmed[i] = confirmed[i] * whole[i] > 0 ? std::min(std::abs(confirmed[i]), std::abs(whole[i])) : 0;
  return {deviation(whole, scales, policy), deviation(confirmed, scales, policy)};
}

std::optional<Rounding> Spread::measure(const Other& given, const Policy& policy) const {
  const auto is_zero = [](double square) { return square == 0; };
  if (!source_.is_inside && std::ranges::all_of(strict_.squares, is_zero)) return std::nullopt;

  const Values other = real_values(given.values);
  const Values errors = differences(other, reference_);
  Values strict = scales(strict_, policy);
  Rounding rounding{.misplaced = count_misplaced(other, policy)};
  if (!float64_.empty()) {
    const double own = root_mean_square(differences(reference_, float64_));
    const double others = root_mean_square(differences(other, float64_));
    rounding.against_float64 = {own, others, others == 0 ? 0 : others / own};
  }

  const double magnitude = root_mean_square(source_.owns_float64 ? float64_ : reference_);
  const bool has_own_error = source_.owns_float64 && dtype_ != DType::F64;
  const double error = root_mean_square(has_own_error ? differences(quiet_, float64_) : strict);
  rounding.share_of_values = error > float_limits(dtype_).smallest_normal ? error / magnitude : 0;
  rounding.is_hearsay =
      source_.is_borrowed && rounding.share_of_values > policy.unmeasured_epsilons * epsilon_of(dtype_);
  if (magnitude == 0 || rounding.share_of_values >= policy.drowning_share) {
    for (double& scale : strict) scale = std::max(scale, given.noise_floor);
  }

  rounding.strict = deviation(errors, strict, policy);
  const double least = policy.least_own_error + (policy.chance / std::sqrt(static_cast<double>(errors.size())));
  const double own_error =
      has_own_error ? deviation(differences(quiet_, float64_), strict, policy).rms : 2 * policy.least_own_error;
  rounding.own_error = std::min(std::max(own_error, least), 1.0);
  const Values lenient = lenient_.runs > 0 ? scales(lenient_with(rounding, policy), policy) : Values();
  if (!lenient.empty())
    rounding.lenient = deviation(errors, with_slack(strict, lenient, errors, given.tolerance, policy), policy);
  if (given.float64 && given.float64.dims() == dims_ && !float64_.empty()) {
    // A run in float64 has errors of its own, in proportion to those of float32.
    for (size_t i = 0; i < strict.size(); ++i)
      strict[i] =
          std::fmax(strict[i], policy.float64_share * std::fmax(lenient.empty() ? 0 : lenient[i], std::abs(errors[i])));
    rounding.in_float64 = difference_in_float64(other, real_values(given.float64), strict, policy);
  }
  return rounding;
}

}  // namespace lockstep::parity

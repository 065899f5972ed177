#include "parity/verdict/measure.h"

#include <algorithm>
#include <optional>

#include "parity/verdict/decide.h"

namespace lockstep::parity {
namespace {

bool needs_yardstick(const Sample& sample, const Policy& policy) {
  const Statistics& statistics = sample.statistics;
  return !sample.types && sample.epsilon > 0 && (statistics.outside > 0 || statistics.max_ulp > policy.last_places);
}

class Measurement {
 public:
  Measurement(std::vector<Sample>& samples, const std::vector<Compared>& compared, Yardstick& yardstick,
              const Float64Run& other_in_float64, const Policy& policy)
      : samples_(samples), compared_(compared), yardstick_(yardstick), probe_(other_in_float64), policy_(policy) {
    for (const Compared& pair : compared) references_.push_back(pair.reference);
  }

  void run() {
    std::vector<size_t> open;
    for (size_t i = 0; i < samples_.size(); ++i) {
      if (needs_yardstick(samples_[i], policy_) && yardstick_.spread(references_, i) != nullptr) open.push_back(i);
    }
    std::erase_if(open, [&](size_t i) { return is_settled_without_noise(i); });
    std::map<Noise, int> runs = {{Noise::Strict, 1}, {Noise::Lenient, 0}};
    while (!open.empty()) {
      for (const auto& [kind, count] : runs) yardstick_.reach(kind, count);
      for (const size_t i : open) measure(i);
      std::erase_if(open, [&](size_t i) { return !is_mismatch(samples_[i], policy_) || !has_hope(samples_[i], runs); });
      runs[Noise::Lenient] = std::max(runs[Noise::Lenient], open.empty() ? 0 : 1);
      for (auto& [kind, count] : runs) {
        if (std::ranges::any_of(open, [&](size_t i) { return noise_for(samples_[i]) == kind; })) count *= 2;
      }
    }
  }

 private:
  /// The reference's own error is a first sample of the spread, and often all that it takes.
  bool is_settled_without_noise(size_t i) {
    const Spread& spread = *yardstick_.spread(references_, i);
    if (spread.runs(Noise::Strict) == 0 || samples_[i].statistics.count < policy_.few_values) return false;
    Sample& sample = samples_[i];
    sample.rounding = spread.measure({compared_[i].other, {}, sample.tolerance, compared_[i].noise_floor}, policy_);
    return sample.rounding && excess(*sample.rounding) <= 1 && !is_mismatch(sample, policy_);
  }

  Noise noise_for(const Sample& sample) const {
    return stays_in_float64(sample, policy_) ? Noise::Strict : Noise::Lenient;
  }

  bool has_hope(const Sample& sample, const std::map<Noise, int>& runs) const {
    const int made = runs.at(noise_for(sample));
    if (made < 2) return true;
    if (!sample.rounding || made >= policy_.most_runs) return false;
    const Rounding& rounding = *sample.rounding;
    const Deviation& deviation =
        stays_in_float64(sample, policy_) ? rounding.strict : rounding.lenient.value_or(rounding.strict);
    return deviation.median < policy_.hopeless_deviation;
  }

  void measure(size_t i) {
    Sample& sample = samples_[i];
    const Compared& pair = compared_[i];
    const auto update = [&] {
      // A float64 tensor has no wider run to compare.
      const bool has_wide = float64_ && i < float64_->size() && sample.epsilon > epsilon_of(DType::F64);
      const Spread::Other other{pair.other, has_wide ? (*float64_)[i] : Tensor(), sample.tolerance, pair.noise_floor};
      sample.rounding = yardstick_.spread(references_, i)->measure(other, policy_);
    };
    update();
    if (!float64_ && is_suspect(sample, pair)) {
      float64_ = probe_();
      update();
    }
    if (pair.cleared != nullptr && sample.rounding && sample.rounding->in_float64 && !is_mismatch(sample, policy_))
      *pair.cleared = std::max(*pair.cleared, excess(*sample.rounding));
  }

  /// How far a deviation is on the way to calling for a float64 run of the other side, which 1 does.
  double excess(const Rounding& rounding) const {
    return std::max(rounding.strict.rms / (policy_.suspect_ratio * rounding.own_error),
                    rounding.strict.largest / policy_.fault_element);
  }

  bool is_suspect(const Sample& sample, const Compared& pair) const {
    if (!probe_ || !sample.rounding || !sample.rounding->against_float64 || sample.epsilon <= epsilon_of(DType::F64))
      return false;
    const double cleared = pair.cleared != nullptr ? *pair.cleared * policy_.suspect_growth : 0;
    return excess(*sample.rounding) > std::max(1.0, cleared) || is_mismatch(sample, policy_);
  }

  std::vector<Sample>& samples_;
  const std::vector<Compared>& compared_;
  std::vector<Tensor> references_;
  Yardstick& yardstick_;
  const Float64Run& probe_;
  std::optional<std::vector<Tensor>> float64_;
  const Policy& policy_;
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

Sample sample_of(const Compared& compared, size_t trial, const Policy& policy, StatisticsSum* total) {
  const Tensor& reference = compared.reference;
  const Tensor& other = compared.other;
  Sample sample{.trial = trial, .epsilon = epsilon_of(reference.dtype())};
  double largest = largest_magnitude(reference);
  // A trial of zeros has no scale of its own.
  if (largest == 0 && total != nullptr) largest = total->result().reference_max;
  sample.tolerance = policy.tolerance.value_or(default_tolerance(reference.dtype(), largest));

  const bool differs_in_width_alone = other && reference.dims() == other.dims() && is_inexact(reference.dtype()) &&
                                      is_inexact(other.dtype()) &&
                                      is_complex(reference.dtype()) == is_complex(other.dtype());
  if (!other || !(same_type(reference, other) || (differs_in_width_alone && policy.is_users()))) {
    sample.types = {to_string(reference), other ? to_string(other) : "absent"};
    sample.is_narrower = differs_in_width_alone && size_of(other.dtype()) < size_of(reference.dtype());
  }
  if (!sample.types || differs_in_width_alone) {
    const bool allows_other_masks = policy.budget.is_given() && !policy.tolerance && is_floating(reference.dtype());
    const StatisticsSum own(static_cast<int>(trial), reference,
                            allows_other_masks ? with_masks_of(reference, other) : other, sample.tolerance);
    sample.statistics = own.result();
    if (total != nullptr) *total += own;
  }
  return sample;
}

void measure_rounding(std::vector<Sample>& samples, const std::vector<Compared>& compared, Yardstick& yardstick,
                      const Float64Run& other_in_float64, const Policy& policy) {
  Measurement(samples, compared, yardstick, other_in_float64, own_rules(policy)).run();
}

Policy own_rules(Policy policy) {
  policy.tolerance.reset();
  policy.budget = {};
  return policy;
}

}  // namespace lockstep::parity

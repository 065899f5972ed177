#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "parity/report/report.h"

// The verdict on one output, from its values in each trial.
namespace lockstep::parity {

/// How many times the reference's own error the other side may have, and over how many values.
inline constexpr double kRoundingRatio = 4;
inline constexpr int64_t kYardstickValues = 32;
/// A deep model's rounding is taken to be within this many of its dtype's, where nothing measures it.
inline constexpr double kUnmeasuredEpsilons = 256;

struct Compared {
  Tensor reference;
  Tensor other;
};

/// The output of a trial's float64 run, asked for only where needed; no tensor where there is none.
using Float64Run = std::function<Tensor(size_t trial)>;

struct Rule {
  std::optional<Tolerance> user_tolerance;
  Float64Run float64_run;
  /// That run is the other side's own and would share its faults, so it counts only where the reference is near it.
  bool float64_is_others = false;
  /// With this beside the reference's run, a fault is sought within the default tolerance too.
  Float64Run others_float64_run;
  /// Where rounding is all there is to the reference's values, the comparison shows nothing. Gradients that cancel
  /// exactly are of this kind and sound: they pass where the other side's error is below this as well.
  std::optional<double> noise_floor;
  /// No input can give it an element, so its type is all there is to compare.
  bool always_empty = false;
};

struct Judgement {
  OutputReport report;
  std::vector<size_t> failing_trials;
  /// Those that escape failing by a reference error so large that its float64 run may have gone another way.
  std::vector<size_t> doubtful_trials;
  /// The ratio to the reference's own error rests on too few values.
  bool needs_more_values = false;
  /// With so few, two sound engines could differ as these do in all the failing trials.
  bool fails_by_chance = false;
  /// It passes with an error far beyond the reference's, which the other side has no float64 run to account for.
  bool is_suspect = false;
};

/// That of `torch.testing.assert_close`, with the absolute part scaled down for values that are all below 1.
Tolerance default_tolerance(DType dtype, double largest_reference);

Judgement judge(std::string name, const std::vector<Compared>& trials, const Rule& rule);

}  // namespace lockstep::parity

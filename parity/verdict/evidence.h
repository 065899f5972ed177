#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "parity/report/report.h"

// What the stages find out. None of it is a verdict: `decide` makes that.
namespace lockstep::parity {

/// A difference in spreads, over a tensor's finite elements.
struct Deviation {
  double rms = 0;
  double largest = 0;
  double median = 0;
  int64_t count = 0;
};

/// What is left of a difference when both sides run in float64.
struct Float64Difference {
  /// All of it, and the part that the sides' own results show too.
  Deviation whole;
  Deviation confirmed;
};

/// A difference measured against the reference's rounding.
struct Rounding {
  /// With noise in the last bit alone, and with all that the dtype allows a sound kernel.
  Deviation strict;
  std::optional<Deviation> lenient;
  /// The RMS deviation of the reference from its own float64 run, or what it is taken to be.
  double own_error = 1;
  /// The reference's RMS error or spread, over its RMS value.
  double share_of_values = 0;
  /// The NaN and infinities on one side only that no run of the reference accounts for.
  int64_t misplaced = 0;
  /// The spread is that of the other side's graph, and too large to take on trust.
  bool is_hearsay = false;
  std::optional<Yardstick> against_float64;
  std::optional<Float64Difference> in_float64;
};

/// One tensor in one trial.
struct Sample {
  size_t trial = 0;
  /// Both types, where they do not fit.
  std::optional<std::pair<std::string, std::string>> types;
  /// They differ only in that the other side's floats are narrower.
  bool is_narrower = false;
  /// Of its dtype; 0 for integers.
  double epsilon = 0;
  Tolerance tolerance;
  Statistics statistics;
  std::optional<Rounding> rounding;
  /// It differs, and no longer does once the reference decides as the other side did. It holds the first such decision,
  /// or no place for a kink in a gradient.
  std::optional<Origin> near_tie;
  /// It differs, and depends on draws that the two sides may not have shared.
  bool may_differ_by_draws = false;
};

/// All that is kept of a sample that shows nothing that others do not.
struct Digest {
  size_t trial = 0;
  double error = 0;
  Verdict verdict = Verdict::Exact;
  bool misses_budget = false;
  bool is_lost = false;
};

enum class Part : uint8_t { Output, Gradient, State, WrittenInput };

/// One tensor over all trials.
struct TensorEvidence {
  std::string name;
  Part part = Part::Output;
  /// It is from the run that widens a half-precision model to float32, or has such a twin.
  bool is_widened = false;
  bool has_widened_twin = false;
  /// No input can give it an element, so its type is all there is to compare.
  bool is_always_empty = false;
  /// It depends on the inputs, and yet was the same in all trials.
  bool never_changed = false;
  /// The reference's changed from trial to trial, and the other side's never did.
  bool is_stuck = false;
  /// The reference's, in the first trial.
  std::string type;
  Statistics statistics;
  ErrorMap map;
  std::vector<Sample> samples;
  std::vector<Digest> digests;
};

struct Evidence {
  size_t trials = 0;
  /// Each is a phrase. How the other side's inputs differ in dtype from the reference's.
  std::optional<std::string> input_dtypes;
  /// How the other side failed where the reference ran, which was in the last trial.
  std::optional<std::string> failure;
  /// How the two sides draw from different distributions, and why their draws cannot be paired.
  std::optional<std::string> other_distribution;
  std::optional<std::string> unpaired_draws;
  /// State that one side changes, where the other is known to keep none, or may keep it in a form that does not pair.
  std::optional<std::string> lost_state;
  std::optional<std::string> unpaired_state;
  /// Why the comparison, or a part that was asked for, could not be made.
  std::optional<std::string> obstacle;
  /// A branch that no trial took, in one of two different models.
  std::optional<Origin> unreached_branch;
  std::vector<TensorEvidence> tensors;
};

}  // namespace lockstep::parity

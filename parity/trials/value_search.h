#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "parity/trials/targets.h"

namespace lockstep::parity {

using Ranges = std::vector<std::optional<ValueRange>>;

/// Inputs made of others, and how in a few words.
struct Variant {
  std::string name;
  std::vector<Tensor> inputs;
};

/// Seeks values that reach the targets, by scaling and shifting a trial's inputs and by planting thresholds in them.
class ValueSearch {
 public:
  /// Runs a trial; false where the verification is over.
  using Try = std::function<bool(Variant)>;

  /// No value leaves its input's range.
  ValueSearch(Targets& targets, const Trials& trials, std::vector<Tensor> start, Ranges ranges);

  /// Tries what reaches a target that no trial has; with `only_control`, a branch.
  void reach_targets(bool only_control, const Try& attempt);
  /// Tries the inputs on either side of each disputed threshold, so near it that another threshold would show.
  void test_thresholds(const Try& attempt);
  /// Tries half steps of each input that is rounded, unless both sides are known to send its ties to even.
  void test_half_steps(const Try& attempt) const;
  /// Tries larger and smaller values than ordinary ones.
  void try_blindly(const Try& attempt) const;
  /// Tries inputs of many kinds, whatever they reach, while `goes_on` says so.
  void shake(const std::function<bool()>& goes_on, const Try& attempt) const;

 private:
  /// Multiplies and shifts the floating inputs, or only one of them.
  struct Move {
    double scale = 1;
    double shift = 0;
    std::optional<size_t> input;
  };

  std::vector<Move> moves(double largest_scale) const;
  Variant moved(const Move& move) const;
  /// With every `step`th element of an input set to `value`.
  std::optional<Variant> planted(size_t input, double value, int64_t step) const;
  Variant on_half_steps(size_t input, double step) const;
  std::vector<Variant> plantings() const;
  bool is_open(const Target& target, bool only_control) const;

  Targets& targets_;
  const Trials& trials_;
  std::vector<Tensor> start_;
  Ranges ranges_;
};

}  // namespace lockstep::parity

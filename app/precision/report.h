#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/origin.h"

namespace lockstep {

enum class Precision : uint8_t { F16, BF16, Int8, Int4 };

/// As `--precision` spells it.
std::string to_string(Precision precision);
/// Throws bad input, with the choices, for any other text.
Precision parse_precision(std::string_view text);

/// What a conversion to fewer bits has chosen, and what that gains.
struct PrecisionReport {
  /// A layer that is wider than was asked for.
  struct KeptLayer {
    Origin origin;
    /// Its weight's name; may be empty.
    std::string weight;
    /// "f32", or "int8 weights".
    std::string kept_as;
    /// "overflow", "underflow", "outliers", "precision" or "unreached".
    std::string cause;
    std::string detail;
    /// Of the outputs with this layer alone narrowed, in decibels, where the search has measured that.
    std::optional<double> sqnr;
  };

  struct Figures {
    int64_t weight_bytes = 0;
    /// Of one example in Lockstep's runtime. Absent where the model does not run.
    std::optional<double> seconds;
    /// Of the worst output over the examples of the search, against the model before.
    double sqnr = 0;
  };

  Precision precision = Precision::F16;
  int64_t layers = 0;
  std::vector<KeptLayer> kept;

  Figures before;
  /// With no layer kept wide for the budget's sake.
  Figures narrowest;
  Figures after;

  /// The examples by name.
  std::vector<std::string> calibrated_on;
  std::vector<std::string> searched_on;
  /// How many models the search has tried.
  int64_t candidates = 0;
  /// False where every layer by itself would miss the budget.
  bool is_feasible = true;
  std::vector<std::string> warnings;
};

}  // namespace lockstep

#include "parity/report/report.h"

#include <array>

namespace lockstep {

std::string to_string(Verdict verdict) {
  constexpr std::array kNames = {"exact", "close", "rounding", "inconclusive", "mismatch"};
  return kNames.at(static_cast<size_t>(verdict));
}

ExitCode exit_code(Verdict verdict) {
  if (passes(verdict)) return ExitCode::Done;
  return verdict == Verdict::Mismatch ? ExitCode::Mismatch : ExitCode::Inconclusive;
}

std::string to_string(LayerStatus status) {
  constexpr std::array kNames = {"agrees", "inherits", "near tie", "at fault", "unpaired", "loses"};
  return kNames.at(static_cast<size_t>(status));
}

std::string to_string(Cause cause) {
  constexpr std::array kNames = {"mapping", "difference", "kernel",    "optimization", "gradient",  "draw",
                                 "capture", "rounding",   "precision", "overflow",     "underflow", "saturation"};
  return kNames.at(static_cast<size_t>(cause));
}

}  // namespace lockstep

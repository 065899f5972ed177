#pragma once

#include <optional>
#include <string>

#include "app/precision/calibration.h"

namespace lockstep::precision {

/// Why a layer does not get a form, in a word and in a sentence.
struct Cause {
  std::string name;
  std::string detail;
};

/// What rules a form out, whatever the budget: the examples could not show the harm, or show it only by luck.
std::optional<Cause> obstacle_to(LayerPrecision form, const Layer& layer, const Calibration& calibration);

/// For a layer that the search has found to lose too much in this form.
Cause cause_of_loss(LayerPrecision form, const Layer& layer, const Calibration& calibration);

}  // namespace lockstep::precision

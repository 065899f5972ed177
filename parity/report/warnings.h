#pragma once

#include "parity/trials/trials.h"

namespace lockstep::parity {

/// Warns of what the trials could not show: inputs that no output depends on, outputs that never change, branches
/// that were never taken, and a tolerance that anything would meet.
void warn_of_blind_spots(const Trials& trials);

/// Warns where the reference rounds so coarsely that a sizeable fault would pass as rounding.
void warn_of_coarse_rounding(const Trials& trials, const std::vector<OutputReport>& outputs);

/// Whether any value of the model is float16 or bfloat16.
bool has_half_precision(const Model& model);

}  // namespace lockstep::parity

#pragma once

#include "parity/trials/trials.h"
#include "parity/verdict/evidence.h"

namespace lockstep::parity {

/// Warns of what the trials could not show: inputs that no output depends on, branches that were never taken, a trace
/// that looks frozen, a tolerance that anything would meet, and rounding so coarse that a sizeable fault would pass.
void warn_of_blind_spots(const Trials& trials, const Evidence& evidence, const Report& report);

}  // namespace lockstep::parity

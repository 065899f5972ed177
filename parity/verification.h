#pragma once

#include "parity/report/report.h"
#include "parity/trials/sides.h"
#include "parity/verify.h"

namespace lockstep::parity {

/// Compares any two engines. `verify` opens those for files, and calls this.
Report verify_sides(Sides sides, const VerifyOptions& options);

}  // namespace lockstep::parity

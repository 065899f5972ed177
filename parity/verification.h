#pragma once

#include "parity/report.h"
#include "parity/sides.h"
#include "parity/verify.h"

namespace lockstep::parity {

/// Compares any two engines. `verify` opens those for files, and calls this.
Report verify_sides(Sides sides, const VerifyOptions& options);

/// A converted model as a side. The engine must outlive it.
Side native_side(NativeEngine& engine, std::string path);

}  // namespace lockstep::parity

#pragma once

#include <string>

#include "parity/report/report.h"

// What a `.lks` file says of the verification that it passed.
namespace lockstep {

/// As JSON. It names no path, time or processor, so that the same source and inputs give the same file.
std::string verification_record(const Report& report, const std::string& device);

/// "exact against LibTorch 2.13.0 on cpu, in 3 trials on cpu: equal"
std::string describe_verification(const std::string& record);

}  // namespace lockstep

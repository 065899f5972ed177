#pragma once

#include <string>

namespace lockstep::libtorch {

/// Of the LibTorch that is loaded, which need not be the one whose headers were compiled: "2.13.0".
std::string running_version();

}  // namespace lockstep::libtorch

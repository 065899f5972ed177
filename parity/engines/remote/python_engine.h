#pragma once

#include <memory>
#include <string>

#include "parity/engines/registry.h"

namespace lockstep {

/// Starts a Python process, which loads the engine that an installed package registers under `name` and runs the
/// subject's file with it. Its crash or its silence is an error with the code for inconclusive. `built_in` names the
/// other engines, for the error where no package has this one.
std::unique_ptr<Engine> open_python_engine(const std::string& name, const EngineRequest& request,
                                           const std::vector<std::string>& built_in);

}  // namespace lockstep

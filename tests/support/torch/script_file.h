#pragma once

#include <string>

namespace lockstep {

/// Compiles TorchScript methods and saves them as a module. Throws bad input with the compiler's message.
void save_script(const std::string& methods, const std::string& path);

}  // namespace lockstep

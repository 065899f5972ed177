#pragma once

#include <string>

namespace lockstep {

/// Loads a plug-in, and adds its ops, mappings, devices and engines. Loading one twice is harmless. Throws bad input
/// where the file is no plug-in, or was built against another version of the interface.
void load_plugin(const std::string& path);

}  // namespace lockstep

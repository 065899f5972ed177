#pragma once

#include <string>

namespace lockstep {

/// The version on the first line, and then the formats, engines and devices that this copy has.
std::string about_this_copy();

}  // namespace lockstep

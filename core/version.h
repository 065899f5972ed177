#pragma once

#include <string_view>

namespace lockstep {

/// Of the library that is loaded, such as "0.1.0". A null character follows it.
std::string_view version();

}  // namespace lockstep

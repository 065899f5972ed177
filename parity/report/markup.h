#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// `text` as it can stand in HTML or XML, between tags or within quotes.
std::string escape_markup(std::string_view text);

}  // namespace lockstep

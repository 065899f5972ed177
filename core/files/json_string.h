#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// `text` in double quotes, with JSON's escapes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

/// The text that a JSON string stands for; nothing where `quoted` is not one.
std::optional<std::string> parse_json_string(std::string_view quoted);

}  // namespace lockstep

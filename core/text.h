#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

// Message formatting. {fmt} stays behind this header, which plug-ins include and which must be quick to compile.
namespace lockstep {

inline std::string to_string(std::string_view text) { return std::string(text); }

/// The shortest text that reads back as the same number.
std::string to_string(double number);

template <std::integral T>
std::string to_string(T number) {
  if constexpr (std::same_as<T, bool>) {
    return number ? "true" : "false";
  } else {
    return std::to_string(number);
  }
}

/// "[1,3,224,224]"
template <typename T>
std::string to_string(const std::vector<T>& items);

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  std::string joined;
  bool first = true;
  for (const auto& item : items) {
    if (!first) joined += separator;
    joined += to_string(item);
    first = false;
  }
  return joined;
}

template <typename T>
std::string to_string(const std::vector<T>& items) {
  return "[" + join(items, ",") + "]";
}

std::string fill_pattern(std::string_view pattern, std::initializer_list<std::string> arguments);

/// Replaces each `{}` in `pattern` with the next argument's `to_string`. Other braces must be doubled,
/// unless there are no arguments.
template <typename... Arguments>
std::string format_text(std::string_view pattern, const Arguments&... arguments) {
  return fill_pattern(pattern, {to_string(arguments)...});
}

/// "3.14", for two decimals.
std::string fixed(double number, int decimals);

/// "3.1", or "3.1e-07", for two digits.
std::string with_digits(double number, int significant_digits);

/// "1 input", "2 inputs"
std::string count_of(int64_t count, std::string_view noun);

/// `text` with control characters and invalid UTF-8 spelled out, so that it is safe to show on a terminal.
std::string printable(std::string_view text);

}  // namespace lockstep

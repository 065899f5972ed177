#include "core/text.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>

namespace lockstep {
namespace {

/// The length of the valid UTF-8 sequence that `text` starts with, and its code point; 0 where there is none.
std::pair<size_t, uint32_t> decode_utf8(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {1, lead};
  const size_t length = lead >= 0xF8 ? 0 : lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 ? 2 : 0;
  if (length == 0 || length > text.size()) return {0, 0};
  uint32_t point = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xC0) != 0x80) return {0, 0};
    point = point << 6 | (next & 0x3FU);
  }
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool valid = point >= kSmallest[length] && point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF);
  return {valid ? length : 0, point};
}

bool is_control(uint32_t point) {
  const bool reorders_text = (point >= 0x202A && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
  return point < 0x20 || (point >= 0x7F && point < 0xA0) || reorders_text;
}

}  // namespace

std::string to_string(double number) {
  if (std::isnan(number)) return "nan";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

std::string fill_pattern(std::string_view pattern, std::initializer_list<std::string> arguments) {
  if (arguments.size() == 0) return std::string(pattern);
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const std::string& argument : arguments) store.push_back(std::string_view(argument));
  return fmt::vformat(pattern, store);
}

std::string fixed(double number, int decimals) { return fmt::format("{:.{}f}", number, decimals); }

std::string with_digits(double number, int significant_digits) {
  return fmt::format("{:.{}g}", number, significant_digits);
}

std::string count_of(int64_t count, std::string_view noun) {
  return format_text(count == 1 ? "{} {}" : "{} {}s", count, noun);
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [length, point] = decode_utf8(text);
    if (length > 0 && !is_control(point)) {
      shown += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
      text.remove_prefix(1);
    }
  }
  return shown;
}

}  // namespace lockstep

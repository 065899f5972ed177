#include "cli/layout.h"

#include <algorithm>
#include <array>

#include "core/text.h"

namespace lockstep::cli {
namespace {

constexpr size_t kLineWidth = 100;

/// Characters, not bytes.
size_t width_of(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](unsigned char byte) { return (byte & 0xc0) != 0x80; });
}

std::string three_digits(double number) { return fixed(number, number < 10 ? 2 : number < 100 ? 1 : 0); }

}  // namespace

std::string table(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(printable(row[column])));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      const std::string padding(widths[column] - width_of(cell), ' ');
      line += "  " + (column < alignment.size() && alignment[column] == 'r' ? padding + cell : cell + padding);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : format_text("\n{}\n{}", title, body);
}

std::string wrapped(const std::vector<std::string>& words, std::string_view indent) {
  std::string text;
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty() && indent.size() + line.size() + 1 + word.size() > kLineWidth) {
      text += format_text("{}{}\n", indent, line);
      line.clear();
    }
    line += (line.empty() ? "" : " ") + printable(word);
  }
  return line.empty() ? text : format_text("{}{}{}\n", text, indent, line);
}

std::string byte_count(int64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return count_of(bytes, "byte");
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return format_text("{} {}", three_digits(size), kUnits[unit]);
}

std::string duration(double seconds) {
  if (seconds >= 1) return three_digits(seconds) + " s";
  return seconds >= 1e-3 ? three_digits(seconds * 1e3) + " ms" : three_digits(seconds * 1e6) + " us";
}

}  // namespace lockstep::cli

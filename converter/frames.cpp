#include "converter/frames.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

/// The file and the line number.
std::optional<std::pair<std::string_view, std::string_view>> traced_frame(std::string_view line) {
  const size_t close = line.rfind("): ");
  const size_t open = close == kNowhere ? kNowhere : line.rfind('(', close);
  if (open == kNowhere || open + 1 == close || line.find_first_not_of("0123456789", open + 1) != close)
    return std::nullopt;
  return std::pair(line.substr(0, open), line.substr(open + 1, close - open - 1));
}

}  // namespace

std::optional<std::string> user_frame(std::string_view file, std::string_view line) {
  if (file.empty() || file.find("/torch/") != kNowhere || file.find("\\torch\\") != kNowhere) return std::nullopt;
  return std::string(file.substr(file.find_last_of("/\\") + 1)) + ":" + std::string(line);
}

bool is_traced_stack(std::string_view text) {
  return text.ends_with('\n') && traced_frame(take_line(text)).has_value();
}

std::optional<std::string> user_frame_of_trace(std::string_view stack) {
  while (!stack.empty()) {
    const auto frame = traced_frame(take_line(stack));
    if (std::optional<std::string> found = frame ? user_frame(frame->first, frame->second) : std::nullopt) return found;
  }
  return std::nullopt;
}

std::optional<std::string> user_frame_of_export(std::string_view stack) {
  constexpr std::string_view kBeforeFile = "File \"";
  constexpr std::string_view kBeforeLine = "\", line ";
  std::optional<std::string> innermost;
  while (!stack.empty()) {
    std::string_view line = take_line(stack);
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    const size_t middle = line.find(kBeforeLine);
    if (!line.starts_with(kBeforeFile) || middle == kNowhere || middle < kBeforeFile.size()) continue;
    const std::string_view number = line.substr(middle + kBeforeLine.size());
    const std::string_view file = line.substr(kBeforeFile.size(), middle - kBeforeFile.size());
    if (std::optional<std::string> found = user_frame(file, number.substr(0, number.find(',')))) innermost = found;
  }
  return innermost;
}

}  // namespace lockstep

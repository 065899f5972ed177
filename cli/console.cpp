#include "cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "core/files/descriptor.h"

namespace lockstep::cli {
namespace {

constexpr int kBarWidth = 24;
constexpr auto kRedrawInterval = std::chrono::milliseconds(50);
constexpr std::string_view kWipeLine = "\r\033[K";

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool is_terminal(int descriptor) { return isatty(descriptor) != 0 && environment("TERM") != "dumb"; }
bool has_colour(int descriptor) { return is_terminal(descriptor) && environment("NO_COLOR").empty(); }

void write_error_stream(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void print_message(std::string_view label, std::string_view colour, std::string_view message) {
  std::string text =
      has_colour(STDERR_FILENO) ? format_text("\033[1;{}m{}:\033[0m ", colour, label) : format_text("{}: ", label);
  do {
    const std::string_view line = message.substr(0, message.find('\n'));
    text += printable(line) + "\n";
    message.remove_prefix(std::min(message.size(), line.size() + 1));
  } while (!message.empty());
  write_error_stream(text);
}

/// As much of `text` as fits on the terminal's line, cut between characters.
std::string fitted(std::string text) {
  winsize window{};
  size_t room = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col - 1 : 79;
  while (room > 0 && room < text.size() && (static_cast<unsigned char>(text[room]) & 0xc0) == 0x80) --room;
  return text.substr(0, room);
}

}  // namespace

bool output_has_colour() { return has_colour(STDOUT_FILENO); }

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error::internal("cannot write to standard output: {}", system_reason());
  }
}

void print_error(std::string_view message) { print_message("error", "31", message); }
void print_warning(std::string_view message) { print_message("warning", "33", message); }

ProgressBar::ProgressBar(bool quiet) : shown_(!quiet && is_terminal(STDERR_FILENO)) {}

ProgressBar::~ProgressBar() {
  if (shown_) write_error_stream(kWipeLine);
}

Progress ProgressBar::callback() {
  if (!shown_) return {};
  return [this](int done, int total, const std::string& step) { draw(done, total, step); };
}

void ProgressBar::draw(int done, int total, const std::string& step) {
  const auto now = std::chrono::steady_clock::now();
  // The trials of a data set are steps of one kind, and may pass faster than a terminal can show them.
  const std::string kind = step.substr(0, step.find_last_not_of("0123456789") + 1);
  if (kind == last_step_ && now - last_drawn_ < kRedrawInterval) return;
  last_step_ = kind;
  last_drawn_ = now;
  const auto filled = static_cast<size_t>(std::clamp(kBarWidth * done / std::max(total, 1), 0, kBarWidth));
  const std::string bar = std::string(filled, '#') + std::string(kBarWidth - filled, '-');
  write_error_stream(
      format_text("{}{}", kWipeLine, fitted(format_text("[{}] {}/{} {}", bar, done, total, printable(step)))));
}

}  // namespace lockstep::cli

#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "app/options.h"

namespace lockstep::cli {

/// Whether standard output is a terminal, and neither NO_COLOR nor TERM speaks against colour.
bool output_has_colour();

/// Writes to standard output. Throws where that fails, as on a full disk.
void print(std::string_view text);

/// These write to standard error, with any control character but the line break spelled out.
void print_error(std::string_view message);
void print_warning(std::string_view message);

/// A bar on standard error where that is a terminal. It wipes itself away at its end.
class ProgressBar {
 public:
  explicit ProgressBar(bool quiet);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Empty where there is no bar to draw.
  Progress callback();

 private:
  void draw(int done, int total, const std::string& step);

  bool shown_;
  std::string last_step_;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace lockstep::cli

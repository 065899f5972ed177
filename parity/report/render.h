#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "parity/report/report.h"

// A report in each of its forms. Names from the model stay text in all of them.
namespace lockstep {

/// The table for a terminal, which ends with the verdict and its sentence.
std::string render_text(const Report& report, bool colour);

/// One JSON object, with `"schema": 1` and an empty `"unsupported"`. It lacks the trials, which may be very many:
/// `write_with_trials` adds them piece by piece to that object, or to one that is made from it.
std::string render_json(const Report& report);
void write_with_trials(std::string_view json, const Report& report, const std::function<void(std::string_view)>& write);

/// One page that needs no other file.
std::string render_html(const Report& report);

/// A test suite with a case for each output, and for each of the user's examples.
std::string render_junit(const Report& report);

struct JunitCase {
  enum class Result : uint8_t { Passed, Failed, Error };

  std::string name;
  Result result = Result::Passed;
  /// One line, and the whole story.
  std::string message;
  std::string details;
  double seconds = 0;
};

std::string render_junit(const std::string& suite, const std::vector<JunitCase>& cases);

}  // namespace lockstep

#pragma once

#include <string>
#include <vector>

#include "parity/report/report.h"

// A report in each of its forms. Names from the model stay text in all of them.
namespace lockstep {

/// The table for a terminal, which ends with the verdict and its sentence.
std::string render_text(const Report& report, bool colour);

/// One JSON object, with `"schema": 1` and an empty `"unsupported"`.
std::string render_json(const Report& report);

/// One page that needs no other file.
std::string render_html(const Report& report);

/// A test suite with a case for each output.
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

#include <algorithm>
#include <cmath>

#include "parity/report/markup.h"
#include "parity/report/render.h"
#include "parity/report/tables.h"
#include "parity/verdict/statistics.h"

namespace lockstep {
namespace {

JunitCase::Result result_of(Verdict verdict) {
  if (passes(verdict)) return JunitCase::Result::Passed;
  return verdict == Verdict::Mismatch ? JunitCase::Result::Failed : JunitCase::Result::Error;
}

/// Readers take a time for a plain decimal.
std::string as_time(double seconds) {
  const int64_t milliseconds = std::llround(seconds * 1000);
  return format_text("{}.{}", milliseconds / 1000, to_string(1000 + (milliseconds % 1000)).substr(1));
}

}  // namespace

std::string render_junit(const std::string& suite, const std::vector<JunitCase>& cases) {
  std::string body;
  double seconds = 0;
  for (const JunitCase& test : cases) {
    seconds += test.seconds;
    body += format_text("    <testcase classname=\"{}\" name=\"{}\" time=\"{}\">", escape_markup(suite),
                        escape_markup(test.name), as_time(test.seconds));
    if (test.result == JunitCase::Result::Passed) {
      body +=
          format_text("<system-out>{}</system-out>", escape_markup(test.details.empty() ? test.message : test.details));
    } else {
      const char* tag = test.result == JunitCase::Result::Failed ? "failure" : "error";
      body +=
          format_text("<{} message=\"{}\">{}</{}>", tag, escape_markup(test.message), escape_markup(test.details), tag);
    }
    body += "</testcase>\n";
  }
  const std::string totals =
      format_text(R"(tests="{}" failures="{}" errors="{}" time="{}")", cases.size(),
                  std::ranges::count(cases, JunitCase::Result::Failed, &JunitCase::result),
                  std::ranges::count(cases, JunitCase::Result::Error, &JunitCase::result), as_time(seconds));
  return format_text(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n  <testsuite name=\"{}\" {}>\n{}  "
      "</testsuite>\n</testsuites>\n",
      totals, escape_markup(suite), totals, body);
}

std::string render_junit(const Report& report) {
  // The verdict has a case of its own, since it can fail where no output does.
  std::vector<JunitCase> cases = {{"verdict", result_of(report.verdict),
                                   format_text("{}: {}", report.verdict, report.summary), render_text(report, false)}};
  for (const OutputReport& output : report.outputs) {
    std::string details;
    for (const auto& [label, value] : render::details_of(output)) details += format_text("{}: {}\n", label, value);
    cases.push_back({"output " + output.name, result_of(output.verdict),
                     format_text("{}: {}", output.verdict, output.reason), details});
  }
  for (size_t i = 0; i < report.examples; ++i) {
    const TrialReport& trial = report.trials[i];
    cases.push_back({trial.values, result_of(trial.verdict),
                     format_text("{}: a relative error of {}", trial.verdict, brief(trial.error))});
  }
  return render_junit(report.model, cases);
}

}  // namespace lockstep

#include "parity/report/summary.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

struct Worst {
  const OutputReport* output = nullptr;
  /// "output logits"
  std::string subject;
};

Worst find_worst(const Report& report) {
  Worst worst;
  const auto consider = [&](const std::vector<OutputReport>& outputs, std::string_view pattern, bool only_mismatches) {
    const auto weight = [](const OutputReport& output) {
      return std::pair(output.verdict, output.verdict == Verdict::Close ? output.statistics.max_abs.error : 0);
    };
    for (const OutputReport& output : outputs) {
      if (only_mismatches && output.verdict != Verdict::Mismatch) continue;
      if (worst.output == nullptr || weight(output) > weight(*worst.output))
        worst = {&output, format_text(pattern, output.name)};
    }
  };
  consider(report.outputs, "output {}", false);
  consider(report.widened, "output {}, widened to float32,", true);
  consider(report.state, "state {}", true);
  return worst;
}

std::string blame(const Report& report) {
  if (!report.first_divergence) return "";
  const Divergence& divergence = *report.first_divergence;
  const std::string place = to_string(divergence.origin);
  switch (divergence.cause) {
    case Cause::Rounding: return "; no op is wrong beyond rounding";
    case Cause::Optimization:
      return place.empty() ? "; an optimisation is at fault" : "; an optimisation is at fault " + place;
    case Cause::Kernel: return "; a kernel is at fault " + place;
    case Cause::Gradient: return "; the gradient is wrong " + place;
    case Cause::Difference: return "; the two models first differ " + place;
    default: return "; the first op at fault is " + place;
  }
}

std::string describe_mismatch(const Report& report, const Worst& worst, const std::optional<std::string>& cause) {
  if (cause) return one_line(*cause) + blame(report);
  if (worst.output == nullptr || worst.output->verdict != Verdict::Mismatch) {
    return "the two sides draw from different distributions" + blame(report);
  }
  const Statistics& statistics = worst.output->statistics;
  const bool has_size = statistics.unequal > 0 && std::isfinite(statistics.max_abs.error);
  const std::string size = has_size ? " by up to " + brief(statistics.max_abs.error) : "";
  return format_text("{} differs{}: {}{}", worst.subject, size, worst.output->reason, blame(report));
}

std::string describe(const Report& report, const Worst& worst, const std::optional<std::string>& cause) {
  const std::string trials = count_of(std::ssize(report.trials), "trial");
  switch (report.verdict) {
    case Verdict::Exact: return format_text("both sides gave equal values in {}", trials);
    case Verdict::Close:
      return format_text("both sides agree within the tolerance in {}, and differ by at most {}", trials,
                         brief(worst.output->statistics.max_abs.error));
    case Verdict::Rounding:
      return format_text("both sides agree but for rounding in {}: {} is outside the tolerance, but {}", trials,
                         worst.subject, worst.output->reason);
    case Verdict::Mismatch: return describe_mismatch(report, worst, cause);
    default: break;
  }
  if (cause) return "this is no pass, because " + one_line(*cause);
  if (worst.output == nullptr || worst.output->verdict != Verdict::Inconclusive)
    return "this is no pass, because the model gives no values to compare";
  return format_text("this is no pass, because {} proves nothing: {}; try other inputs", worst.subject,
                     worst.output->reason);
}

}  // namespace

void summarize(Report& report, const std::optional<std::string>& cause) {
  const Worst worst = find_worst(report);
  if (worst.output != nullptr) report.tolerance = worst.output->tolerance;
  report.summary = as_sentence(describe(report, worst, cause));
}

std::string one_line(std::string_view message) {
  std::string line;
  for (const char c : message) {
    if (c != '\n' && c != ' ') {
      line += c;
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  line.erase(line.find_last_not_of(". ") + 1);
  return line;
}

std::string as_sentence(std::string_view phrase) {
  std::string sentence = std::string(phrase) + ".";
  sentence.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(sentence.front())));
  return sentence;
}

}  // namespace lockstep::parity

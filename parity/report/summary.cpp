#include "parity/report/summary.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

/// "output logits"
std::string subject_of(const TensorEvidence& tensor) {
  constexpr std::array kNouns = {"output", "output", "state", "the written input"};
  return format_text("{} {}{}", kNouns.at(static_cast<size_t>(tensor.part)), tensor.name,
                     tensor.is_widened ? ", widened to float32," : "");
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
    case Cause::Capture: return "; the module and its capture differ" + (place.empty() ? "" : " " + place);
    case Cause::Difference:
      if (!report.ranking.losses.empty()) return "; most is lost " + place;
      return place.empty() ? "" : "; the two models first differ " + place;
    case Cause::Precision: return "; most is lost " + place;
    case Cause::Overflow:
    case Cause::Underflow:
    case Cause::Saturation: return format_text("; most is lost to {} {}", divergence.cause, place);
    default: return place.empty() ? "" : "; the first op at fault is " + place;
  }
}

/// A rule that finds another dtype in the outputs or the inputs gives this advice itself.
std::string advise_budget(const Report& report, const Ruling& ruling) {
  if (!report.narrowed_to || report.budget.is_given() || report.tolerance.from_user ||
      ruling.reason.ends_with(kBudgetAdvice))
    return "";
  return format_text("; the other side computes in {}, so {}", *report.narrowed_to, kBudgetAdvice);
}

std::string describe_mismatch(const Report& report, const Ruling& ruling) {
  if (ruling.tensor == nullptr) return one_line(ruling.reason) + blame(report);
  const Statistics& statistics = ruling.tensor->statistics;
  const bool has_size = statistics.unequal > 0 && std::isfinite(statistics.max_abs.error);
  const std::string size = has_size ? " by up to " + brief(statistics.max_abs.error) : "";
  return format_text("{} differs{}: {}{}{}", subject_of(*ruling.tensor), size, ruling.reason, blame(report),
                     advise_budget(report, ruling));
}

std::string describe(const Report& report, const Ruling& ruling) {
  const std::string trials = count_of(std::ssize(report.trials), "trial");
  switch (ruling.verdict) {
    case Verdict::Exact: return format_text("both sides gave equal values in {}", trials);
    case Verdict::Close:
      return format_text("both sides agree within the {} in {}, and differ by at most {}",
                         report.budget.is_given() ? "budget" : "tolerance", trials,
                         brief(ruling.tensor->statistics.max_abs.error));
    case Verdict::Rounding:
      return format_text("both sides agree but for rounding in {}; {} differs: {}", trials, subject_of(*ruling.tensor),
                         ruling.reason);
    case Verdict::Mismatch: return describe_mismatch(report, ruling);
    default: break;
  }
  if (ruling.tensor == nullptr) return "this is no pass, because " + one_line(ruling.reason);
  const std::string_view advice = ruling.rule == "blind budget" ? "; add --atol to say how far a value may be off"
                                  : ruling.rule == "no budget"  ? ""
                                                                : "; try other inputs";
  return format_text("this is no pass, because {} proves nothing: {}{}", subject_of(*ruling.tensor), ruling.reason,
                     advice);
}

OutputReport report_on(const Ruling& ruling) {
  const TensorEvidence& tensor = *ruling.tensor;
  const Sample& sample = ruling.sample != nullptr ? *ruling.sample : tensor.samples.front();
  OutputReport report{tensor.name, ruling.verdict,   std::string(ruling.rule), ruling.reason,
                      tensor.type, sample.tolerance, tensor.statistics};
  report.map = tensor.map;
  if (sample.rounding && !sample.near_tie) {
    report.yardstick = sample.rounding->against_float64;
    report.deviation = sample.rounding->strict.rms;
  }
  return report;
}

std::vector<OutputReport>& list_for(const TensorEvidence& tensor, Report& report) {
  if (tensor.is_widened) return report.widened;
  return tensor.part == Part::State          ? report.state
         : tensor.part == Part::WrittenInput ? report.written_inputs
                                             : report.outputs;
}

}  // namespace

void publish(const Evidence& evidence, const Decision& decision, const Policy& policy, Report& report) {
  for (const Ruling& ruling : decision.tensors) list_for(*ruling.tensor, report).push_back(report_on(ruling));
  for (size_t trial = 0; trial < decision.trials.size(); ++trial) report.trials[trial].verdict = decision.trials[trial];
  for (const TensorEvidence& tensor : evidence.tensors) {
    if (tensor.part != Part::Output || tensor.is_widened) continue;
    const auto note = [&](size_t trial, double error) {
      report.trials[trial].error = std::max(report.trials[trial].error, error);
    };
    for (const Sample& sample : tensor.samples) note(sample.trial, relative_error(sample.statistics));
    for (const Digest& digest : tensor.digests) note(digest.trial, digest.error);
  }
  const Ruling& ruling = decision.model;
  report.verdict = ruling.verdict;
  report.rule = ruling.rule;
  report.tolerance = policy.tolerance.value_or(ruling.tensor != nullptr ? report_on(ruling).tolerance
                                               : report.outputs.empty() ? Tolerance()
                                                                        : report.outputs.front().tolerance);
  report.summary = as_sentence(describe(report, ruling));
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

#include "app/precision_job.h"

#include "app/precision/narrow.h"

namespace lockstep {
namespace {

/// It comes after reading and converting, and before the trials.
constexpr int kOwnStep = 2;
constexpr int kLikelySteps = 6;

precision::Narrowed narrowed(const Model& model, const ConvertJob& job, JobSetup& setup, const Progress& progress) {
  const int count = setup.example_count();
  const bool are_files = !setup.caller().next_example;
  precision::Split split =
      precision::split_examples(model, [&] { return setup.examples(&model); }, count, are_files, job.runtime.seed);
  const size_t taken = split.is_generated ? 0 : split.calibration.size() + split.search.size();
  // Those that come with a model's folder are made up.
  split.is_generated = split.is_generated || (is_pretrained(job.model.path) && job.model.input_files.empty());
  const auto announce = [&](const std::string& step) {
    if (progress) progress(kOwnStep, kLikelySteps, step);
  };
  precision::Narrowed result =
      precision::narrow(model, split, {job.precision.value(), job.verify, open_runtime(job.runtime), announce});
  const PrecisionReport& report = result.report;
  if (!report.is_feasible) {
    // They have shown a miss, which other examples might hide.
    setup.check_only(precision::stream_of(model, split.search), static_cast<int>(split.search.size()));
  } else if (split.check) {
    setup.check_only(split.check, std::max(count - static_cast<int>(taken), 0));
  }
  return result;
}

}  // namespace

JobResult convert_to_fewer_bits(const ConvertJob& job, JobSetup& setup, const Progress& progress, const Store& store,
                                const std::function<JobResult(const Store&)>& convert) {
  std::optional<PrecisionReport> choice;
  JobResult result = convert([&](const Model& model) {
    const SharedModel wide = shared(model);
    precision::Narrowed narrow = narrowed(*wide, job, setup, progress);
    choice = std::move(narrow.report);
    Stored stored = store(narrow.model);
    stored.wide = wide;
    return stored;
  });
  if (!result.report) return result;
  std::vector<std::string>& warnings = result.report->warnings;
  warnings.insert(warnings.end(), choice.value().warnings.begin(), choice.value().warnings.end());
  if (!choice.value().is_feasible && passes(result.report->verdict))
    throw Error(ExitCode::Mismatch, "no layer can be narrowed within the budget in Lockstep's runtime");
  if (choice.value().is_feasible && result.report->verdict == Verdict::Mismatch) {
    warnings.emplace_back(
        "The budget was met in the search, but not in the check. Give more examples, or `lockstep verify` the source "
        "to "
        "rule out a fault of the conversion.");
  }
  result.precision = std::move(choice);
  return result;
}

}  // namespace lockstep

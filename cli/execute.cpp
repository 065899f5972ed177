#include <algorithm>
#include <filesystem>
#include <utility>

#include "app/source_files.h"
#include "cli/console.h"
#include "cli/invocation.h"
#include "cli/reports.h"
#include "core/current_error.h"
#include "core/files/output_file.h"
#include "core/files/source_guard.h"
#include "parity/report/markup.h"
#include "parity/report/render.h"
#include "parity/trials/tensor_files.h"

namespace lockstep::cli {
namespace {

constexpr std::string_view kStandardOutput = "-";
constexpr std::string_view kErrorPage = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>Lockstep: no verdict</title></head>
<body><h1>No verdict</h1><pre>{}</pre></body></html>
)";

std::vector<std::string> files_read_by(const ModelOptions& model) {
  std::vector<std::string> files = files_in(model.input_files);
  for (const std::vector<std::string>& more : {files_of_model(model.path), model.torch_libraries}) {
    files.insert(files.end(), more.begin(), more.end());
  }
  return files;
}

std::vector<std::string> files_read_by(const CheckedJob& job, const std::string& other = {}) {
  std::vector<std::string> files = files_read_by(job.model);
  for (const std::vector<std::string>& more :
       {files_in(job.expect_files), files_of_model(other), job.runtime.plugins}) {
    files.insert(files.end(), more.begin(), more.end());
  }
  files.push_back(job.cotangents_file);
  return files;
}

/// Runs each kind of job, and sends its results where the options say.
class Executor {
 public:
  explicit Executor(const OutputOptions& output) : output_(output) {}

  ExitCode operator()(const PrintJob& job) {
    print(job.text);
    return ExitCode::Done;
  }

  ExitCode operator()(const ConvertJob& job) {
    begin(files_read_by(job), {job.destination()});
    const JobResult outcome = with_progress(job);
    const ExitCode exit = deliver(outcome, job.model.path);
    for (const std::string& warning : outcome.warnings) {
      if (!output_.quiet) print_warning(warning);
    }
    if (outcome.report && outcome.written.empty()) print_warning(job.destination() + " was not written");
    return exit;
  }

  ExitCode operator()(const VerifyJob& job) {
    std::vector<std::string> sources = files_read_by(job, job.other);
    std::ranges::move(files_in(job.actual_files), std::back_inserter(sources));
    begin(std::exchange(sources, {}));
    return deliver(with_progress(job), job.model.path);
  }

  ExitCode operator()(const RecordJob& job) {
    begin(files_read_by(job.model), {std::filesystem::is_directory(job.output) ? "" : job.output});
    const RecordOutcome outcome = with_progress(job);
    if (!job.output.starts_with("/dev/")) show(as_text(outcome, job.output));
    write_json(outcome);
    return ExitCode::Done;
  }

  ExitCode operator()(const RunJob& job) {
    // The next state, and nothing else, may replace the last one.
    guard_.reset();
    std::vector<std::string> sources = job.runtime.plugins;
    sources.insert(sources.end(), {job.model, job.inputs, job.cotangents, job.state});
    begin(sources, {job.output});
    sources.pop_back();
    check_destinations({job.output, job.state_out}, sources);
    const RunOutcome outcome = run_job(job);
    warn_of(outcome.host_ops);
    if (!job.output.starts_with("/dev/")) show(as_text(outcome, job.output));
    write_json(outcome);
    return ExitCode::Done;
  }

  ExitCode operator()(const InspectJob& job) {
    begin(files_read_by(job.model));
    const Inspection inspection = run_job(job);
    show(as_text(inspection, output_.all));
    write_json(inspection);
    if (inspection.exit_code() != ExitCode::Done) print_error(unsupported_error(inspection.unsupported).what());
    return inspection.exit_code();
  }

  ExitCode operator()(const BenchJob& job) {
    begin(files_read_by(job.model));
    const Benchmark benchmark = with_progress(job);
    warn_of(benchmark.host_ops);
    show(as_text(benchmark, output_.all));
    if (!output_.trace.empty()) write_file(output_.trace, as_trace(benchmark));
    write_json(benchmark);
    return ExitCode::Done;
  }

  ExitCode operator()(const BatchJob& job) {
    make_folder(job.output);  // The reports may be meant to go into it.
    guard_.reset();           // It reads its own earlier results.
    // Finding all that a batch reads takes a pass over its models, and only a file that exists can be lost.
    const bool replaces = std::filesystem::exists(output_.json) || std::filesystem::exists(output_.junit);
    const std::vector<std::string> sources = replaces ? files_read_by(job) : std::vector{job.source};
    for (const std::string& report : {output_.json, output_.junit}) {
      if (!report.ends_with(".lks") && !report.ends_with(".onnx")) continue;
      check_destinations({report}, sources);
      throw Error::bad_input("{} is the name of a model, and no report may take its place", report);
    }
    spare_foreign_reports(job.output, job.shard);
    begin(sources);
    check_destinations(report_paths(job.output, job.shard), {job.source});
    return deliver(with_progress(job), job.output);
  }

  ExitCode operator()(const MergeJob& job) {
    make_folder(job.output);
    spare_foreign_reports(job.output, {});
    begin(job.sources);
    return deliver(run_job(job), job.output);
  }

  ExitCode operator()(const CatalogueJob& job) {
    begin({});
    const Catalogue catalogue = run_job(job);
    show(output_.markdown ? as_markdown(catalogue) : as_text(catalogue));
    write_json(catalogue);
    return ExitCode::Done;
  }

  ExitCode operator()(const SelftestJob& job) {
    begin({});
    const SelftestReport report = [&] {
      ProgressBar bar(output_.quiet);
      return selftest({.device = open_runtime(job.runtime).device, .ops = job.ops, .on_progress = bar.callback()});
    }();
    show(as_text(report));
    write_json(report);
    if (report.failures.empty()) return ExitCode::Done;
    print_error(count_of(std::ssize(report.failures), "check") + " failed");
    return ExitCode::Mismatch;
  }

  /// Puts an error into the reports, so that none is left over from an earlier run that passed.
  void report_failure(const Error& error) const {
    if (!reports_are_safe_ && output_.json != kStandardOutput) return;
    try {
      write_json(error);
      if (reports_are_safe_) write_error_reports("lockstep", error.what());
    } catch (const Error& second) {
      print_error(second.what());
    }
  }

 private:
  /// Fails before the work, where a result could not be written or would replace one of the job's own sources.
  void begin(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs = {}) {
    std::vector<std::string> all = {output_.json == kStandardOutput ? "" : output_.json, output_.html, output_.junit,
                                    output_.trace};
    check_destinations(all, inputs);
    all.insert(all.end(), outputs.begin(), outputs.end());
    require_apart(all);
    reports_are_safe_ = true;
    check_destinations(all, inputs);
  }

  /// The job refuses to replace such a file, and so the report of that refusal must not go there.
  void spare_foreign_reports(const std::string& folder, const Shard& shard) const {
    for (const std::string& path : report_paths(folder, shard)) {
      std::error_code ignored;
      const bool is_named = std::filesystem::equivalent(path, output_.json, ignored) ||
                            std::filesystem::equivalent(path, output_.junit, ignored);
      if (is_named) require_own_reports(folder, shard);
    }
  }

  template <typename Job>
  auto with_progress(const Job& job) const -> decltype(run_job(job)) {
    ProgressBar bar(output_.quiet);
    return run_job(job, bar.callback());
  }

  void show(std::string_view text) const {
    if (!output_.quiet && output_.json != kStandardOutput) print(text);
  }

  void write_json_text(const std::string& json) const {
    output_.json == kStandardOutput ? print(json) : write_file(output_.json, json);
  }

  template <typename Result>
  void write_json(const Result& result) const {
    if (!output_.json.empty()) write_json_text(as_json(result));
  }

  void write_json(const JobResult& outcome) const {
    if (output_.json.empty()) return;
    if (!outcome.report) {
      write_json_text(as_json(outcome));
    } else if (output_.json == kStandardOutput) {
      write_with_trials(as_json(outcome), *outcome.report, print);
    } else {
      OutputFile file(output_.json);
      write_with_trials(as_json(outcome), *outcome.report, [&](std::string_view piece) { file.write(piece); });
      file.commit();
    }
  }

  void write_error_reports(const std::string& name, const std::string& message) const {
    if (!output_.html.empty()) write_file(output_.html, format_text(kErrorPage, escape_markup(message)));
    if (output_.junit.empty()) return;
    const JunitCase failure{name, JunitCase::Result::Error, message.substr(0, message.find('\n')), message};
    write_file(output_.junit, render_junit("lockstep", {failure}));
  }

  void warn_of(const std::vector<std::string>& host_ops) const {
    if (host_ops.empty() || output_.quiet) return;
    print_warning("the device lacks these ops, which ran on the CPU: " + join(host_ops, ", "));
  }

  ExitCode deliver(const JobResult& outcome, const std::string& model) const {
    show(as_text(outcome, output_has_colour()));
    write_json(outcome);
    if (!outcome.unsupported.empty()) {
      const Error error = unsupported_error(outcome.unsupported);
      write_error_reports(model, error.what());
      print_error(error.what());
    } else if (outcome.report) {
      const Report& report = *outcome.report;
      if (!output_.html.empty()) write_file(output_.html, render_html(report));
      if (!output_.junit.empty()) write_file(output_.junit, render_junit(report));
      if (!passes(report.verdict)) print_error(format_text("{}: {}", report.verdict, report.summary));
    } else if (!output_.junit.empty()) {
      write_file(output_.junit, render_junit("lockstep", {JunitCase{.name = model + " converts"}}));
    }
    return outcome.exit_code();
  }

  ExitCode deliver(const BatchReport& report, const std::string& folder) const {
    show(as_text(report, folder));
    if (!output_.json.empty()) write_json_text(render_json(report));
    if (!output_.junit.empty()) write_file(output_.junit, render_junit(report));
    if (report.exit_code() != ExitCode::Done) print_error("not every model passed: " + report.tally());
    return report.exit_code();
  }

  const OutputOptions& output_;
  std::optional<SourceGuard> guard_{std::in_place};
  bool reports_are_safe_ = false;
};

}  // namespace

ExitCode execute(const Invocation& invocation) {
  Executor executor(invocation.output);
  try {
    return std::visit(executor, invocation.job);
  } catch (...) {
    executor.report_failure(current_error());
    throw;
  }
}

}  // namespace lockstep::cli

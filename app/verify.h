#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "app/options.h"
#include "app/precision/report.h"
#include "app/pretrained.h"
#include "converter/convert.h"
#include "parity/engines/registry.h"
#include "parity/verify.h"

namespace lockstep {

/// What `convert` and `verify` share.
struct CheckedJob {
  ModelOptions model;
  PretrainedOptions pretrained;
  RuntimeOptions runtime;
  /// The job fills in the inputs, cotangents, seed and progress.
  VerifyOptions verify;
  /// Recorded outputs to take as the reference, one for each file of inputs.
  std::vector<std::string> expect_files;
  std::string cotangents_file;
  /// Where the reference runs: "cpu", "cuda" or "cuda:N".
  std::string reference_device = "cpu";
  /// The channel to a Python caller, as `meet_caller` takes it. A live model's path is only its label.
  std::string caller;
};

struct ConvertJob : CheckedJob {
  /// Beside the model where empty.
  std::string output;
  bool skip_verify = false;
  /// "lks" or "onnx". Where empty, the name of the output decides.
  std::string format;
  std::optional<int> opset;
  /// Fewer bits inside, within the budget or the tolerance of `verify`.
  std::optional<Precision> precision;

  bool writes_onnx() const { return format.empty() ? output.ends_with(".onnx") : format == "onnx"; }
  std::string destination() const;
};

struct VerifyJob : CheckedJob {
  /// What to compare with the model. Where empty, its own conversion.
  std::string other;
  /// Recordings to take as the other side, one for each file of inputs.
  std::vector<std::string> actual_files;
  /// What runs the other side.
  std::string engine = kNativeEngine;
  std::map<std::string, std::string> engine_options;
  double timeout_seconds = kEngineTimeoutSeconds;
};

/// How a conversion or a verification ended, short of an error.
struct JobResult {
  /// Where there are any, the job went no further.
  std::vector<UnsupportedOperator> unsupported;
  std::optional<Report> report;
  /// About the model itself, where there is no report to hold them.
  std::vector<std::string> warnings;
  /// The file, where one was written.
  std::string written;
  int64_t written_bytes = 0;
  std::optional<PrecisionReport> precision;

  ExitCode exit_code() const;
};

/// Converts, verifies the file as it was saved, and puts it in its place only on a pass.
JobResult run_job(const ConvertJob& job, const Progress& progress = {});

JobResult run_job(const VerifyJob& job, const Progress& progress = {});

}  // namespace lockstep

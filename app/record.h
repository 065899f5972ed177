#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "app/options.h"

namespace lockstep {

struct RecordJob {
  ModelOptions model;
  /// A file; for a folder or several files of inputs, a folder that gets one for each.
  std::string output;
  uint64_t seed = 0;
  int threads = 0;
  std::string device = "cpu";
  /// As in `CheckedJob`.
  std::string caller;
};

struct RecordOutcome {
  std::string engine;
  std::vector<std::string> written;
  /// Of the first file.
  int64_t outputs = 0;
  int64_t intermediates = 0;
};

/// Runs a model in its own framework, and writes its outputs and intermediates.
RecordOutcome run_job(const RecordJob& job, const Progress& progress = {});

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "app/batch/batch_report.h"
#include "app/options.h"

namespace lockstep {

struct BatchJob {
  /// A folder tree or a manifest.
  std::string source;
  std::string output;
  /// The `lockstep` program, which converts each model in a process of its own.
  std::string program;
  /// For `lockstep convert`, with absolute paths. A manifest line's own arguments follow them and so prevail.
  std::vector<std::string> arguments;
  /// The same for the inputs, but only for models whose line says nothing of theirs.
  std::vector<std::string> input_arguments;

  /// How many models at once. By default one for every two cores.
  std::optional<int> jobs;
  Shard shard;
  /// For each model. By default the jobs share the usable memory evenly.
  double timeout_seconds = 3600;
  std::optional<int64_t> memory_bytes;
  /// Convert even what is unchanged.
  bool force = false;
};

/// Converts and verifies each model that has changed since it was last here, and writes the reports. A model
/// that fails is a line in the report; only what stops the whole batch is thrown.
BatchReport run_job(const BatchJob& job, const Progress& progress = {});

/// The manifest, the models and all that goes with them; only the first where it is a pipe, which can be read once.
std::vector<std::string> files_read_by(const BatchJob& job);

struct MergeJob {
  /// The shards' reports, or folders that hold them.
  std::vector<std::string> sources;
  std::string output;
};

/// Writes the reports of a whole batch from those of its shards. Throws bad input where a shard is missing,
/// repeated or from another batch.
BatchReport run_job(const MergeJob& job);

}  // namespace lockstep

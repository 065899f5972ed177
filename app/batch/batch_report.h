#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace lockstep {

/// The models whose position leaves `index` when divided by `count`.
struct Shard {
  int index = 0;
  int count = 1;
};

/// How one model of a batch ended.
struct ModelResult {
  /// Among all the batch's models, whatever the shard.
  int position = 0;
  /// As the manifest has it, or relative to the folder.
  std::string path;
  ExitCode exit = ExitCode::Done;
  /// Empty where there is none.
  std::string verdict;
  std::string message;
  std::vector<std::string> warnings;
  std::vector<std::string> unsupported;
  double seconds = 0;
  bool cached = false;
  /// The converted file and the model's own page, relative to the report's folder. Empty where there is none.
  std::string output;
  std::string page;

  /// The verdict, or else "converted", "refused", "unsupported" or "failed".
  std::string status() const;
};

struct MissingOperator {
  std::string op;
  /// The models that lack nothing else, and all that lack it.
  int unblocks = 0;
  int needed_by = 0;
};

struct BatchReport {
  /// A checksum of the list of all models, which the shards of one batch have in common.
  std::string listing;
  Shard shard;
  std::vector<ModelResult> models;

  /// The highest among the models.
  ExitCode exit_code() const;
  /// The one that would unblock most models first.
  std::vector<MissingOperator> missing_operators() const;
  /// "3 close, 1 unsupported"
  std::string tally() const;
};

std::string render_json(const BatchReport& report);
std::string render_html(const BatchReport& report);
std::string render_junit(const BatchReport& report);

/// Reads what `render_json` wrote. Throws bad input for anything else.
BatchReport parse_batch_report(std::string_view json, const std::string& path);

/// Fills in the verdict, message, warnings and unsupported operators from the JSON report of `lockstep convert`.
void read_conversion_report(std::string_view json, ModelResult& result);

/// "report.json", or "report.2-of-8.json" for a shard, so that shards can share a folder.
std::string report_name(std::string_view stem, const Shard& shard, std::string_view extension);

/// Of index.html, junit.xml and report.json.
std::vector<std::string> report_paths(const std::string& folder, const Shard& shard);

/// For a file that a batch would replace, and that is not its own.
Error foreign_file_error(const std::string& path);

/// Throws that where one of the three is another's. A shard answers for those of the whole too, which a merge will
/// write.
void require_own_reports(const std::string& folder, const Shard& shard);

/// Writes the three.
void write_reports(const BatchReport& report, const std::string& folder);

}  // namespace lockstep

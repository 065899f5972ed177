#pragma once

#include <string>
#include <variant>
#include <vector>

#include "app/batch/batch.h"
#include "app/bench.h"
#include "app/catalogue.h"
#include "app/inspect.h"
#include "app/record.h"
#include "app/run.h"
#include "app/verify.h"

namespace lockstep::cli {

struct SelftestJob {
  RuntimeOptions runtime;
  /// All where empty.
  std::vector<std::string> ops;
};

/// The help, the version or a completion script.
struct PrintJob {
  std::string text;
};

/// Where the results go, and how much is shown.
struct OutputOptions {
  /// "-" is standard output, which then carries nothing else.
  std::string json;
  std::string html;
  std::string junit;
  std::string trace;
  bool quiet = false;
  /// Cut no long list short.
  bool all = false;
  bool markdown = false;
};

/// What a command line asks for.
struct Invocation {
  std::variant<PrintJob, ConvertJob, VerifyJob, RecordJob, RunJob, InspectJob, BenchJob, BatchJob, MergeJob,
               CatalogueJob, SelftestJob>
      job;
  OutputOptions output;
};

/// Throws bad input where the arguments are wrong.
Invocation parse_arguments(int argc, const char* const* argv);

/// Does the job, prints its results and writes its reports. An error goes into the JSON report and is thrown on.
ExitCode execute(const Invocation& invocation);

}  // namespace lockstep::cli

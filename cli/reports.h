#pragma once

#include <string>

#include "app/selftest.h"
#include "cli/invocation.h"

// Each job's result, as text for people and as JSON for programs.
namespace lockstep::cli {

std::string as_text(const JobResult& outcome, bool colour);
std::string as_text(const PrecisionReport& report);
std::string as_text(const RecordOutcome& outcome, const std::string& path);
std::string as_text(const RunOutcome& outcome, const std::string& path);
/// Without `all`, long lists are cut short.
std::string as_text(const Inspection& inspection, bool all);
std::string as_text(const Benchmark& benchmark, bool all);
std::string as_text(const BatchReport& report, const std::string& folder);
std::string as_text(const Catalogue& catalogue);
std::string as_text(const SelftestReport& report);

/// The page that lists the source operators.
std::string as_markdown(const Catalogue& catalogue);

std::string as_json(const JobResult& outcome);
std::string as_json(const RecordOutcome& outcome);
std::string as_json(const RunOutcome& outcome);
std::string as_json(const Inspection& inspection);
std::string as_json(const Benchmark& benchmark);
std::string as_json(const Catalogue& catalogue);
std::string as_json(const SelftestReport& report);
std::string as_json(const Error& error);

/// The steps in the Trace Event format, which Perfetto and Chrome open.
std::string as_trace(const Benchmark& benchmark);

}  // namespace lockstep::cli

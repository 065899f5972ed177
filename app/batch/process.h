#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/error.h"

namespace lockstep {

struct ProcessRequest {
  /// The program's path, then its arguments.
  std::vector<std::string> command;
  std::string folder;
  /// Takes its standard output and error.
  std::string log;
  double timeout_seconds = 0;
  int64_t memory_bytes = 0;
};

struct ProcessEnd {
  ExitCode exit = ExitCode::Done;
  /// Why it did not end by itself with one of Lockstep's exit codes; empty where it did.
  std::string fault;
  double seconds = 0;
};

/// Runs a process and waits for it. It is killed where it passes a limit, or where this process dies first.
ProcessEnd run_limited(const ProcessRequest& request);

}  // namespace lockstep

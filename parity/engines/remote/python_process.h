#pragma once

#include <memory>
#include <string>

#include "parity/engines/remote/peer.h"

namespace lockstep::remote {

struct PythonRequest {
  /// The module of the package whose `main` serves the requests.
  std::string module;
  /// For errors: what the process stands for, and why that takes a Python, as in "the engine x" "is not built in".
  std::string subject;
  std::string need;
  /// For each answer.
  double timeout_seconds = 0;
};

/// The process ends with the peer. Its crash or its silence is an error with the code for inconclusive.
std::shared_ptr<Peer> start_python(const PythonRequest& request);

}  // namespace lockstep::remote

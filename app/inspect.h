#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "app/options.h"
#include "converter/convert.h"

namespace lockstep {

struct InspectJob {
  ModelOptions model;
  RuntimeOptions runtime;
};

struct NamedType {
  std::string name;
  std::string type;
};

/// What there is to say of a model. Parts that could not be reached are empty.
struct Inspection {
  std::string path;
  std::string format;
  /// A `.lks` file's record of its verification, as JSON.
  std::optional<std::string> verified;
  /// The source's arguments, with their static types.
  std::vector<NamedType> arguments;
  /// The file does not state its inputs, nor did the user. So nothing was converted, and the operators were
  /// judged by name alone, those in branches that are never taken included.
  bool needs_inputs = false;

  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  std::vector<NamedType> state;
  /// The inputs that a call changes, with their types after it.
  std::vector<NamedType> written;
  int64_t weight_count = 0;
  int64_t weight_bytes = 0;
  /// The conditions on sizes outside which a run is refused.
  std::vector<std::string> guards;

  /// The commonest first.
  std::vector<OperatorCount> source_operators;
  std::vector<OperatorCount> native_ops;
  /// Those of them that CUDA leaves to the host.
  std::vector<OperatorCount> cuda_host_ops;
  std::vector<UnsupportedOperator> unsupported;
  std::string graph;

  ExitCode exit_code() const { return unsupported.empty() || needs_inputs ? ExitCode::Done : ExitCode::Unsupported; }
};

Inspection run_job(const InspectJob& job);

}  // namespace lockstep

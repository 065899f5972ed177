#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/options.h"
#include "runtime/transforms/differentiate.h"

namespace lockstep {

struct RunJob {
  std::string model;
  /// May be empty for a model without inputs.
  std::string inputs;
  std::string output;
  RuntimeOptions runtime;
  std::optional<GradientOptions> gradients;
  std::string cotangents;
  /// The state before the call, which is the model's own where empty; and where to put the state after it.
  std::string state;
  std::string state_out;
};

struct RunOutcome {
  std::string device;
  NamedTensors outputs;
  /// The inputs that the model writes, as `written.NAME`, after the call.
  NamedTensors written;
  /// The ops that ran on the CPU because the device lacks them.
  std::vector<std::string> host_ops;
};

/// Runs a `.lks` file once, and writes its outputs and state. It loads neither LibTorch nor ONNX Runtime.
RunOutcome run_job(const RunJob& job);

}  // namespace lockstep

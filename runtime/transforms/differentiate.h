#pragma once

#include <string>
#include <vector>

#include "runtime/execution/session.h"

namespace lockstep {

/// Adds to the graph the gradients of `sum(outputs[i] * cotangents[i])` by each of `wrt`, and returns them.
/// No value stands for a gradient that does not exist. Throws unsupported where an op on the way has no rule.
Values gradients_of(const Values& outputs, const Values& cotangents, const Values& wrt);

enum class WithRespectTo : uint8_t { Inputs, Parameters, All };

struct GradientOptions {
  /// 1 adds `grad.NAME` for each floating input or parameter in order: the gradient of the weighted sum
  /// of all floating outputs. 2 then adds `grad2.NAME`: the gradient of the sum of squares of those.
  int order = 1;
  WithRespectTo wrt = WithRespectTo::Inputs;
};

/// Runs a model and its gradients.
class GradientSession {
 public:
  GradientSession(Model model, GradientOptions gradients, SessionOptions options = {});
  GradientSession(const GradientSession&) = delete;
  GradientSession& operator=(const GradientSession&) = delete;
  ~GradientSession();

  /// The model's outputs, then the gradients.
  const std::vector<std::string>& output_names() const;

  /// `cotangents` has one tensor for each floating output, or is empty for all ones.
  RunResult run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& cotangents = {},
                const std::vector<Tensor>& state = {}, const RunOptions& options = {}) const;

  /// The ops that planned runs have left to the host so far, because the device lacks them.
  std::vector<std::string> host_ops() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lockstep

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/model.h"
#include "ops/device.h"
#include "runtime/random/draws.h"

namespace lockstep {

struct SessionOptions {
  /// The CPU where null.
  std::shared_ptr<Device> device;
  /// Optimisations to leave out, by name; "all" leaves out every one.
  std::vector<std::string> disabled_passes;
  /// How many plans each piece of the graph keeps.
  int plan_cache_size = 16;
};

/// One step of a plan as it ran.
struct StepRecord {
  /// After fusion, with concrete sizes. Valid during the callback.
  const Node& node;
  /// The device that ran it, and the kernel's name there.
  std::string device;
  std::string kernel;
  double seconds = 0;
};

struct RunOptions {
  /// Seed 0 of the CPU stream where null.
  Draws* draws = nullptr;
  /// Called after each step. Timing them waits for the device each time, which slows the run.
  std::function<void(const StepRecord&)> on_step;
};

struct RunResult {
  /// On the host, in the order of `Model::outputs`.
  std::vector<Tensor> outputs;
  /// In the order of `Model::state`.
  std::vector<Tensor> state;
  /// What the inputs of `Model::written` hold after the call. The tensors that were passed in are left unchanged.
  std::vector<Tensor> written;
};

/// A model ready to run: it plans for each set of sizes that it meets. Several threads may run it at once.
class Session {
 public:
  explicit Session(Model model, SessionOptions options = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const Model& model() const;
  Device& device() const;

  /// `inputs` are host tensors in the order of `Model::inputs`. An empty `state` is the initial one.
  /// Throws bad input where they do not fit the signature or break a guard.
  RunResult run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state = {},
                const RunOptions& options = {}) const;

  /// The ops that have run on the host so far because the device lacks them.
  std::vector<std::string> host_ops() const;
  /// The largest arena planned so far.
  int64_t arena_bytes() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lockstep

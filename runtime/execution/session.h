#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/model.h"
#include "ops/device.h"
#include "runtime/execution/resident.h"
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

/// A call whose arguments may be changed in place, and whose results may stay on the device.
struct InPlaceCall {
  Residents inputs;
  /// Empty for the initial state.
  Residents state;
  /// By result of the graph: whether it is kept for a later call, and so stays where it is, with its spare room.
  std::vector<bool> kept;
  /// Takes the results. The others are on the host, where each is either the caller's own or the very input that was
  /// written. If this throws, the call has failed.
  std::function<void(Residents)> commit;
  /// Those others come in the device's memory instead.
  bool gives_on_device = false;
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
  /// A call that fails leaves its arguments as they were.
  void run_in_place(const InPlaceCall& call, const RunOptions& options) const;
  /// A copy of a tensor that a call can be lent, and the way back.
  Resident adopt(const Tensor& tensor, bool on_host = true) const;
  Tensor copy_to_host(const Resident& resident) const;
  /// Gives each row the elements of its source, which must not change.
  void copy_rows(Resident& resident, const std::vector<int64_t>& sources) const;

  /// How many plans it has made.
  int64_t plan_count() const;
  /// The ops that have run on the host so far because the device lacks them.
  std::vector<std::string> host_ops() const;
  /// The largest arena planned so far.
  int64_t arena_bytes() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lockstep

#pragma once

#include <vector>

#include "runtime/execution/run_checks.h"
#include "runtime/execution/workspace.h"
#include "runtime/planning/planner.h"

namespace lockstep {

/// One run of a staged graph: the pieces through their plans, and the control flow between them.
class Executor {
 public:
  struct Parts {
    const SizeBinders& binders;
    Planner& planner;
    Workspace& workspace;
    Device& device;
    Bindings& bindings;
    const RunOptions& options;
  };

  Executor(const Graph& graph, const Parts& parts) : parts_(parts), values_(graph.value_count()) {}

  /// Takes and gives host tensors.
  std::vector<Tensor> run(const StagedBlock& main, const std::vector<Tensor>& arguments);

 private:
  using Residents = std::vector<Resident>;

  Residents run_block(const StagedBlock& block, const Residents& arguments);
  void run_prelude(const Node& node);
  void run_piece(const Piece& piece);
  void run_control(const Stage& stage);
  Residents run_while(const StagedBlock& body, Residents carried);

  Residents fetch(const Values& values) const;
  void assign(const Values& values, const Residents& residents);
  void bind_sizes(const Values& values, const Residents& residents);
  Tensor to_host(const Resident& resident) const;

  Parts parts_;
  /// By value.
  Residents values_;
};

}  // namespace lockstep

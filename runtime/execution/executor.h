#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/execution/run_checks.h"
#include "runtime/execution/workspace.h"
#include "runtime/planning/host_part.h"
#include "runtime/planning/planner.h"

namespace lockstep {

/// One run of a staged graph: the pieces through their plans, and the control flow between them. It lets go of each
/// tensor as it hands it to its last reader, which may then change it in place.
class Executor {
 public:
  struct Parts {
    const SizeBinders& binders;
    Planner& planner;
    Workspace& workspace;
    const ResidentMover& mover;
    UndoLog& undo_log;
    Bindings& bindings;
    const RunOptions& options;
  };

  Executor(const Graph& graph, const Parts& parts) : parts_(parts), is_kept_(graph.value_count()) {}

  /// The results that are `kept` stay where they are made. The others come without spare room, on the host or
  /// `on_device`.
  Residents run(const StagedBlock& main, Residents arguments, const std::vector<bool>& kept, bool on_device);

 private:
  Residents run_block(const StagedBlock& block, Residents arguments);
  void run_prelude(const Node& node);
  void run_piece(const Stage& stage);
  /// Runs the host's part, and gives the plan's arguments in the sizes and on the side that it wants.
  Residents gather_arguments(const PiecePlan& planned);
  void run_control(const Stage& stage);
  Residents run_while(const StagedBlock& body, Residents carried);

  Resident& held(Value value);
  Residents fetch(const Values& values);
  void assign(const Values& values, Residents residents);
  void release(const Values& values);
  void bind_sizes(const Values& values, const Residents& residents);
  Tensor to_host(const Resident& resident) const { return parts_.mover.to_host(resident).tensor; }

  Parts parts_;
  /// Both by value. Few of a graph's values lie between its pieces.
  std::unordered_map<int, Resident> values_;
  std::vector<bool> is_kept_;
};

}  // namespace lockstep

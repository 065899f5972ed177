#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/execution/resident.h"
#include "runtime/execution/session.h"
#include "runtime/execution/undo_log.h"
#include "runtime/planning/plan.h"

namespace lockstep {

/// The memory of one run at a time: an arena that all plans share, and their tensors laid out in it.
class Workspace {
 public:
  explicit Workspace(const PlanContext& context);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  /// The results are in memory of their own, or in that of an input. The inputs that the plan keeps out of the arena
  /// are on its device, and what it overwrites of those that are lent goes into `log`. `options.draws` is set.
  Residents run(const std::shared_ptr<const Plan>& plan, Residents inputs, const std::vector<bool>& wanted_on_host,
                UndoLog& log, const RunOptions& options);

 private:
  class BoundPlan;

  BoundPlan& bound(const std::shared_ptr<const Plan>& plan);

  PlanContext context_;
  std::shared_ptr<void> arena_;
  int64_t arena_bytes_ = 0;
  std::map<std::weak_ptr<const Plan>, std::unique_ptr<BoundPlan>, std::owner_less<>> bound_;
};

}  // namespace lockstep

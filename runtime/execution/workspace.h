#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/execution/session.h"
#include "runtime/planning/plan.h"

namespace lockstep {

/// A tensor between two pieces of a run. It crosses to the other side only when something there needs it.
struct Resident {
  Tensor tensor;
  bool on_host = true;
};

/// The memory of one run at a time: an arena that all plans share, and their tensors laid out in it.
class Workspace {
 public:
  explicit Workspace(const PlanContext& context);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  /// The results are in memory of their own. `options.draws` is set.
  std::vector<Resident> run(const std::shared_ptr<const Plan>& plan, const std::vector<Resident>& inputs,
                            const std::vector<bool>& wanted_on_host, const RunOptions& options);

 private:
  class BoundPlan;

  BoundPlan& bound(const std::shared_ptr<const Plan>& plan);

  PlanContext context_;
  std::shared_ptr<void> arena_;
  int64_t arena_bytes_ = 0;
  std::map<std::weak_ptr<const Plan>, std::unique_ptr<BoundPlan>, std::owner_less<>> bound_;
};

}  // namespace lockstep

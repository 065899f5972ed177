#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/sizes/bindings.h"
#include "runtime/execution/session.h"
#include "runtime/passes/passes.h"
#include "runtime/planning/plan.h"
#include "runtime/planning/specialization.h"

namespace lockstep {

/// A plan, and how it stands for a piece.
struct PiecePlan {
  Plan plan;
  Specialization specialization;
  bool serves_range = false;
};

/// Makes the plans of one session, and keeps those that were used last.
class Planner {
 public:
  /// Throws bad input where `options` names a pass that does not exist.
  Planner(const Graph& graph, int piece_count, const PlanContext& context, const SessionOptions& options);

  /// The plan for these inputs and the present values of the piece's symbols. Throws where they break a guard.
  std::shared_ptr<const PiecePlan> plan_for(const Piece& piece, const TensorTypes& inputs, const Bindings& bindings);

  std::vector<std::string> host_ops() const;
  int64_t plan_count() const;
  int64_t largest_arena() const;

 private:
  struct Entry {
    /// The sizes that it was made at.
    std::vector<uint64_t> key;
    std::shared_ptr<const PiecePlan> plan;
  };

  std::unique_ptr<Graph> optimized(std::unique_ptr<Graph> graph) const;
  PiecePlan make_plan(const Piece& piece, const TensorTypes& inputs, const Bindings& bindings) const;

  PlanContext context_;
  Variation variation_;
  bool simplify_ = true;
  std::vector<const Pass*> passes_;
  size_t capacity_;

  mutable std::mutex mutex_;
  /// By piece, the most recently used first.
  std::vector<std::list<Entry>> plans_;
  std::set<std::string> host_ops_;
  int64_t plan_count_ = 0;
  int64_t largest_arena_ = 0;
};

}  // namespace lockstep

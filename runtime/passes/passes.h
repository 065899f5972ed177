#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "ops/device.h"

namespace lockstep {

/// One optimisation of a piece of a plan: a straight run of nodes with concrete sizes. `random` and
/// `check_elements` are the only control ops in it, and keep their order.
struct Pass {
  std::string name;
  std::string doc;
  /// Fills the empty `target` with a graph that has the same parameters and computes the same results.
  /// Before the next pass, unused nodes are dropped and small constants are folded; large ones, such as a
  /// transposed weight, are folded after the last.
  std::function<void(const Graph& source, Graph& target, const Device& device)> run;
  /// False where `run` would change nothing, which spares the planner two copies of the graph.
  std::function<bool(const Graph& graph, const Device& device)> may_apply;
  /// It runs once on the model's whole graph, whose sizes are symbolic, before that is split into pieces.
  bool whole_graph = false;
};

/// In the order that they run.
const std::vector<Pass>& optimization_passes();

/// `graph` after the passes for whole graphs that are not disabled. It is the same one where none of them applies.
std::shared_ptr<const Graph> after_whole_graph_passes(std::shared_ptr<const Graph> graph, const Device& device,
                                                      const std::vector<std::string>& disabled);

}  // namespace lockstep

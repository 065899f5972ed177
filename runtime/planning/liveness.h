#pragma once

#include <functional>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep {

/// Calls `visit` for each node of `block` in order, with those of a node's bodies right after it.
void for_each_node(const Block& block, const std::function<void(const Node&)>& visit);

/// The node's operands, and the values from outside that its bodies read or return.
Values values_read_by(const Node& node);

/// The symbols in the node's attributes, perhaps more than once.
std::vector<Expr> symbols_read_by(const Node& node);

/// The nodes that `values` are computed from, their own included, in the order that they run. The search stops
/// at a node that `follow` refuses.
std::vector<const Node*> ancestors_of(const Values& values, const std::function<bool(const Node&)>& follow);

/// The nodes that a result, a check, a loop, a branch or a random draw needs.
class LiveNodes {
 public:
  explicit LiveNodes(const Graph& graph);
  bool contains(const Node* node) const;

 private:
  std::vector<const Node*> sorted_;
};

/// Takes the other nodes out of the main block.
void drop_dead_nodes(Graph& graph);

}  // namespace lockstep

#pragma once

#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep {

/// A straight run of nodes whose sizes are all known when it starts. It is what gets planned.
struct Piece {
  /// Evaluated before each run rather than in the plan: the `literal` and `check` nodes on numbers that come
  /// from data, which would otherwise need a plan for every value.
  std::vector<const Node*> prelude;
  std::vector<const Node*> nodes;
  /// What it reads from outside, constants apart.
  Values inputs;
  /// What is read after it.
  Values outputs;
  /// Per output: whether only the host reads it.
  std::vector<bool> wanted_on_host;
  /// The symbols in its nodes' attributes.
  std::vector<Expr> symbols;
  bool in_loop = false;
  /// In a loop: those of its inputs that come from outside its block and outlast it.
  Values invariants;
  /// Counts the pieces of the whole graph from 0.
  int number = 0;
};

struct StagedBlock;

/// A piece, then the node that ended it: a `bind`, `if` or `while`, or none at the end of a block.
struct Stage {
  Piece piece;
  const Node* control = nullptr;
  std::vector<StagedBlock> bodies;
  /// The values that nothing later reads, by when they can go: as the piece takes its inputs, as the control node takes
  /// its own, and at the end.
  Values dropped_by_piece;
  Values dropped_by_control;
  Values dropped_after;
};

struct StagedBlock {
  const Block* block = nullptr;
  std::vector<Stage> stages;
  /// The results that nothing outside the block reads under the same name.
  Values dropped_with_results;
};

struct StagedGraph {
  StagedBlock main;
  int piece_count = 0;
};

/// Splits a graph wherever what follows depends on data.
StagedGraph split_into_stages(const Graph& graph);

}  // namespace lockstep

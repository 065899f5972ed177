#pragma once

#include <vector>

#include "core/graph/graph.h"

namespace lockstep {

/// Where a value's bytes are: within those of `root`, from `offset` on.
struct Alias {
  Value root;
  int64_t offset = 0;
};

/// Finds the values of a straight graph with concrete sizes that need no memory of their own: views, slices that are
/// one run of elements, and results of `overwrite` where nothing reads the old elements afterwards. The answer is by
/// value, and has no root for a value that the graph does not use.
std::vector<Alias> find_aliases(const Graph& graph);

}  // namespace lockstep

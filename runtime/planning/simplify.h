#pragma once

#include <memory>

#include "ops/device.h"

namespace lockstep {

enum class Folding : uint8_t {
  Small,  ///< Leaves ops on whole weights for a pass to absorb, such as a transpose into a product.
  All,    ///< All but those that would blow a small constant up into a large one.
};

/// A straight graph with concrete sizes, with constants folded on `host`, equal nodes merged, and nodes that
/// change nothing or that nothing needs taken out.
std::unique_ptr<Graph> simplified(const Graph& graph, Folding folding, Device& host, WeightCache& cache);

/// Equal for nodes that do the same to their operands. No two constants of one type share a hash.
std::string recipe_of(const Node& node);
/// Equal for nodes that do the same to the same values.
std::string recipe_of(const Node& node, const Values& operands);

}  // namespace lockstep

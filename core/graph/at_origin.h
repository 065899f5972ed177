#pragma once

#include "core/graph/graph.h"

namespace lockstep {

/// Runs `work`, and adds the node's place in the user's model to an error that it throws.
template <typename Work>
void at_origin_of(const Node& node, const Work& work) {
  try {
    work();
  } catch (Error& error) {
    error.add_place(to_string(*node.origin()));
    throw;
  }
}

}  // namespace lockstep

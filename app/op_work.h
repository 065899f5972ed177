#pragma once

#include <cstdint>

#include "core/graph/graph.h"

// How much a step of a plan has to do, to set beside its time.
namespace lockstep {

/// Two for each term of the sums in a product, a convolution, attention or a recurrent layer; 0 for other ops.
int64_t flops_of(const Node& node);

/// Of all its operands and outputs.
int64_t bytes_of(const Node& node);

}  // namespace lockstep

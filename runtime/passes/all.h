#pragma once

#include "core/graph/graph.h"
#include "ops/device.h"

// The functions behind `optimization_passes()`. None makes an op that the device does not declare for the dtype.
namespace lockstep::passes {

void replace_idioms(const Graph& source, Graph& target, const Device& device);
void fuse_attention(const Graph& source, Graph& target, const Device& device);
void choose_layouts(const Graph& source, Graph& target, const Device& device);
bool wants_other_layout(const Graph& graph, const Device& device);
void fuse_epilogues(const Graph& source, Graph& target, const Device& device);
void merge_projections(const Graph& source, Graph& target, const Device& device);
void allow_winograd(const Graph& source, Graph& target, const Device& device);
void fuse_chains(const Graph& source, Graph& target, const Device& device);

}  // namespace lockstep::passes

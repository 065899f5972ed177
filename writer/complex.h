#pragma once

#include <memory>

#include "core/graph/graph.h"

namespace lockstep::writer {

/// A copy of the live part of `graph` in which each complex tensor is real, with a last axis for its two parts.
/// ONNX has complex dtypes, but next to no operator takes them.
std::unique_ptr<Graph> with_real_parts(const Graph& graph);

}  // namespace lockstep::writer

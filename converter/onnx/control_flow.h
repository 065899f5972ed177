#pragma once

#include <functional>
#include <optional>

#include "converter/onnx/builder.h"
#include "converter/onnx/records.h"

// `If`, `Loop` and `Scan` as the walk's own branches and loops, which it folds where it can.
namespace lockstep::onnx {

struct ControlNode {
  ProgramBuilder& builder;
  const NodeRecord& node;
  const Origin& place;
  int64_t opset = 0;
  /// Nothing for one that is left out.
  std::vector<std::optional<VariableId>> inputs;
  /// Appends a subgraph's nodes to the current block, and gives its outputs.
  std::function<Variables(const GraphRecord& graph, const Variables& arguments)> inline_graph;
};

bool is_control_flow(const NodeRecord& node);

/// The node's outputs. Throws bad input where its graphs do not fit it.
Variables lower_control_flow(const ControlNode& control);

}  // namespace lockstep::onnx

#pragma once

#include <optional>
#include <vector>

#include "converter/onnx/builder.h"
#include "converter/onnx/records.h"
#include "converter/onnx/standard.h"

namespace lockstep::onnx {

/// What a node of the file has become in the program.
struct LoweredNode {
  const NodeRecord* node = nullptr;
  Origin place;
  /// It lies in a function, and so may have been lowered once for each call.
  bool in_function = false;
  /// Nothing for an input that is left out.
  std::vector<std::optional<VariableId>> inputs;
  Variables outputs;
};

/// Fills the builder's program from the model, with every function inlined. Gives the file's nodes, each after
/// those of its subgraphs. Throws bad input where the graph is malformed.
std::vector<LoweredNode> lower_model(const ModelRecord& model, Standard& standard, ProgramBuilder& builder);

}  // namespace lockstep::onnx

#pragma once

#include <set>
#include <string>

#include "converter/onnx/records.h"

namespace lockstep::onnx {

/// Recovers the module that a node was exported from. Ask in the graph's order: PyTorch's TorchScript exporter
/// numbers the later calls of a module, and only the earlier ones tell "relu_1" from a module of that name.
class ModulePaths {
 public:
  explicit ModulePaths(const GraphRecord& graph);

  /// "layer1.0.conv1"; empty where the node does not tell.
  std::string of(const NodeRecord& node);

 private:
  std::string without_call_number(const std::string& path) const;

  std::set<std::string> with_weights_;
  std::set<std::string> seen_;
};

/// "net.py:41" where an exporter has left a stack trace in the node, and else the node's description.
std::string source_of(const NodeRecord& node);

}  // namespace lockstep::onnx

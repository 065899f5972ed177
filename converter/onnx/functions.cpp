#include "converter/onnx/functions.h"

#include <algorithm>

namespace lockstep::onnx {
namespace {

constexpr int kMaxNesting = 64;
constexpr int64_t kMaxNodes = 2'000'000;

bool holds_graph(const AttributeRecord& attribute) { return attribute.graph != nullptr; }

/// The graph's names would have to be looked up around the call, and its size would escape the count.
Error takes_graph(const FunctionRecord& function) {
  return Error::unsupported("the function {} takes a graph as an attribute, which is not supported", function.name);
}

}  // namespace

LocalFunctions::LocalFunctions(const ModelRecord& model) {
  for (const FunctionRecord& function : model.functions) {
    if (std::ranges::any_of(function.defaults, holds_graph)) throw takes_graph(function);
    functions_.emplace(std::tuple(function.domain, function.name, function.overload), &function);
  }
  measure(model.graph, 0);
}

const FunctionRecord* LocalFunctions::find(const NodeRecord& node) const {
  const auto found = functions_.find({node.domain, node.op, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

LocalFunctions::Extent LocalFunctions::measure(const GraphRecord& graph, int depth) {
  const auto known = extents_.find(&graph);
  if (depth + (known == extents_.end() ? 0 : known->second.depth) > kMaxNesting) {
    throw Error::bad_input("graphs and functions lie more than {} deep, as when a function calls itself", kMaxNesting);
  }
  if (known != extents_.end()) return known->second;

  Extent extent{.nodes = std::ssize(graph.nodes)};
  const auto add = [&](const GraphRecord& inner) {
    const Extent part = measure(inner, depth + 1);
    extent = {extent.nodes + part.nodes, std::max(extent.depth, part.depth + 1)};
  };
  for (const NodeRecord& node : graph.nodes) {
    const FunctionRecord* function = find(node);
    if (function != nullptr) add(function->body);
    for (const AttributeRecord& attribute : node.attributes) {
      if (!holds_graph(attribute)) continue;
      if (function != nullptr) throw takes_graph(*function);
      add(*attribute.graph);
    }
    if (extent.nodes > kMaxNodes) {
      throw Error::bad_input("the ONNX model has more than {} nodes once its functions are expanded", kMaxNodes);
    }
  }
  return extents_[&graph] = extent;
}

}  // namespace lockstep::onnx

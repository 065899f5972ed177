#include "converter/onnx/records.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <unordered_map>

namespace lockstep::onnx {
namespace {

/// The node that defines each value of a graph; -1 for an input or an initializer.
using Producers = std::unordered_map<std::string, int64_t>;

Producers find_producers(const GraphRecord& graph) {
  Producers producers;
  for (const ValueRecord& input : graph.inputs) producers.emplace(input.name, -1);
  for (const TensorRecord& initializer : graph.initializers) producers.emplace(initializer.name, -1);
  for (int64_t index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (!name.empty() && !producers.emplace(name, index).second) {
        throw Error::bad_input("the ONNX graph defines '{}' twice, the second time in {}", name,
                               graph.nodes[index].description());
      }
    }
  }
  return producers;
}

std::vector<std::string> values_read_by(const NodeRecord& node) {
  std::vector<std::string> names = node.inputs;
  std::erase(names, "");
  for (const AttributeRecord& attribute : node.attributes) {
    if (attribute.graph) names.insert(names.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
  }
  return names;
}

/// Every node that still waits does so for another such node, so following them comes round to a cycle.
Error cycle_error(const GraphRecord& graph, const Producers& producers, const std::vector<int64_t>& waiting) {
  std::vector<bool> visited(graph.nodes.size());
  int64_t index = std::ranges::find_if(waiting, [](int64_t count) { return count > 0; }) - waiting.begin();
  std::string value;
  while (!visited[index]) {
    visited[index] = true;
    for (const std::string& name : values_read_by(graph.nodes[index])) {
      const auto producer = producers.find(name);
      if (producer != producers.end() && producer->second >= 0 && waiting[producer->second] > 0) {
        value = name;
        index = producer->second;
        break;
      }
    }
  }
  return Error::bad_input("the ONNX graph has a cycle: '{}' is computed from itself", value);
}

}  // namespace

const AttributeRecord* NodeRecord::attribute(std::string_view attribute_name) const {
  const auto found = std::ranges::find(attributes, attribute_name, &AttributeRecord::name);
  return found == attributes.end() ? nullptr : &*found;
}

std::string NodeRecord::qualified_op() const { return (domain.empty() ? "onnx" : domain) + "::" + op; }

std::string NodeRecord::description() const {
  if (!name.empty()) return format_text("node '{}'", name);
  const auto output = std::ranges::find_if_not(outputs, &std::string::empty);
  return output == outputs.end() ? format_text("a {} node", op)
                                 : format_text("the {} node that gives '{}'", op, *output);
}

void order_nodes(GraphRecord& graph) {
  const Producers producers = find_producers(graph);
  std::set<std::string> captures;
  std::vector<int64_t> waiting(graph.nodes.size());
  std::vector<std::vector<int64_t>> readers(graph.nodes.size());
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> ready;
  for (int64_t index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string& name : values_read_by(graph.nodes[index])) {
      const auto producer = producers.find(name);
      if (producer == producers.end()) {
        captures.insert(name);
      } else if (producer->second >= 0) {
        readers[producer->second].push_back(index);
        ++waiting[index];
      }
    }
    if (waiting[index] == 0) ready.push(index);
  }
  for (const ValueRecord& output : graph.outputs) {
    if (!producers.contains(output.name)) captures.insert(output.name);
  }

  std::vector<int64_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int64_t reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (order.size() < graph.nodes.size()) throw cycle_error(graph, producers, waiting);

  std::vector<NodeRecord> ordered;
  ordered.reserve(order.size());
  for (const int64_t index : order) ordered.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(ordered);
  graph.captures.assign(captures.begin(), captures.end());
}

}  // namespace lockstep::onnx

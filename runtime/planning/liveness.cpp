#include "runtime/planning/liveness.h"

#include <algorithm>
#include <set>
#include <unordered_set>

namespace lockstep {
namespace {

/// Goes backwards, so that every use is seen before what it uses.
class LiveMarker {
 public:
  LiveMarker(const Graph& graph, std::vector<const Node*>& live) : needed_(graph.value_count()), live_(live) {}

  void mark(const Block& block) {
    need(block.results);
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
      if (is_live(**node)) mark(**node);
    }
  }

 private:
  bool is_live(const Node& node) const {
    if (node.is("bind")) return symbols_.contains(symbols_read_by(node).at(0).hash());
    const Values& outputs = node.outputs();
    return node.op().control || std::any_of(outputs.begin(), outputs.end(), [&](Value v) { return needed_[v.id()]; });
  }

  void mark(const Node& node) {
    live_.push_back(&node);
    need(node.inputs());
    for (const Expr& symbol : symbols_read_by(node)) symbols_.insert(symbol.hash());
    for (const Block* body : node.bodies()) {
      need_sizes_of(node.outputs());
      need_sizes_of(body->parameters);
      mark(*body);
    }
  }

  void need(const Values& values) {
    for (const Value value : values) {
      if (value) needed_[value.id()] = true;
    }
  }

  void need_sizes_of(const Values& values) {
    for (const Value value : values) {
      for (const Expr& size : value.shape()) {
        for (const Expr& symbol : symbols_in(size)) symbols_.insert(symbol.hash());
      }
    }
  }

  std::vector<bool> needed_;
  std::set<uint64_t> symbols_;
  std::vector<const Node*>& live_;
};

}  // namespace

void for_each_node(const Block& block, const std::function<void(const Node&)>& visit) {
  for (const Node* node : block.nodes) {
    visit(*node);
    for (const Block* body : node->bodies()) for_each_node(*body, visit);
  }
}

Values values_read_by(const Node& node) {
  Values values = node.inputs();
  std::unordered_set<int> own;
  for (const Block* body : node.bodies()) {
    values.insert(values.end(), body->results.begin(), body->results.end());
    for (const Value parameter : body->parameters) own.insert(parameter.id());
    for (const Node* inner : body->nodes) {
      const Values read = values_read_by(*inner);
      values.insert(values.end(), read.begin(), read.end());
      for (const Value output : inner->outputs()) own.insert(output.id());
    }
  }
  std::erase_if(values, [&](Value value) { return !value || own.contains(value.id()); });
  return values;
}

std::vector<Expr> symbols_read_by(const Node& node) {
  std::vector<Expr> symbols;
  for (const Attribute& attribute : node.attributes()) {
    for (const Expr& item : attribute.items) {
      if (item.is_constant()) continue;
      const std::vector<Expr> found = symbols_in(item);
      symbols.insert(symbols.end(), found.begin(), found.end());
    }
  }
  return symbols;
}

std::vector<const Node*> ancestors_of(const Values& values, const std::function<bool(const Node&)>& follow) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> found;
  for (Values pending = values; !pending.empty();) {
    const Node* node = pending.back() ? pending.back().producer() : nullptr;
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second || !follow(*node)) continue;
    found.push_back(node);
    const Values read = values_read_by(*node);
    pending.insert(pending.end(), read.begin(), read.end());
  }
  // Values are numbered as they are made.
  std::sort(found.begin(), found.end(),
            [](const Node* a, const Node* b) { return a->output().id() < b->output().id(); });
  return found;
}

LiveNodes::LiveNodes(const Graph& graph) {
  LiveMarker(graph, sorted_).mark(graph.main());
  std::sort(sorted_.begin(), sorted_.end(), std::less<>());
}

bool LiveNodes::contains(const Node* node) const {
  return std::binary_search(sorted_.begin(), sorted_.end(), node, std::less<>());
}

void drop_dead_nodes(Graph& graph) {
  const LiveNodes live(graph);
  std::erase_if(graph.main().nodes, [&](const Node* node) { return !live.contains(node); });
}

}  // namespace lockstep

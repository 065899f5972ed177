#include "writer/assemble.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "writer/operators.h"

namespace lockstep::writer {
namespace {

/// "/layer1/0/conv1/" for the module "layer1.0.conv1", which viewers show as nested boxes.
std::string scope_of(const Origin& origin) {
  std::string scope = "/" + printable(origin.module);
  std::ranges::replace(scope, '.', '/');
  return origin.module.empty() ? scope : scope + "/";
}

using Change = OnnxInitializer::Change;

/// For the operators on a constant that are carried out as the file is written, and so are no nodes of it.
Change change_made_by(const Node& node) {
  const Operator& op = *Operator::of(node);
  if (!node.input() || !node.input().constant()) return Change::None;
  if (op.name == "Transpose" && node.input().rank() == 2) return Change::Transpose;
  if (op.name != "Cast") return Change::None;
  const int64_t type = std::get<int64_t>(op.settings.front().value);
  return type == kUint4 || type == kInt4 ? Change::ToFourBits : Change::None;
}

class Names {
 public:
  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    for (int64_t& number = repeats_[wanted]; name.empty() || !taken_.insert(name).second;) {
      name = format_text("{}_{}", wanted, ++number);
    }
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int64_t> repeats_;
};

class Assembler {
 public:
  Translation run(const Block& main, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                  int64_t opset) {
    mark(main);
    const std::vector<std::string> input_names = claim_all(inputs);
    OnnxGraph graph = graph_of(main, "main", input_names, claim_all(outputs));
    if (!refusals_.empty()) return {.unsupported = std::move(refusals_)};
    return {.model = OnnxModel{opset, std::move(graph), std::move(initializers_)}};
  }

 private:
  bool is_needed(Value value) const { return needed_.contains(value.id()); }

  bool is_live(const Node& node) const {
    return std::ranges::any_of(node.outputs(), [&](Value output) { return is_needed(output); });
  }

  void need(const Values& values) {
    for (const Value value : values) {
      if (value) needed_.insert(value.id());
    }
  }

  void mark(const Block& block) {
    need(block.results);
    for (const Node* node : std::views::reverse(block.nodes)) {
      if (!is_live(*node)) continue;
      need(node->inputs());
      for (const Block* body : node->bodies()) mark(*body);
    }
  }

  std::vector<std::string> claim_all(const std::vector<std::string>& wanted) {
    std::vector<std::string> names;
    for (const std::string& name : wanted) names.push_back(values_.claim(name));
    return names;
  }

  std::vector<std::string> numbered(const std::string& stem, size_t count) {
    std::vector<std::string> names;
    for (size_t i = 0; i < count; ++i) names.push_back(format_text("{}_{}", stem, i));
    return claim_all(names);
  }

  const std::string& name_of(Value value) {
    std::string& name = names_[value ? value.id() : -1];
    if (!value || !name.empty()) return name;
    if (!value.constant()) throw Error::internal("a node reads {} before anything has computed it", value);
    return name = add_initializer(value, Change::None);
  }

  std::string add_initializer(Value constant, Change change) {
    std::string& name = initializer_names_[{constant.id(), change}];
    if (name.empty()) {
      name = values_.claim(constant.name().empty() ? "constant" : constant.name());
      initializers_.push_back({name, constant.constant(), change});
    }
    return name;
  }

  OnnxGraph graph_of(const Block& block, const std::string& name, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs) {
    OnnxGraph graph = {.name = name};
    for (size_t i = 0; i < inputs.size(); ++i) {
      graph.inputs.push_back({names_[block.parameters[i].id()] = inputs[i], block.parameters[i].type()});
    }
    const std::unordered_set<const Node*> own(block.nodes.begin(), block.nodes.end());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value result = block.results[i];
      if (own.contains(result.producer())) names_.emplace(result.id(), outputs[i]);
      graph.outputs.push_back({outputs[i], result.type()});
    }
    for (const Node* node : block.nodes) {
      if (is_live(*node)) add_node(*node, graph);
    }
    // An output must be a node's, and no other output's.
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& source = name_of(block.results[i]);
      if (source != outputs[i]) graph.nodes.push_back({"Identity", nodes_.claim("/Identity"), {source}, {outputs[i]}});
    }
    return graph;
  }

  void add_node(const Node& node, OnnxGraph& graph) {
    const Operator& op = *Operator::of(node);
    if (const Change change = change_made_by(node); change != Change::None) {
      names_[node.output().id()] = add_initializer(node.input(), change);
      return;
    }
    if (op.refusal) note_refusal(node, *op.refusal);
    const std::string scope = scope_of(*node.origin());
    OnnxNode written = {.type = op.name, .name = nodes_.claim(scope + printable(op.label)), .attributes = op.settings};
    const std::string stem = op.label == op.name ? written.name : scope + "Check";
    for (const Value input : node.inputs()) written.inputs.push_back(name_of(input));
    for (const Block* body : node.bodies()) {
      const std::string name = format_text("{}/body_{}", stem, written.bodies.size());
      const std::vector<std::string> inputs = numbered(name + "_input", body->parameters.size());
      written.bodies.push_back(graph_of(*body, name, inputs, numbered(name + "_output", body->results.size())));
    }
    for (const Value output : node.outputs()) {
      if (!is_needed(output) && is_optional_output(op.name, output.output_index())) {
        written.outputs.emplace_back();
        continue;
      }
      std::string& name = names_[output.id()];
      if (name.empty()) {
        name = values_.claim(format_text("{}_output_{}", stem, output.output_index()));
        graph.values.push_back({name, output.type()});
      }
      written.outputs.push_back(name);
    }
    while (!written.inputs.empty() && written.inputs.back().empty()) written.inputs.pop_back();
    while (written.outputs.back().empty()) written.outputs.pop_back();
    graph.nodes.push_back(std::move(written));
  }

  void note_refusal(const Node& node, const std::string& reason) {
    const Origin& origin = *node.origin();
    const std::string& op = origin.op.empty() ? node.op().name : origin.op;
    auto known = std::ranges::find(refusals_, op, &UnsupportedOperator::op);
    if (known == refusals_.end()) known = refusals_.insert(known, {op, 0, origin, reason});
    if (refused_instructions_.emplace(op, origin.instruction).second) ++known->count;
  }

  std::unordered_set<int> needed_;
  std::unordered_map<int, std::string> names_;
  Names values_;
  Names nodes_;
  std::vector<OnnxInitializer> initializers_;
  std::map<std::pair<int, Change>, std::string> initializer_names_;
  std::vector<UnsupportedOperator> refusals_;
  std::set<std::pair<std::string, int64_t>> refused_instructions_;
};

}  // namespace

Translation assemble(const Block& main, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                     int64_t opset) {
  return Assembler().run(main, inputs, outputs, opset);
}

}  // namespace lockstep::writer

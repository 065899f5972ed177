#include "runtime/execution/interpreter.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/graph/at_origin.h"
#include "runtime/execution/run_checks.h"
#include "runtime/execution/run_node.h"
#include "runtime/planning/liveness.h"

namespace lockstep {
namespace {

using Tensors = std::vector<Tensor>;

/// Adds `op` on the tensors' types to an empty graph, which checks them and finds the outputs' sizes.
const Node& add_concrete(Graph& graph, const OpDef& op, const Tensors& inputs, Attributes attributes) {
  Values operands;
  for (const Tensor& input : inputs) operands.push_back(input ? graph.parameter(type_of(input)) : Value());
  return graph.add(op, std::move(operands), std::move(attributes));
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, const InterpreterOptions& options, Device& device, Draws& draws, Bindings& bindings)
      : options_(options),
        device_(device),
        draws_(draws),
        bindings_(bindings),
        binders_(graph),
        tensors_(graph.value_count()) {}

  Tensors run(const Block& block, const Tensors& arguments) {
    assign(block.parameters, arguments);
    const std::vector<Values>& last_uses = last_uses_in(block);
    for (size_t i = 0; i < block.nodes.size(); ++i) {
      const Node& node = *block.nodes[i];
      at_origin_of(node, [&] { run(node); });
      for (const Value value : last_uses[i]) tensors_[value.id()] = {};
    }
    return fetch(block.results);
  }

 private:
  void run(const Node& node) {
    const Tensors inputs = fetch(node.inputs());
    Tensors outputs = node.is("if")      ? run_if(node, inputs)
                      : node.is("while") ? run_while(node, inputs)
                                         : compute(node, inputs);
    if (options_.on_node) options_.on_node(node, inputs, outputs);
    if (!node.bodies().empty()) bind_sizes(node.outputs(), outputs);
    assign(node.outputs(), outputs);
  }

  Tensors compute(const Node& node, const Tensors& inputs) {
    if (node.is("bind")) bind_number(node, inputs[0], bindings_);
    if (node.is("check")) check_condition(node, bindings_);
    if (node.is("bind") || node.is("check")) return {};

    Attributes attributes = node.attributes();
    for (Attribute& attribute : attributes) attribute.items = bindings_.substitute(attribute.items);
    Graph graph;
    const Graph::OriginScope origin(graph, node.origin());
    const Node& concrete = add_concrete(graph, node.op(), inputs, std::move(attributes));
    if (!node.op().control) return run_node(concrete, inputs, device_);
    const Tensors outputs = make_outputs(concrete);
    run_effect(concrete, inputs, outputs, draws_);
    return outputs;
  }

  Tensors run_if(const Node& node, const Tensors& inputs) {
    return run(*node.bodies()[branch(node, inputs[0]) ? 0 : 1], {});
  }

  Tensors run_while(const Node& node, Tensors carried) {
    const Block& body = *node.bodies().front();
    for (int64_t round = 0;; ++round) {
      const bool again = branch(node, carried.front());
      carried.erase(carried.begin());
      if (!again) return carried;
      check_round(round);
      bind_sizes(body.parameters, carried);
      carried = run(body, carried);
    }
  }

  bool branch(const Node& node, const Tensor& condition) const {
    const bool taken = is_true(condition);
    if (options_.on_branch) options_.on_branch(node, taken);
    return taken;
  }

  void bind_sizes(const Values& values, const Tensors& tensors) {
    for (size_t i = 0; i < values.size(); ++i) binders_.bind(values[i], tensors[i].dims(), bindings_);
  }

  void assign(const Values& values, const Tensors& tensors) {
    for (size_t i = 0; i < values.size(); ++i) tensors_[values[i].id()] = tensors.at(i);
  }

  Tensors fetch(const Values& values) const {
    Tensors tensors;
    for (const Value value : values) {
      tensors.push_back(!value ? Tensor() : value.constant() ? value.constant() : tensors_[value.id()]);
    }
    return tensors;
  }

  /// For each node of the block, the block's own values that nothing after it reads.
  const std::vector<Values>& last_uses_in(const Block& block) {
    const auto [entry, is_new] = last_uses_.try_emplace(&block, block.nodes.size());
    if (!is_new) return entry->second;
    std::unordered_map<int, size_t> last_reader;
    for (size_t i = 0; i < block.nodes.size(); ++i) {
      for (const Value value : values_read_by(*block.nodes[i])) last_reader[value.id()] = i;
      for (const Value value : block.nodes[i]->outputs()) last_reader[value.id()] = i;
    }
    for (const Value result : block.results) last_reader.erase(result.id());
    for (const Node* node : block.nodes) {
      for (const Value output : node->outputs()) {
        if (last_reader.contains(output.id())) entry->second[last_reader[output.id()]].push_back(output);
      }
    }
    return entry->second;
  }

  const InterpreterOptions& options_;
  Device& device_;
  Draws& draws_;
  Bindings& bindings_;
  SizeBinders binders_;
  Tensors tensors_;
  std::map<const Block*, std::vector<Values>> last_uses_;
};

}  // namespace

RunResult interpret(const Model& model, const Tensors& inputs, const Tensors& state,
                    const InterpreterOptions& options) {
  const std::shared_ptr<Device> device = options.device != nullptr ? options.device : make_plain_device();
  const std::unique_ptr<Draws> own_draws = options.draws == nullptr ? seeded_draws(0) : nullptr;
  Bindings bindings;
  const Tensors arguments = bind_arguments(model, inputs, state, bindings);
  Interpreter interpreter(*model.graph, options, *device, own_draws != nullptr ? *own_draws : *options.draws, bindings);
  Tensors results;
  device->enter([&] { results = interpreter.run(model.graph->main(), arguments); });
  return split_results(model, results);
}

Tensors run_op(const OpDef& op, const Tensors& inputs, const Attributes& attributes, Device& device) {
  Graph graph;
  const Node& node = add_concrete(graph, op, inputs, attributes);
  Tensors operands = inputs;
  operands.resize(node.inputs().size());
  Tensors outputs;
  device.enter([&] { outputs = run_node(node, operands, device); });
  return outputs;
}

Tensor evaluate_constant(Value value) {
  if (value.constant()) return value.constant();
  bool is_fixed = value.producer() != nullptr;
  const std::vector<const Node*> nodes = ancestors_of({value}, [&](const Node& node) {
    const auto is_parameter = [](Value input) { return input && !input.constant() && input.producer() == nullptr; };
    is_fixed = is_fixed && !node.op().control && symbols_read_by(node).empty() &&
               std::none_of(node.inputs().begin(), node.inputs().end(), is_parameter);
    return is_fixed;
  });
  if (!is_fixed) return {};

  const std::shared_ptr<Device> device = make_plain_device();
  std::unordered_map<int, Tensor> known;
  for (const Node* node : nodes) {
    Tensors inputs;
    for (const Value input : node->inputs()) {
      inputs.push_back(!input ? Tensor() : input.constant() ? input.constant() : known.at(input.id()));
    }
    const Tensors outputs = run_node(*node, inputs, *device);
    for (size_t i = 0; i < outputs.size(); ++i) known[node->output(i).id()] = outputs[i];
  }
  return known.at(value.id());
}

}  // namespace lockstep

#include "runtime/generation/step.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/graph/rewriter.h"
#include "runtime/planning/liveness.h"
#include "runtime/transforms/transforms.h"

namespace lockstep {
namespace {

constexpr std::string_view kPast = "past.";
constexpr std::string_view kPresent = "present.";

enum class Role : uint8_t { Tokens, Past, Source };

bool has_input(const Model& model, const std::string& name) {
  return std::ranges::count(model.inputs, name, &ModelInput::name) > 0;
}

Role role_of(const Model& model, const std::string& input) {
  if (input.starts_with(kPast)) return Role::Past;
  return input == kKeptLogits || has_input(model, std::string(kPast) + input) ? Role::Tokens : Role::Source;
}

/// No value where the model lacks that output.
Value present_of(const Model& model, const std::string& past) {
  const auto output = std::ranges::find(model.outputs, std::string(kPresent) + past.substr(kPast.size()));
  return output == model.outputs.end() ? Value() : model.graph->main().results[output - model.outputs.begin()];
}

/// Finds what can be computed before the first step.
class Invariants {
 public:
  Invariants(const Graph& graph, const Values& source) : kinds_(graph.value_count(), Kind::Varies) {
    for (const Value value : source) {
      kinds_[value.id()] = Kind::OfSource;
      for (const Expr& symbol : symbols_in(product(value.shape()))) symbols_.insert(*symbol.symbol_name());
    }
    for (const Node* node : graph.main().nodes) {
      const Kind kind = kind_of(*node);
      for (const Value output : node->outputs()) kinds_[output.id()] = kind;
    }
  }

  bool holds(const Node& node) const { return kind_of(node) != Kind::Varies; }
  /// What follows from weights and sizes alone is left to the step too, whose plans fold it.
  bool hoists(const Node& node) const { return kind_of(node) == Kind::OfSource; }
  bool hoists(Value value) const { return kind_of(value) == Kind::OfSource; }

 private:
  /// A node is of the last of its operands' kinds.
  enum class Kind : uint8_t { OfWeights, OfSource, Varies };

  Kind kind_of(Value value) const { return !value || value.constant() ? Kind::OfWeights : kinds_[value.id()]; }

  Kind kind_of(const Node& node) const {
    const auto is_known = [&](const Expr& symbol) { return symbols_.contains(*symbol.symbol_name()); };
    const bool has_effects = node.op().control && !node.outputs().empty();
    if (has_effects || !node.bodies().empty() || !std::ranges::all_of(symbols_read_by(node), is_known))
      return Kind::Varies;
    Kind kind = Kind::OfWeights;
    for (const Value input : node.inputs()) kind = std::max(kind, kind_of(input));
    return kind;
  }

  std::vector<Kind> kinds_;
  std::set<std::string> symbols_;
};

/// Some of the main block's nodes as a graph of their own.
std::shared_ptr<Graph> extract(const Graph& graph, const Values& parameters, const Values& results,
                               const std::function<bool(const Node&)>& keeps) {
  auto part = std::make_shared<Graph>();
  Rewriter rewriter(graph, *part);
  for (const Value parameter : parameters) rewriter.map(parameter, part->parameter(parameter.type()));
  for (const Node* node : graph.main().nodes) {
    if (keeps(*node)) rewriter.visit(*node);
  }
  part->main().results = rewriter.mapped(results);
  return part;
}

/// The source, which binds its sizes, and then what the steps read of all that is computed from it.
Values hoisted_values(const Graph& graph, const Invariants& invariants, Values source) {
  const auto note = [&](const Values& values) {
    for (const Value value : values) {
      if (invariants.hoists(value) && std::ranges::count(source, value) == 0) source.push_back(value);
    }
  };
  for (const Node* node : graph.main().nodes) {
    if (!invariants.hoists(*node)) note(values_read_by(*node));
  }
  note(graph.main().results);
  return source;
}

}  // namespace

bool is_generation_step(const Model& model) {
  const auto is_past = [](const ModelInput& input) { return input.name.starts_with(kPast); };
  const auto is_carried = [&](const ModelInput& input) { return !is_past(input) || present_of(model, input.name); };
  return has_input(model, kKeptLogits) && std::ranges::any_of(model.inputs, is_past) &&
         std::ranges::all_of(model.inputs, is_carried) && model.state.empty() && model.written.empty();
}

Tensor empty_past(const TensorType& type, int64_t batch) {
  Dims dims;
  for (const Expr& size : type.shape) dims.push_back(size.is_constant() ? size.integer() : dims.empty() ? batch : 0);
  return Tensor::zeros(type.dtype, dims);
}

NamedTensors with_step_defaults(const Model& model, NamedTensors inputs) {
  const auto are_tokens = [&](const NamedTensor& input) {
    return has_input(model, std::string(kPast) + input.name) && input.tensor.rank() == 2;
  };
  const auto tokens = std::ranges::find_if(inputs, are_tokens);
  if (tokens == inputs.end() || !is_generation_step(model)) return inputs;
  const Dims dims = tokens->tensor.dims();
  if (std::ranges::count(inputs, kKeptLogits, &NamedTensor::name) == 0) {
    std::vector<int64_t> all(dims[1]);
    std::iota(all.begin(), all.end(), 0);
    inputs.push_back({kKeptLogits, Tensor::from_integers(DType::I64, {dims[1]}, all)});
  }
  if (std::ranges::any_of(inputs, [](const NamedTensor& input) { return input.name.starts_with(kPast); }))
    return inputs;
  for (const ModelInput& input : model.inputs) {
    if (input.name.starts_with(kPast)) inputs.push_back({input.name, empty_past(input.type, dims[0])});
  }
  return inputs;
}

SplitStep split_step(const Model& model) {
  if (!is_generation_step(model)) throw Error::bad_input("the model's inputs and outputs are not those of a decoder");
  const Graph& graph = *model.graph;
  Model start;
  Model step{.outputs = {model.outputs.front()}};
  Values source;
  Values parameters;
  Values state;
  Values results = {graph.main().results.front()};
  const auto add_state = [&](const std::string& name, Value before, Value after) {
    step.state.push_back({name, empty_past(before.type(), 0)});
    state.push_back(before);
    results.push_back(after);
  };
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const ModelInput& input = model.inputs[i];
    const Value parameter = graph.main().parameters[i];
    if (const Role role = role_of(model, input.name); role == Role::Past) {
      add_state(input.name, parameter, present_of(model, input.name));
    } else {
      (role == Role::Source ? start : step).inputs.push_back(input);
      (role == Role::Source ? source : parameters).push_back(parameter);
    }
  }

  const Invariants invariants(graph, source);
  const Values hoisted = hoisted_values(graph, invariants, source);
  for (const Value value : hoisted) {
    start.outputs.push_back(format_text("source.{}", start.outputs.size()));
    add_state(start.outputs.back(), value, value);
  }
  parameters.insert(parameters.end(), state.begin(), state.end());
  start.graph = extract(graph, source, hoisted, [&](const Node& node) { return invariants.holds(node); });
  step.graph = extract(graph, parameters, results, [&](const Node& node) { return !invariants.hoists(node); });
  return {pruned(start), pruned(step)};
}

}  // namespace lockstep

// The stored graph has a recurrent layer as the plain ops that `recurrent_layer` composed. To find one again, its
// operands are guessed from the first few nodes, the layer is composed once more, and the two are compared node for
// node. A wrong guess matches nothing, and the layer then stays the ops that it is.
#include "runtime/transforms/recurrent_layers.h"

#include <algorithm>
#include <map>
#include <set>

#include "ops/elementwise/ops.h"
#include "ops/product/ops.h"
#include "ops/shape_rule.h"
#include "runtime/planning/liveness.h"

namespace lockstep {
namespace {

using ops::is_violated;
using ops::RecurrentCell;
using ops::RecurrentState;
using Kind = RecurrentCell::Kind;

/// Gives one number to the values that the same ops compute from the same operands.
class Numbering {
 public:
  /// Values from before `nodes` stand for themselves.
  void add(const std::vector<const Node*>& nodes, int depth = 0) {
    for (const Node* node : nodes) {
      std::string text = node->op().name + numbers_of(node->inputs());
      for (const Attribute& attribute : node->attributes()) text += to_string(attribute.items);
      for (const Block* body : node->bodies()) {
        for (size_t i = 0; i < body->parameters.size(); ++i) name(body->parameters[i], format_text("{}:{}", depth, i));
        add(body->nodes, depth + 1);
        text += numbers_of(body->results);
      }
      for (const Value output : node->outputs()) name(output, format_text("{}{}", text, output.output_index()));
    }
  }

  size_t of(Value value) {
    if (const auto known = numbers_.find(key_of(value)); known != numbers_.end()) return known->second;
    const Tensor& tensor = value.constant();
    const bool is_number = tensor && tensor.rank() == 0;
    return name(value, is_number ? format_text("{}{}", tensor, tensor.reals()) : format_text("#{}", numbers_.size()));
  }

  /// Lets a value of another graph stand for `original`.
  void alias(Value value, Value original) { numbers_[key_of(value)] = of(original); }

 private:
  using Key = std::pair<const Graph*, int>;

  static Key key_of(Value value) { return {&value.graph(), value.id()}; }

  size_t name(Value value, const std::string& text) {
    return numbers_[key_of(value)] = texts_.emplace(text, texts_.size()).first->second;
  }

  std::string numbers_of(const Values& values) {
    std::vector<size_t> numbers;
    for (const Value value : values) numbers.push_back(value ? of(value) + 1 : 0);
    return to_string(numbers);
  }

  std::map<Key, size_t> numbers_;
  std::map<std::string, size_t> texts_;
};

Value bias_after(Value product, const Uses& uses) {
  const Node* reader = uses.only_reader(product);
  return reader != nullptr && reader->is("add") && reader->input(1).rank() == 1 ? reader->input(1) : Value();
}

/// The layers that `nodes` may be, given that the first is the product of the input.
std::vector<RecurrentLayer> guesses(const std::vector<const Node*>& nodes, const Uses& uses) {
  const Node& first = *nodes.front();
  std::vector<const Node*> inner;
  for_each_node({.nodes = nodes}, [&](const Node& node) { inner.push_back(&node); });
  const auto next = [&](auto from, std::string_view op) {
    return std::find_if(from + 1, inner.end(), [&](const Node* node) { return node->is(op); });
  };
  const auto recurrence = next(inner.begin(), "matmul");
  if (recurrence == inner.end()) return {};
  const Value weight = (*recurrence)->input(1);
  if (weight.rank() != 2 || !is_constant(weight.shape()) || weight.size(1).is(0)) return {};
  const Expr gates = floor_div(weight.size(0), weight.size(1));

  RecurrentLayer layer = {.cell = {.kind = gates.is(4)   ? Kind::Lstm
                                           : gates.is(3) ? Kind::Gru
                                                         : Kind::Simple,
                                   .input_weight = first.input(1),
                                   .hidden_weight = weight,
                                   .input_bias = bias_after(first.output(), uses),
                                   .hidden_bias = bias_after((*recurrence)->output(), uses)},
                          .x = first.input(0)};
  std::vector<RecurrentState> states;
  if (const auto loop = next(inner.begin(), "while"); loop < recurrence) {
    states.push_back({(*loop)->input(3), (*loop)->input(4)});
  } else if (layer.cell.kind != Kind::Lstm) {
    states.push_back({(*recurrence)->input(0), {}});
  } else {
    // One of the first two products is that of the forget gate and the memory.
    for (auto at = next(recurrence, "mul"); at != inner.end() && states.size() < 2; at = next(at, "mul")) {
      states.push_back({(*recurrence)->input(0), (*at)->input(1)});
    }
  }
  std::vector<RecurrentLayer> layers;
  for (const RecurrentState& state : states) {
    layer.initial = state;
    for (const bool uses_relu : {false, true}) {
      if (uses_relu && layer.cell.kind != Kind::Simple) continue;
      layer.uses_relu = uses_relu;
      for (const bool reverse : {false, true}) layers.emplace_back(layer).reverse = reverse;
    }
  }
  return layers;
}

/// Whether the operands are all there when the layer starts, and have a layer's sizes.
bool is_plausible(const RecurrentLayer& layer, const Node& first) {
  const RecurrentCell& cell = layer.cell;
  const bool is_lstm = cell.kind == Kind::Lstm;
  const int64_t gates = is_lstm ? 4 : cell.kind == Kind::Gru ? 3 : 1;
  const auto fits = [&](Value value, const Shape& shape) {
    const bool is_earlier = value && (value.constant() || value.id() < first.output().id());
    return is_earlier && value.dtype() == layer.x.dtype() && value.rank() == std::ssize(shape) &&
           !is_violated(same_shape(value.shape(), shape));
  };
  const Expr& size = cell.hidden_weight.size(1);
  const Shape state = {layer.x.size(1), size};
  return fits(cell.hidden_weight, {gates * size, size}) && identical(cell.input_weight.size(0), gates * size) &&
         fits(layer.initial.hidden, state) && (is_lstm ? fits(layer.initial.cell, state) : !layer.initial.cell) &&
         (!cell.input_bias || fits(cell.input_bias, {gates * size})) &&
         (!cell.hidden_bias || fits(cell.hidden_bias, {gates * size}));
}

/// The nodes of the main block that the source instruction makes from this one on.
std::vector<const Node*> rest_of_instruction(const Node& node) {
  const std::vector<const Node*>& all = node.graph().main().nodes;
  const auto first = std::ranges::find(all, &node);
  const auto is_same = [&](const Node* other) { return other->origin()->instruction == node.origin()->instruction; };
  return {first, std::find_if_not(first, all.end(), is_same)};
}

/// Composes the layer in an empty graph, on stand-ins for its operands. Gives its results.
Values composed(RecurrentLayer layer, Graph& graph, Numbering& numbering) {
  RecurrentCell& cell = layer.cell;
  for (Value* operand : {&layer.x, &cell.input_weight, &cell.hidden_weight, &cell.input_bias, &cell.hidden_bias,
                         &layer.initial.hidden, &layer.initial.cell}) {
    if (!*operand) continue;
    const Value original = std::exchange(*operand, graph.parameter(operand->type()));
    numbering.alias(*operand, original);
  }
  if (layer.uses_relu) cell.candidate = [](Value x) { return ops::relu(x); };
  const ops::RecurrentResult result = ops::recurrent_layer(cell, layer.x, layer.initial, layer.reverse);
  numbering.add(graph.main().nodes);
  return {result.outputs, result.last.hidden, result.last.cell};
}

/// Fills in the layer's results and nodes: those of `nodes` that compute what the layer does when it is composed again.
void compare(RecurrentLayer& layer, const std::vector<const Node*>& nodes, Numbering numbering) {
  Graph again;
  const Values results = composed(layer, again, numbering);
  std::set<size_t> numbers;
  for (const Node* node : again.main().nodes) {
    for (const Value output : node->outputs()) numbers.insert(numbering.of(output));
  }
  std::set<const Node*> own = {nodes.front()};
  for (const Node* node : nodes) {
    if (node->outputs().empty() || !numbers.contains(numbering.of(node->output()))) continue;
    const auto is_own = [&](Value value) { return value && own.contains(value.producer()); };
    if (node != nodes.front() && std::ranges::none_of(values_read_by(*node), is_own)) continue;
    own.insert(node);
    layer.nodes.push_back(node);
    for (const Value output : node->outputs()) {
      const auto found = std::ranges::find_if(
          results, [&](Value result) { return result && numbering.of(result) == numbering.of(output); });
      if (found != results.end())
        layer.results.emplace_back(output, static_cast<RecurrentLayer::Result>(found - results.begin()));
    }
  }
}

}  // namespace

std::optional<RecurrentLayer> recurrent_layer_from(const Node& node, const Uses& uses) {
  const Value x = node.input();
  if (!node.is("matmul") || x.rank() != 3 || node.input(1).rank() != 2 ||
      !ops::MatmulAttributes::of(node).transpose_b || !is_floating(x.dtype()) || product(x.shape()).is(0)) {
    return std::nullopt;
  }
  const std::vector<const Node*> nodes = rest_of_instruction(node);
  if (nodes.empty()) return std::nullopt;
  std::optional<Numbering> numbering;
  for (RecurrentLayer& layer : guesses(nodes, uses)) {
    if (!is_plausible(layer, node)) continue;
    if (!numbering) numbering.emplace().add(nodes);
    compare(layer, nodes, *numbering);
    if (!layer.results.empty()) return layer;
  }
  return std::nullopt;
}

}  // namespace lockstep

// The stored graph has a recurrent layer as the plain ops that `recurrent_layer` composed. To find one again, its
// operands are guessed from the first few nodes, the layer is composed once more, and the two are compared node for
// node. A wrong guess matches nothing, and the layer is then written as the loop that it is.

#include <algorithm>
#include <map>

#include "core/graph/rewriter.h"
#include "ops/indexing/ops.h"
#include "ops/product/ops.h"
#include "ops/recurrent/compose.h"
#include "ops/shape_rule.h"
#include "runtime/planning/liveness.h"
#include "writer/rules/common.h"
#include "writer/rules/layers.h"

namespace lockstep::writer {
namespace {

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
    if (const auto known = numbers_.find(value.id()); known != numbers_.end()) return known->second;
    const Tensor& tensor = value.constant();
    const bool is_number = tensor && tensor.rank() == 0;
    return name(value, is_number ? format_text("{}{}", tensor, tensor.reals()) : format_text("#{}", value.id()));
  }

 private:
  size_t name(Value value, const std::string& text) {
    return numbers_[value.id()] = texts_.emplace(text, texts_.size()).first->second;
  }

  std::string numbers_of(const Values& values) {
    std::vector<size_t> numbers;
    for (const Value value : values) numbers.push_back(value ? of(value) + 1 : 0);
    return to_string(numbers);
  }

  std::map<int, size_t> numbers_;
  std::map<std::string, size_t> texts_;
};

struct Layer {
  RecurrentCell cell;
  Value x;
  RecurrentState initial;
  bool reverse = false;
  bool uses_relu = false;
};

Value bias_after(Value product, const Uses& uses) {
  const Node* reader = uses.only_reader(product);
  return reader != nullptr && reader->is("add") && reader->input(1).rank() == 1 ? reader->input(1) : Value();
}

/// The layers that `nodes` may be, given that the first is the product of the input.
std::vector<Layer> guesses(const std::vector<const Node*>& nodes, const Uses& uses) {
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

  Layer layer = {.cell = {.kind = gates.is(4)   ? Kind::Lstm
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
  std::vector<Layer> layers;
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

/// Whether the operands are all there when the layer starts, and are what ONNX's operators take.
bool is_plausible(const Layer& layer, const Node& first) {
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

/// The outputs, the last hidden state and the last memory, as nodes of a block of their own.
Block composed(Layer layer) {
  Block block;
  const Graph::BlockScope scope(layer.x.graph(), block);
  if (layer.uses_relu) layer.cell.candidate = [](Value x) { return relu(x); };
  const RecurrentResult result = recurrent_layer(layer.cell, layer.x, layer.initial, layer.reverse);
  block.results = {result.outputs, result.last.hidden};
  if (result.last.cell) block.results.push_back(result.last.cell);
  return block;
}

/// The same three from one operator.
Values emitted(const Call& call, const Layer& layer) {
  const RecurrentCell& cell = layer.cell;
  const Expr& size = cell.hidden_weight.size(1);
  const bool is_lstm = cell.kind == Kind::Lstm;
  const Dims gates = is_lstm ? Dims{0, 3, 1, 2} : cell.kind == Kind::Gru ? Dims{1, 0, 2} : Dims{0};
  const auto reordered = [&](Value weight) {
    if (!weight) return filled(call.graph(), {1, cell.hidden_weight.size(0)}, 0, layer.x.dtype());
    return unsqueezed(take(weight, flattened(unsqueezed(ints(call, gates), 1) * size + indices(call.graph(), size))),
                      0);
  };
  const Value hidden = unsqueezed(layer.initial.hidden, 0);
  const Value bias = concatenated({reordered(cell.input_bias), reordered(cell.hidden_bias)}, 1);
  const Values inputs = {layer.x,
                         reordered(cell.input_weight),
                         reordered(cell.hidden_weight),
                         bias,
                         {},
                         hidden,
                         is_lstm ? unsqueezed(layer.initial.cell, 0) : Value()};
  TensorTypes types(is_lstm ? 3 : 2, hidden.type());
  types.front().shape.insert(types.front().shape.begin(), layer.x.size(0));
  OnnxAttributes attributes = {{"hidden_size", size.integer()}, {"direction", layer.reverse ? "reverse" : "forward"}};
  if (cell.kind == Kind::Gru) attributes.push_back({"linear_before_reset", 1});
  if (layer.uses_relu) attributes.push_back({"activations", std::vector<std::string>{"Relu"}});
  Values results = call.emit_all(types, is_lstm ? "LSTM" : cell.kind == Kind::Gru ? "GRU" : "RNN", inputs, attributes);
  for (Value& result : results) result = squeezed(result, -3);
  return results;
}

/// The nodes of the main block that the source instruction makes from this one on.
std::vector<const Node*> rest_of_instruction(const Node& node) {
  const std::vector<const Node*>& all = node.graph().main().nodes;
  const auto first = std::ranges::find(all, &node);
  const auto is_same = [&](const Node* other) { return other->origin()->instruction == node.origin()->instruction; };
  return {first, std::find_if_not(first, all.end(), is_same)};
}

}  // namespace

void replace_recurrent_layer(const Call& matmul) {
  const Value x = matmul.input(0);
  const bool may_open = x.rank() == 3 && matmul.input(1).rank() == 2 && MatmulAttributes::of(matmul.node()).transpose_b;
  if (!may_open || matmul.uses() == nullptr || !is_floating(x.dtype()) || x.dtype() == DType::F64 ||
      product(x.shape()).is(0))
    return;
  const std::vector<const Node*> nodes = rest_of_instruction(matmul.node());
  if (nodes.empty()) return;
  for (const Layer& layer : guesses(nodes, *matmul.uses())) {
    if (!is_plausible(layer, matmul.node())) continue;
    const Block again = composed(layer);
    Numbering numbering;
    numbering.add(nodes);
    numbering.add(again.nodes);
    std::map<size_t, size_t> result_by_number;
    for (size_t i = 0; i < again.results.size(); ++i) result_by_number.emplace(numbering.of(again.results[i]), i);
    Values results;
    for (const Node* node : nodes) {
      for (const Value output : node->outputs()) {
        const auto found = result_by_number.find(numbering.of(output));
        if (found == result_by_number.end()) continue;
        if (results.empty()) results = emitted(matmul, layer);
        matmul.replace(output, results[found->second]);
      }
    }
    if (!results.empty()) return;
  }
}

}  // namespace lockstep::writer

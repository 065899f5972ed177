#include "ops/indexing/ops.h"
#include "runtime/transforms/recurrent_layers.h"
#include "writer/rules/common.h"
#include "writer/rules/layers.h"

namespace lockstep::writer {
namespace {

using Kind = RecurrentCell::Kind;

/// The outputs, the last hidden state and the last memory, from one operator.
Values emitted(const Call& call, const RecurrentLayer& layer) {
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

}  // namespace

void replace_recurrent_layer(const Call& matmul) {
  if (matmul.uses() == nullptr || matmul.input(0).dtype() == DType::F64) return;
  const std::optional<RecurrentLayer> layer = recurrent_layer_from(matmul.node(), *matmul.uses());
  if (!layer) return;
  const Values results = emitted(matmul, *layer);
  for (const auto& [value, result] : layer->results) matmul.replace(value, results[result]);
}

}  // namespace lockstep::writer

#include "mappings/onnx/recurrent.h"

#include <algorithm>
#include <cctype>

#include "mappings/onnx/activations.h"
#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"

namespace lockstep::onnx {
namespace {

using Cell = ops::RecurrentCell;

/// Hands out a node's activations in turn. Each takes the next alpha and the next beta only if it has one.
class Activations {
 public:
  explicit Activations(Call& call)
      : names_(call.texts("activations")),
        alphas_(call.reals("activation_alpha")),
        betas_(call.reals("activation_beta")) {}

  /// None where the node leaves them all at their defaults.
  Cell::Activation next() {
    if (names_.empty()) return {};
    if (position_ == names_.size()) throw Error::bad_input("the activations {} are too few for all directions", names_);
    std::string name = names_[position_++];
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (name == "relu") return ops::relu;
    if (name == "tanh") return ops::tanh;
    if (name == "sigmoid") return ops::sigmoid;
    if (name == "softsign") return softsign;
    if (name == "softplus") return softplus;
    if (name == "elu") return [a = take(alphas_, 1)](Value x) { return elu(x, a); };
    if (name == "leakyrelu") return [a = take(alphas_, 0.01)](Value x) { return leaky_relu(x, a); };
    if (name == "thresholdedrelu") return [a = take(alphas_, 1)](Value x) { return thresholded_relu(x, a); };
    if (name == "affine") return [a = take(alphas_, 1), b = take(betas_, 0)](Value x) { return x * a + b; };
    if (name == "scaledtanh")
      return [a = take(alphas_, 1), b = take(betas_, 1)](Value x) { return ops::tanh(x * b) * a; };
    if (name == "hardsigmoid")
      return [a = take(alphas_, 0.2), b = take(betas_, 0.5)](Value x) { return hard_sigmoid(x, a, b); };
    throw Error::bad_input("ONNX has no recurrent activation '{}'", names_[position_ - 1]);
  }

 private:
  static double take(std::vector<double>& values, double otherwise) {
    if (values.empty()) return otherwise;
    const double value = values.front();
    values.erase(values.begin());
    return value;
  }

  std::vector<std::string> names_;
  std::vector<double> alphas_;
  std::vector<double> betas_;
  size_t position_ = 0;
};

/// The equal blocks of rows of `x`, in another order.
Value reordered(Value x, const std::vector<int64_t>& order) {
  const Expr size = floor_div(x.size(0), std::ssize(order));
  Values blocks;
  for (const int64_t block : order) blocks.push_back(ops::narrowed(x, 0, size * block, size));
  return ops::concatenated(blocks, 0);
}

/// ONNX stacks an LSTM's gates as input, output, forget and cell, and a GRU's as update, reset and new.
std::vector<int64_t> gate_order(Cell::Kind kind) {
  if (kind == Cell::Kind::Lstm) return {0, 2, 3, 1};
  return kind == Cell::Kind::Gru ? std::vector<int64_t>{1, 0, 2} : std::vector<int64_t>{0};
}

Cell cell_of(Call& call, Cell::Kind kind, const Recurrence& recurrence, int64_t direction, Activations& activations) {
  const auto own = [&](const char* name) { return ops::selected(call.tensor(name), 0, direction); };
  const std::vector<int64_t> order = gate_order(kind);
  Cell cell{.kind = kind,
            .input_weight = reordered(ops::selected(recurrence.input_weights, 0, direction), order),
            .hidden_weight = reordered(ops::selected(recurrence.hidden_weights, 0, direction), order)};
  if (call.has("B")) {
    const Value biases = ops::reshaped(own("B"), {2, cell.input_weight.size(0)});
    cell.input_bias = reordered(ops::selected(biases, 0, 0), order);
    cell.hidden_bias = reordered(ops::selected(biases, 0, 1), order);
  }
  if (call.has("P")) cell.peepholes = reordered(own("P"), {0, 2, 1});
  if (kind != Cell::Kind::Simple) cell.gate = activations.next();
  cell.candidate = activations.next();
  if (kind == Cell::Kind::Lstm) cell.output = activations.next();
  cell.clip = call.optional_real("clip");
  cell.couple_input_and_forget = is_set(call, "input_forget");
  cell.reset_after_product = is_set(call, "linear_before_reset");
  return cell;
}

Mapping standard(Cell::Kind kind) {
  return
      [kind](Call& call) { return recurrent(call, kind, {call.tensor("W"), call.tensor("R"), ops::recurrent_layer}); };
}

void add_recurrent(MappingTable& table) {
  table.add("onnx::RNN", standard(Cell::Kind::Simple));
  table.add("onnx::GRU", standard(Cell::Kind::Gru));
  table.add("onnx::LSTM", standard(Cell::Kind::Lstm));
}

const MappingGroup kRecurrent(add_recurrent);

}  // namespace

SourceValue recurrent(Call& call, Cell::Kind kind, const Recurrence& recurrence) {
  // The weights tell the first, and the second only says whether the outputs are wanted.
  call.waive({"hidden_size", "output_sequence"});
  for (const char* name : {"X", "W", "R"}) require_rank(call, call.tensor(name), 3, 3);
  const bool batch_first = is_set(call, "layout");
  const auto swap_batch = [&](Value x) { return batch_first ? ops::transposed(x, 0, 1) : x; };
  const Value x = swap_batch(call.tensor("X"));
  const Value lengths = call.has("sequence_lens") ? call.tensor_as("sequence_lens", DType::I64) : Value();
  // "foward" is the default of GRU in opset 1.
  const auto reversed = choice<std::vector<bool>>(
      call, "direction",
      {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}, {"foward", {false}}});

  // The standard does not say what a sequence of no steps ends in. ONNX Runtime gives zeros.
  const auto last_output = [&](Value state) {
    return lengths ? ops::where(ops::greater(ops::unsqueezed(lengths, 1), 0), state, 0) : state;
  };

  Activations activations(call);
  Values outputs;
  Values hiddens;
  Values cells;
  for (int64_t direction = 0; direction < std::ssize(reversed); ++direction) {
    const auto initial = [&](const char* name) {
      if (call.has(name)) return ops::selected(swap_batch(call.tensor(name)), 0, direction);
      return ops::filled(call.graph(), {x.size(1), recurrence.hidden_weights.size(2)}, 0, x.dtype());
    };
    const ops::RecurrentState state{initial("initial_h"), kind == Cell::Kind::Lstm ? initial("initial_c") : Value()};
    const auto [all, last] = recurrence.layer(cell_of(call, kind, recurrence, direction, activations), x, state,
                                              reversed[direction], lengths);
    outputs.push_back(all);
    hiddens.push_back(last_output(last.hidden));
    if (last.cell) cells.push_back(last_output(last.cell));
  }
  const Value y = ops::stacked(outputs, 1);
  Values values = {batch_first ? ops::permuted(y, {2, 0, 1, 3}) : y, swap_batch(ops::stacked(hiddens, 0))};
  if (!cells.empty()) values.push_back(swap_batch(ops::stacked(cells, 0)));
  return results(call, values);
}

}  // namespace lockstep::onnx

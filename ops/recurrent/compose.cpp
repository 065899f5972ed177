#include "ops/recurrent/compose.h"

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/product/ops.h"

namespace lockstep::ops {
namespace {

/// A longer sequence becomes a loop, which keeps the graph small.
constexpr int64_t kLongestUnrolled = 32;

Value affine(Value x, Value weight, Value bias) {
  const Value y = matmul(x, weight, {.transpose_b = true});
  return bias ? y + bias : y;
}

/// One step, given the input's share of the gates.
class Stepper {
 public:
  explicit Stepper(const RecurrentCell& cell) : cell_(cell) {}

  RecurrentState operator()(Value from_input, const RecurrentState& state) const {
    switch (cell_.kind) {
      case RecurrentCell::Kind::Gru: return {gru(from_input, state.hidden), {}};
      case RecurrentCell::Kind::Lstm: return lstm(from_input + from_state(state.hidden), state.cell);
      case RecurrentCell::Kind::Simple: break;
    }
    return {candidate(from_input + from_state(state.hidden)), {}};
  }

 private:
  Value from_state(Value hidden) const { return affine(hidden, cell_.hidden_weight, cell_.hidden_bias); }
  Value clipped(Value x) const { return cell_.clip ? clamp(x, -*cell_.clip, *cell_.clip) : x; }
  Value gate(Value x) const { return cell_.gate ? cell_.gate(clipped(x)) : sigmoid(clipped(x)); }
  Value candidate(Value x) const { return cell_.candidate ? cell_.candidate(clipped(x)) : tanh(clipped(x)); }

  Value gru(Value from_input, Value hidden) const {
    const Expr& size = hidden.size(-1);
    const auto part = [&](Value all, int64_t number, int64_t axis = -1) {
      return narrowed(all, axis, number * size, size);
    };
    const Value recurrent = from_state(hidden);
    const Value reset = gate(part(from_input, 0) + part(recurrent, 0));
    const Value update = gate(part(from_input, 1) + part(recurrent, 1));
    const Value remembered = cell_.reset_after_product
                                 ? reset * part(recurrent, 2)
                                 : affine(reset * hidden, part(cell_.hidden_weight, 2, 0),
                                          cell_.hidden_bias ? part(cell_.hidden_bias, 2) : Value());
    const Value fresh = candidate(part(from_input, 2) + remembered);
    return (hidden - fresh) * update + fresh;
  }

  RecurrentState lstm(Value gates, Value memory) const {
    const Expr size = memory.size(-1);
    const auto part = [&](Value all, int64_t number) { return narrowed(all, -1, number * size, size); };
    const auto peeping_gate = [&](int64_t number, int64_t peephole) {
      return gate(cell_.peepholes ? part(gates, number) + part(cell_.peepholes, peephole) * memory
                                  : part(gates, number));
    };
    const Value input = peeping_gate(0, 0);
    const Value forget = cell_.couple_input_and_forget ? 1 - input : peeping_gate(1, 1);
    memory = forget * memory + input * candidate(part(gates, 2));
    const Value hidden = peeping_gate(3, 2) * (cell_.output ? cell_.output(memory) : tanh(memory));
    return {cell_.projection ? affine(hidden, cell_.projection, {}) : hidden, memory};
  }

  const RecurrentCell& cell_;
};

void require_state(const RecurrentCell& cell, const Expr& batch, const RecurrentState& state) {
  const int64_t gates = cell.kind == RecurrentCell::Kind::Lstm ? 4 : cell.kind == RecurrentCell::Kind::Gru ? 3 : 1;
  const Value widest = state.cell ? state.cell : state.hidden;
  const Expr fits = same_shape(state.hidden.shape(), {batch, cell.hidden_weight.size(1)}) &&
                    same_shape(widest.shape(), {batch, floor_div(cell.hidden_weight.size(0), gates)});
  check_that(
      widest.graph(), fits,
      format_text("the state {} does not fit a batch of {} and the weight {}", widest, batch, cell.hidden_weight));
}

/// Advances a state by the step at a position, an i64 of rank 0, and gives that step's output.
using Advance = std::function<Value(Value position, RecurrentState& state)>;

RecurrentResult unrolled(const Advance& advance, int64_t length, bool reverse, RecurrentState state) {
  Values outputs(length);
  for (int64_t step = 0; step < length; ++step) {
    const int64_t position = reverse ? length - 1 - step : step;
    outputs[position] = advance(scalar(state.hidden.graph(), position, DType::I64), state);
  }
  return {stacked(outputs, 0), state};
}

RecurrentResult looped(const Advance& advance, const Expr& length, bool reverse, const RecurrentState& initial) {
  Graph& graph = initial.hidden.graph();
  const Shape shape = {length, initial.hidden.size(0), initial.hidden.size(1)};
  Values carried = {scalar(graph, 0, DType::I64), filled(graph, shape, 0, initial.hidden.dtype()), initial.hidden};
  if (initial.cell) carried.push_back(initial.cell);
  const auto state_in = [&](const Values& values) {
    return RecurrentState{values[2], initial.cell ? values[3] : Value()};
  };
  Block& body = graph.new_block();
  {
    const Graph::BlockScope scope(graph, body);
    Values now;
    for (const Value value : carried) now.push_back(graph.parameter(value.type()));
    const Value position = reverse ? (length - 1) - now[0] : now[0];
    RecurrentState state = state_in(now);
    const Value outputs = put(now[1], position, advance(position, state));
    const Value next = now[0] + 1;
    body.results = {less(next, length), next, outputs, state.hidden};
    if (state.cell) body.results.push_back(state.cell);
  }
  const Values last = while_loop(scalar(graph, gt(length, 0), DType::Bool), carried, body);
  return {last[1], state_in(last)};
}

}  // namespace

RecurrentState recurrent_step(const RecurrentCell& cell, Value x, const RecurrentState& state) {
  require_state(cell, x.size(0), state);
  return Stepper(cell)(affine(x, cell.input_weight, cell.input_bias), state);
}

RecurrentResult recurrent_layer(const RecurrentCell& cell, Value x, const RecurrentState& initial, bool reverse,
                                Value lengths) {
  require_state(cell, x.size(1), initial);
  const Value from_input = affine(x, cell.input_weight, cell.input_bias);
  // Sizes that are equal only under a check may be spelled differently, and a loop's carried values must keep theirs.
  const auto like = [](Value next, Value previous) { return previous ? reshaped(next, previous.shape()) : Value(); };
  const Advance advance = [&](Value position, RecurrentState& state) {
    RecurrentState next = Stepper(cell)(take(from_input, position), state);
    Value output = next.hidden;
    if (lengths) {
      const Value active = less(position, unsqueezed(lengths, 1));
      output = where(active, output, 0);
      next = {where(active, next.hidden, state.hidden), state.cell ? where(active, next.cell, state.cell) : Value()};
    }
    state = {like(next.hidden, state.hidden), like(next.cell, state.cell)};
    return like(output, state.hidden);
  };
  const Expr& length = x.size(0);
  if (length.is_constant() && length.integer() >= 1 && length.integer() <= kLongestUnrolled) {
    return unrolled(advance, length.integer(), reverse, initial);
  }
  return looped(advance, length, reverse, initial);
}

}  // namespace lockstep::ops

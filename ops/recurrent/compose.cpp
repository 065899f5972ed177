#include "ops/recurrent/compose.h"

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/product/ops.h"

namespace lockstep::ops {
namespace {

/// A longer sequence becomes a loop, which keeps the graph small.
constexpr int64_t kLongestUnrolled = 32;
constexpr int64_t kChunkLength = 32;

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

/// A step copies the tensor that it adds its output to. So outputs are collected in short chunks, which an outer
/// loop collects in turn.
RecurrentResult looped(const Advance& advance, const Expr& length, bool reverse, const RecurrentState& initial) {
  Graph& graph = initial.hidden.graph();
  const Expr chunk_count = ceil_div(length, kChunkLength);
  const Shape chunk_shape = {kChunkLength, initial.hidden.size(0), initial.hidden.size(1)};
  const Value empty_chunk = filled(graph, chunk_shape, 0, initial.hidden.dtype());
  const auto carrying = [](Value outputs, const RecurrentState& state) {
    return state.cell ? Values{outputs, state.hidden, state.cell} : Values{outputs, state.hidden};
  };
  const auto state_in = [](const Values& carried) {
    return RecurrentState{carried[1], carried.size() > 2 ? carried[2] : Value()};
  };
  const auto run_chunk = [&](Value first, const RecurrentState& start) {
    return iterate(minimum(length - first, kChunkLength), carrying(empty_chunk, start),
                   [&](Value step, const Values& carried) {
                     RecurrentState state = state_in(carried);
                     const Value output = advance(reverse ? (length - 1) - (first + step) : first + step, state);
                     return carrying(put(carried[0], step, output), state);
                   });
  };
  const Value empty = broadcast_to(empty_chunk, {chunk_count, chunk_shape[0], chunk_shape[1], chunk_shape[2]});
  const Values last = iterate(scalar(graph, chunk_count, DType::I64), carrying(empty, initial),
                              [&](Value number, const Values& carried) {
                                const Values chunk = run_chunk(number * kChunkLength, state_in(carried));
                                return carrying(put(carried[0], number, chunk[0]), state_in(chunk));
                              });
  const Value outputs = narrowed(flattened(last[0], 0, 1), 0, 0, length);
  return {reverse ? flipped(outputs, 0) : outputs, state_in(last)};
}

}  // namespace

Values iterate(Value count, const Values& initial, const std::function<Values(Value, const Values&)>& body) {
  Graph& graph = count.graph();
  Block& block = graph.new_block();
  {
    const Graph::BlockScope scope(graph, block);
    const Value step = graph.parameter({DType::I64, {}});
    Values carried;
    for (const Value value : initial) carried.push_back(graph.parameter(value.type()));
    const Values next = body(step, carried);
    const Value next_step = step + 1;
    block.results = {less(next_step, count), next_step};
    // Sizes that are equal only under a check may be spelled differently, and carried values must keep theirs.
    for (size_t i = 0; i < carried.size(); ++i) block.results.push_back(reshaped(next.at(i), carried[i].shape()));
  }
  Values start = {scalar(graph, 0, DType::I64)};
  start.insert(start.end(), initial.begin(), initial.end());
  const Values last = while_loop(greater(count, 0), start, block);
  return {last.begin() + 1, last.end()};
}

RecurrentState recurrent_step(const RecurrentCell& cell, Value x, const RecurrentState& state) {
  require_state(cell, x.size(0), state);
  return Stepper(cell)(affine(x, cell.input_weight, cell.input_bias), state);
}

RecurrentResult recurrent_layer(const RecurrentCell& cell, Value x, const RecurrentState& initial, bool reverse,
                                Value lengths) {
  require_state(cell, x.size(1), initial);
  const Value from_input = affine(x, cell.input_weight, cell.input_bias);
  const Advance advance = [&](Value position, RecurrentState& state) {
    RecurrentState next = Stepper(cell)(take(from_input, position), state);
    Value output = next.hidden;
    if (lengths) {
      const Value active = less(position, unsqueezed(lengths, 1));
      output = where(active, output, 0);
      next = {where(active, next.hidden, state.hidden), state.cell ? where(active, next.cell, state.cell) : Value()};
    }
    state = next;
    return output;
  };
  const Expr& length = x.size(0);
  if (length.is_constant() && length.integer() >= 1 && length.integer() <= kLongestUnrolled) {
    return unrolled(advance, length.integer(), reverse, initial);
  }
  return looped(advance, length, reverse, initial);
}

}  // namespace lockstep::ops

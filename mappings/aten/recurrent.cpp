#include "mappings/aten/layers.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/recurrent/compose.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"

namespace lockstep::aten {
namespace {

using Kind = ops::RecurrentCell::Kind;

Value count_along(Value mask, int64_t axis) { return ops::sum(ops::to_dtype(mask, DType::I64), {.axes = {axis}}); }

/// Sequences of falling length, packed step by step without their padding.
class Packing {
 public:
  /// `present` is bool[steps, batch].
  explicit Packing(Value present) : present_(present) {}

  static Packing of_batch_sizes(Value batch_sizes, const Expr& batch) {
    return Packing(ops::less(ops::indices(batch_sizes.graph(), batch), ops::unsqueezed(batch_sizes, 1)));
  }

  Value batch_sizes() const { return count_along(present_, 1); }
  Value lengths() const { return count_along(present_, 0); }

  Value packed(Value padded, const Expr& total) const {
    const Value places = ops::nonzero(ops::flattened(present_), {.count = total});
    return ops::take(ops::flattened(padded, 0, 1), ops::squeezed(places, 1));
  }

  Value unpacked(Value packed, const Expr& fill = 0) const {
    const Value ranks = ops::cumsum(ops::to_dtype(present_, DType::I64), {.flatten = true, .exclusive = true});
    return ops::take(ops::padded(packed, 0, 0, 1, fill),
                     ops::where(present_, ops::reshaped(ranks, present_.shape()), packed.size(0)));
  }

 private:
  Value present_;
};

Values pack_padded_sequence(Call& call) {
  const Value input = call.flag("batch_first") ? ops::transposed(call.tensor("input"), 0, 1) : call.tensor("input");
  const Value lengths = with_rank(call, call.tensor_as("lengths", DType::I64), 1);
  const Value previous = ops::padded(lengths, 0, 1, -1, input.size(0));
  ops::check_all(ops::logical_and(ops::greater(lengths, 0), ops::less_equal(lengths, previous)),
                 "pack_padded_sequence takes positive lengths in falling order that fit its input");
  ops::check_that(call.graph(), eq(lengths.size(0), input.size(1)), "pack_padded_sequence takes a length per sequence");
  const Expr steps = ops::read_size(ops::selected(lengths, 0, 0), "steps");
  const Expr total = ops::read_size(ops::sum(lengths, {.axes = {0}}), "packed");
  const Packing packing(ops::less(ops::unsqueezed(ops::indices(call.graph(), steps), 1), lengths));
  return {packing.packed(ops::narrowed(input, 0, 0, steps), total), packing.batch_sizes()};
}

Values pad_packed_sequence(Call& call) {
  const Value batch_sizes = with_rank(call, call.tensor("batch_sizes"), 1);
  const Expr total_length = call.number("total_length");
  const Expr& steps = batch_sizes.size(0);
  ops::check_that(call.graph(), le(total_length, 0) || ge(total_length, steps),
                  "pad_packed_sequence takes a total_length that the longest sequence fits");
  const Expr batch = ops::read_size(ops::selected(batch_sizes, 0, 0), "sequences");
  const Packing packing =
      Packing::of_batch_sizes(ops::padded(batch_sizes, 0, 0, max_of(total_length - steps, 0)), batch);
  const Value padded = packing.unpacked(call.tensor("data"), call.number("padding_value"));
  return {call.flag("batch_first") ? ops::transposed(padded, 0, 1) : padded, packing.lengths()};
}

Value pad_sequence(Call& call) {
  Values sequences = call.tensors("sequences");
  const bool left = call.optional_text("padding_side") == "left";
  const Expr fill = call.number("padding_value");
  Expr longest = 0;
  for (const Value sequence : sequences) longest = max_of(longest, sequence.size(0));
  for (Value& sequence : sequences) {
    const Expr missing = longest - sequence.size(0);
    sequence = ops::padded(sequence, 0, left ? missing : Expr(0), left ? Expr(0) : missing, fill);
  }
  return ops::stacked(sequences, call.flag("batch_first") ? 0 : 1);
}

ops::RecurrentState given_state(Call& call, Kind kind) {
  if (kind != Kind::Lstm) return {call.tensor("hx"), {}};
  const Values parts = call.tensors("hx");
  if (parts.size() != 2) throw Error::bad_input("{} takes two states, but got {}", call.op(), parts.size());
  return {parts[0], parts[1]};
}

/// The cells of all layers, with the directions of a layer side by side.
std::vector<ops::RecurrentCell> cells_of(Call& call, const ops::RecurrentCell& prototype, int64_t count) {
  const Values parameters = call.tensors("params");
  const int64_t plain = call.flag("has_biases") ? 4 : 2;
  const bool projects = std::ssize(parameters) == count * (plain + 1);
  if (count < 1 || (!projects && std::ssize(parameters) != count * plain)) {
    throw Error::bad_input("{} cannot share {} parameters among {} cells", call.op(), parameters.size(), count);
  }
  std::vector<ops::RecurrentCell> cells(count, prototype);
  auto next = parameters.begin();
  for (ops::RecurrentCell& cell : cells) {
    cell.input_weight = *next++;
    cell.hidden_weight = *next++;
    if (plain == 4) {
      cell.input_bias = *next++;
      cell.hidden_bias = *next++;
    }
    if (projects) cell.projection = *next++;
  }
  return cells;
}

Values stacked_layers(Call& call, const ops::RecurrentCell& prototype) {
  const int64_t directions = call.flag("bidirectional") ? 2 : 1;
  const std::vector<ops::RecurrentCell> cells = cells_of(call, prototype, call.integer("num_layers") * directions);
  const ops::RecurrentState initial = given_state(call, prototype.kind);
  const double dropout = call.real("dropout") * static_cast<double>(call.flag("train"));
  const bool batch_first = call.optional_flag("batch_first").value_or(false);
  std::optional<Packing> packing;
  if (call.has("batch_sizes")) packing = Packing::of_batch_sizes(call.tensor("batch_sizes"), initial.hidden.size(1));

  Value x = packing ? call.tensor("data") : with_rank(call, call.tensor("input"), 3);
  if (batch_first) x = ops::transposed(x, 0, 1);
  Values hidden;
  Values memory;
  for (int64_t first = 0; first < std::ssize(cells); first += directions) {
    if (first > 0) x = dropped_out(call, x, dropout);
    const Value steps = packing ? packing->unpacked(x) : x;
    Values outputs;
    for (int64_t i = first; i < first + directions; ++i) {
      const ops::RecurrentState state = {ops::selected(initial.hidden, 0, i),
                                         initial.cell ? ops::selected(initial.cell, 0, i) : Value()};
      const ops::RecurrentResult result =
          ops::recurrent_layer(cells[i], steps, state, /*reverse=*/i > first, packing ? packing->lengths() : Value());
      outputs.push_back(result.outputs);
      hidden.push_back(result.last.hidden);
      memory.push_back(result.last.cell);
    }
    const Value joined = ops::concatenated(outputs, 2);
    x = packing ? packing->packed(joined, x.size(0)) : joined;
  }
  Values results = {batch_first ? ops::transposed(x, 0, 1) : x, ops::stacked(hidden, 0)};
  if (initial.cell) results.push_back(ops::stacked(memory, 0));
  return results;
}

SourceValue single_step(Call& call, ops::RecurrentCell cell) {
  cell.input_weight = call.tensor("w_ih");
  cell.hidden_weight = call.tensor("w_hh");
  cell.input_bias = call.optional_tensor("b_ih");
  cell.hidden_bias = call.optional_tensor("b_hh");
  const ops::RecurrentState next = ops::recurrent_step(cell, call.tensor("input"), given_state(call, cell.kind));
  if (next.cell) return Values{next.hidden, next.cell};
  return next.hidden;
}

void add_recurrent(MappingTable& table) {
  const auto add = [&](const std::string& name, const ops::RecurrentCell& prototype) {
    table.add(name, [prototype](Call& call) { return stacked_layers(call, prototype); });
    table.add(name + "_cell", [prototype](Call& call) { return single_step(call, prototype); });
  };
  add("aten::lstm", {.kind = Kind::Lstm});
  add("aten::gru", {.kind = Kind::Gru});
  add("aten::rnn_tanh", {.kind = Kind::Simple});
  add("aten::rnn_relu", {.kind = Kind::Simple, .candidate = [](Value x) { return ops::relu(x); }});
  table.add("aten::_pack_padded_sequence", pack_padded_sequence);
  table.add("aten::_pad_packed_sequence", pad_packed_sequence);
  table.add("aten::pad_sequence", pad_sequence);
}

const MappingGroup kRecurrent(add_recurrent);

}  // namespace
}  // namespace lockstep::aten

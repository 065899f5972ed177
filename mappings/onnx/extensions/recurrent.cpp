#include "mappings/onnx/recurrent.h"

#include "mappings/onnx/extensions/signature.h"
#include "mappings/onnx/quantization.h"
#include "ops/indexing/ops.h"

namespace lockstep::onnx {
namespace {

/// `x` on the grid of its dynamic quantization.
Value coarsened(Value x) { return dequantized(ops::quantize_dynamically(x)); }

/// The input is quantized as a whole, and the hidden state anew in each step.
ops::RecurrentResult quantized_layer(const ops::RecurrentCell& cell, Value x, const ops::RecurrentState& initial,
                                     bool reverse, Value lengths) {
  if (lengths) throw Error::unsupported("its input sequence_lens is not supported");
  Graph& graph = x.graph();
  const Value count = ops::scalar(graph, x.size(0), DType::I64);
  const Value inputs = coarsened(x);
  const Value blank = ops::filled(graph, joined({{x.size(0)}, initial.hidden.shape()}), 0, x.dtype());
  const Values last =
      ops::iterate(count, {blank, initial.hidden, initial.cell}, [&](Value step, const Values& carried) {
        const Value position = reverse ? count - 1 - step : step;
        const auto [hidden, memory] =
            ops::recurrent_step(cell, ops::take(inputs, position), {coarsened(carried[1]), carried[2]});
        return Values{ops::put(carried[0], position, hidden), hidden, memory};
      });
  return {last[0], {last[1], last[2]}};
}

SourceValue quantized_lstm(Call& call) {
  // They are stored transposed, with a scale for each direction or for each of its columns.
  const auto weights = [&](const std::string& name) {
    const Value steps = call.tensor(name);
    require_rank(call, steps, 3, 3);
    const auto parameter = [&](const char* suffix) {
      const Value given = call.tensor(name + suffix);
      return given.rank() == 2 ? ops::unsqueezed(given, 1) : along_axis(given, 0, 3);
    };
    const Value offsets = centred(steps, parameter("_zero_point"), DType::F32);
    return ops::transposed(offsets * parameter("_scale"));
  };
  return recurrent(call, ops::RecurrentCell::Kind::Lstm, {weights("W"), weights("R"), quantized_layer});
}

void add_recurrent(MappingTable& table) {
  table.declare(Trait::Step, {"com.microsoft::DynamicQuantizeLSTM"});

  table.add("com.microsoft::DynamicQuantizeLSTM",
            with_signature({{"X", "W", "R", "B?", "sequence_lens?", "initial_h?", "initial_c?", "P?", "W_scale",
                             "W_zero_point", "R_scale", "R_zero_point"}},
                           quantized_lstm));
}

const MappingGroup kRecurrent(add_recurrent);

}  // namespace
}  // namespace lockstep::onnx

#include "runtime/generation/decoder.h"

#include <algorithm>

#include "core/files/tensor_file.h"
#include "core/tensors/strided.h"

namespace lockstep {
namespace {

bool has_rows(Value value, const Expr& batch) { return value.rank() > 0 && identical(value.size(0), batch); }

/// Whether the batch is in each result's first size or in none, so that its rows can be repeated afterwards.
bool keep_rows_whole(const Values& results, const Expr& batch) {
  const auto is_batch = [&](const Expr& symbol) { return identical(symbol, batch); };
  return batch.symbol_name() != nullptr && std::ranges::all_of(results, [&](Value result) {
           Shape shape = result.shape();
           if (has_rows(result, batch)) shape.erase(shape.begin());
           return std::ranges::none_of(symbols_in(product(shape)), is_batch);
         });
}

Tensor with_rows_repeated(const Tensor& tensor, int64_t copies) {
  Dims dims = tensor.dims();
  const int64_t rows = dims.at(0);
  dims[0] *= copies;
  const Tensor repeated(tensor.dtype(), dims);
  if (tensor.count() == 0) return repeated;
  const int64_t row = tensor.count() / rows;
  copy_box({rows, copies, row}, size_of(tensor.dtype()), tensor.data(), {row, 0, 1}, repeated.data(),
           {copies * row, row, 1});
  return repeated;
}

/// The results of `start` as for `copies` of each input. It runs on each input only once where it can.
std::vector<Tensor> run_for_copies(const Session& start, std::vector<Tensor> inputs, int64_t copies) {
  if (copies == 1 || inputs.empty()) return start.run(inputs).outputs;
  const Block& block = start.model().graph->main();
  const Expr batch = block.parameters.front().size(0);
  if (!keep_rows_whole(block.results, batch)) {
    for (Tensor& input : inputs) input = with_rows_repeated(input, copies);
    return start.run(inputs).outputs;
  }
  std::vector<Tensor> results = start.run(inputs).outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    if (has_rows(block.results[i], batch)) results[i] = with_rows_repeated(results[i], copies);
  }
  return results;
}

}  // namespace

Decoder::Decoder(SplitStep split, const SessionOptions& options)
    : start_(std::move(split.start), options), step_(std::make_shared<const Session>(std::move(split.step), options)) {}

Generation Decoder::start(const NamedTensors& source, int64_t batch, int64_t copies) const {
  if (copies < 1) throw Error::bad_input("a generation needs at least one row for each input, not {}", copies);
  const Model& step = step_.model();
  const std::vector<Tensor> hoisted = run_for_copies(start_, match_inputs(source, this->source()), copies);
  const size_t past = step.state.size() - hoisted.size();
  NamedTensors state;
  for (size_t i = 0; i < step.state.size(); ++i) {
    const TensorType& type = step.graph->main().parameters[step.inputs.size() + i].type();
    state.push_back({step.state[i].name, i < past ? empty_past(type, batch * copies) : hoisted[i - past]});
  }
  Runner runner = step_.fork();
  runner.set_state(state);
  return {std::move(runner), past};
}

}  // namespace lockstep

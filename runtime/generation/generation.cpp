#include "runtime/generation/generation.h"

#include <algorithm>

#include "core/tensors/strided.h"
#include "runtime/generation/step.h"

namespace lockstep {
namespace {

bool takes_one_token(const Model& step) {
  return std::ranges::any_of(
      step.inputs, [](const ModelInput& input) { return input.type.rank() == 2 && input.type.size(1).is(1); });
}

}  // namespace

Tensor column_of(const Tensor& tokens, int64_t column) {
  const Tensor picked(tokens.dtype(), {tokens.dim(0), 1});
  const int64_t bytes = size_of(tokens.dtype());
  if (picked.count() > 0)
    copy_box({tokens.dim(0)}, bytes, tokens.data() + column * bytes, {tokens.dim(1)}, picked.data(), {1});
  return picked;
}

Tensor Generation::feed(NamedTensors tokens) {
  const Dims dims = tokens.empty() ? Dims() : tokens.front().tensor.dims();
  const auto is_alike = [&](const NamedTensor& given) { return given.tensor.dims() == dims; };
  // The step says what is wrong with any others.
  const bool are_matrices = dims.size() == 2 && dims[1] > 0 && std::ranges::all_of(tokens, is_alike);
  if (!are_matrices || !takes_one_token(step_.model())) return call(std::move(tokens));
  Tensor logits;
  for (int64_t place = 0; place < dims[1]; ++place) {
    NamedTensors columns = tokens;
    for (NamedTensor& column : columns) column.tensor = column_of(column.tensor, place);
    logits = call(std::move(columns));
  }
  return logits;
}

Tensor Generation::call(NamedTensors tokens) {
  tokens.push_back({kKeptLogits, Tensor::from_integers(DType::I64, {1}, {-1})});
  return step_.run_named(tokens).front().tensor;
}

}  // namespace lockstep

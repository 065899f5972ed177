// Each node makes one native draw, which is its output, or for Dropout its mask. A node's own `seed` names a stream
// that the standard leaves to each runtime, so the run's seed takes its place.

#include "mappings/onnx/arguments.h"
#include "ops/normalization/ops.h"
#include "ops/random/ops.h"

namespace lockstep::onnx {
namespace {

using Distribution = ops::RandomAttributes::Distribution;

Mapping sample(Distribution distribution, const char* first, const char* second) {
  return [=](Call& call) {
    call.waive("seed");
    const TensorType like = call.declares("input") ? input(call).type() : TensorType{DType::F32, call.sizes("shape")};
    return ops::random(
        call.graph(), {}, {},
        {distribution, like.shape, dtype_or(call, "dtype", like.dtype), {call.number(first), call.number(second)}});
  };
}

Value bernoulli(Call& call) {
  call.waive("seed");
  const Value probabilities = input(call);
  const Value drawn = ops::random(call.graph(), probabilities, {},
                                  {Distribution::Bernoulli, probabilities.shape(), probabilities.dtype()});
  return ops::to_dtype(drawn, dtype_or(call, "dtype", probabilities.dtype()));
}

Value multinomial(Call& call) {
  call.waive("seed");
  const Value logits = input(call);
  require_rank(call, logits, 2, 2);
  const Value drawn =
      ops::random(call.graph(), ops::softmax(logits), {},
                  {Distribution::Categorical, {logits.size(0), positive(call, "sample_size")}, DType::I64});
  return ops::to_dtype(drawn, dtype_or(call, "dtype", DType::I32));
}

/// The probability that Dropout keeps an element.
Expr keep_probability(Call& call) {
  call.waive("ratio");
  const Expr training = call.declares("is_test") ? !to_bool(call.number("is_test"))
                                                 : to_bool(call.optional_number("training_mode").value_or(false));
  if (provably(!training)) return 1.0;
  const Expr ratio = call.optional_number("ratio").value_or(0.5);
  ops::check_that(call.graph(), ge(ratio, 0) && lt(ratio, 1), "Dropout takes a ratio from 0 up to, but without, 1");
  return choose(training, 1.0 - ratio, 1.0);
}

SourceValue dropout(Call& call) {
  call.waive({"seed", "consumed_inputs"});
  const Value x = input(call);
  const DType mask_dtype = call.opset() < 10 ? x.dtype() : DType::Bool;
  const Expr keep = keep_probability(call);
  if (provably(eq(keep, 1))) return results(call, {x, ops::filled(call.graph(), x.shape(), 1, mask_dtype)});
  const Value mask = ops::random(call.graph(), {}, {}, {Distribution::Bernoulli, x.shape(), x.dtype(), {keep}});
  return results(call, {x * (mask / keep), ops::to_dtype(mask, mask_dtype)});
}

void add_random(MappingTable& table) {
  table.add({"onnx::RandomNormal", "onnx::RandomNormalLike"}, sample(Distribution::Normal, "mean", "scale"));
  table.add({"onnx::RandomUniform", "onnx::RandomUniformLike"}, sample(Distribution::Uniform, "low", "high"));
  table.add("onnx::Bernoulli", bernoulli);
  table.add("onnx::Multinomial", multinomial);
  table.add("onnx::Dropout", dropout);
}

const MappingGroup kRandom(add_random);

}  // namespace
}  // namespace lockstep::onnx

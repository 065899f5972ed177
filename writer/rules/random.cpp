// A draw is written only as an operator that draws from the same distribution. Verification can then replay the
// source's draws in it, which it could not do for one made of other draws.

#include "mappings/onnx/element_types.h"
#include "ops/random/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

using Distribution = RandomAttributes::Distribution;

Value drawn(const Call& call, const std::string& type, const char* first, const char* second) {
  const auto attributes = RandomAttributes::of(call.node());
  const TensorType wide = {attributes.dtype == DType::F64 ? DType::F64 : DType::F32, attributes.shape};
  OnnxAttributes settings = {{first, attributes.parameters[0].real()},
                             {second, attributes.parameters[1].real()},
                             {"dtype", onnx::code_of(wide.dtype)}};
  const bool is_fixed = is_constant(wide.shape) && wide.rank() > 0;
  if (is_fixed) settings.push_back({"shape", to_dims(wide.shape)});
  const Value y = is_fixed
                      ? call.emit_as(wide, type, {}, settings)
                      : call.emit_as(wide, type + "Like", {filled(call.graph(), wide.shape, 0, wide.dtype)}, settings);
  return to_dtype(y, attributes.dtype);
}

Value uniform(const Call& call, const Expr& low, const Expr& high) {
  const Value y = drawn(call, "RandomUniform", "low", "high");
  // Rounding to half precision may reach the end that is left out.
  return is_half(y.dtype()) ? where(less(y, high), y, low) : y;
}

/// The mask of a Dropout. Runtimes expand ONNX's Bernoulli into a function that draws ones with 1 - p.
Value bernoulli(const Call& call, double probability) {
  if (probability == 0) return zeros_like(call.output());
  Graph& graph = call.graph();
  const Value ones = filled(graph, call.output().shape(), 1, DType::F32);
  const Values inputs = {ones, scalar(graph, 1 - probability, DType::F64), scalar(graph, true, DType::Bool)};
  return to_dtype(call.emit_all({ones.type(), {DType::Bool, ones.shape()}}, "Dropout", inputs)[1],
                  call.output().dtype());
}

Value categorical(const Call& call) {
  const Value weights = call.input();
  const Expr& count = call.output().size(-1);
  if (!count.is_constant()) throw Error::unsupported("Multinomial draws a fixed number of samples, not {}", count);
  const Expr rows = product({weights.shape().begin(), weights.shape().end() - 1});
  const Value logits = to_dtype(log(reshaped(weights, {rows, weights.size(-1)})), DType::F32);
  const Value picks = call.emit_as({DType::I64, {rows, count}}, "Multinomial", {logits},
                                   {{"sample_size", count.integer()}, {"dtype", onnx::code_of(DType::I64)}});
  return to_dtype(reshaped(picks, call.output().shape()), call.output().dtype());
}

Value write_random(const Call& call) {
  const auto attributes = RandomAttributes::of(call.node());
  const std::vector<Expr>& parameters = attributes.parameters;
  if (attributes.distribution == Distribution::Categorical) return categorical(call);
  const std::string& name =
      call.node().op().attributes.front().choices.at(static_cast<size_t>(attributes.distribution));
  if (call.input() || !is_constant(parameters))
    throw Error::unsupported("ONNX draws from no {} distribution whose parameters are computed", name);
  switch (attributes.distribution) {
    case Distribution::Uniform: return uniform(call, parameters[0], parameters[1]);
    case Distribution::Normal: return drawn(call, "RandomNormal", "mean", "scale");
    case Distribution::Bernoulli: return bernoulli(call, parameters[0].real());
    default: throw Error::unsupported("ONNX draws from no {} distribution; make the draw an input of the model", name);
  }
}

void add_random(RuleTable& table) { table.add("random", write_random); }

const RuleGroup kRandom(add_random);

}  // namespace
}  // namespace lockstep::writer

#include "runtime/passes/channel_steps.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "runtime/passes/matching.h"

namespace lockstep::passes {
namespace {

constexpr Op clamp{ops::clamp_op}, greater{ops::greater_op}, hardtanh{ops::hardtanh_op}, maximum{ops::maximum_op},
    minimum{ops::minimum_op}, where{ops::where_op};

using Kind = ops::Activation::Kind;
using Numbers = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

constexpr std::pair<Op, Kind> kActivations[] = {
    {{ops::relu_op}, Kind::Relu}, {{ops::sigmoid_op}, Kind::Sigmoid},         {{ops::tanh_op}, Kind::Tanh},
    {{ops::silu_op}, Kind::Silu}, {{ops::hardsigmoid_op}, Kind::Hardsigmoid}, {{ops::hardswish_op}, Kind::Hardswish},
    {{ops::gelu_op}, Kind::Gelu}, {{ops::gelu_tanh_op}, Kind::GeluTanh}};

bool is_known(Value operand) { return !operand || operand.constant(); }

Numbers numbers_of(Value constant, double otherwise, int64_t channels) {
  Numbers numbers = constant ? constant.constant().reals() : Numbers{otherwise};
  numbers.resize(channels, Numbers::value_type{numbers[0]});
  return numbers;
}

Value float_vector(Graph& graph, const Numbers& numbers) {
  return graph.constant(Tensor::from_reals(DType::F32, {std::ssize(numbers)}, numbers));
}

}  // namespace

std::optional<Affine> Affine::of(Value scale, Value bias, int64_t channels) {
  if (!is_known(scale) || !is_known(bias)) return std::nullopt;
  return Affine{numbers_of(scale, 1, channels), numbers_of(bias, 0, channels)};
}

std::optional<Affine> Affine::of_batch_norm(const Node& norm) {
  const int64_t channels = count_of(norm.input(1));
  std::optional<Affine> affine = of(norm.input(3), norm.input(4), channels);
  if (!affine || !is_known(norm.input(1)) || !is_known(norm.input(2))) return std::nullopt;
  const Numbers mean = numbers_of(norm.input(1), 0, channels);
  const Numbers variance = numbers_of(norm.input(2), 1, channels);
  const double epsilon = ops::BatchNormAttributes::of(norm).epsilon;
  for (int64_t i = 0; i < channels; ++i) {
    affine->scale[i] /= std::sqrt(variance[i] + epsilon);
    affine->bias[i] -= mean[i] * affine->scale[i];
  }
  return affine;
}

Affine Affine::then(const Affine& next) const {
  Affine both = *this;
  for (size_t i = 0; i < scale.size(); ++i) {
    both.scale[i] *= next.scale[i];
    both.bias[i] = bias[i] * next.scale[i] + next.bias[i];
  }
  return both;
}

bool Affine::is_finite() const {
  const auto fits = [](double number) { return std::isfinite(static_cast<float>(number)); };
  return std::ranges::all_of(scale, fits) && std::ranges::all_of(bias, fits);
}

Value Affine::scale_in(Graph& graph) const { return float_vector(graph, scale); }
Value Affine::bias_in(Graph& graph) const { return float_vector(graph, bias); }

void add_activation_rewrites(Rewrites& rewrites, const Pattern& x,
                             const std::function<Value(const Match&, const ops::Activation&)>& replace) {
  for (const auto& [function, kind] : kActivations)
    rewrites.push_back({function(x), [replace, kind = kind](const Match& m) { return replace(m, {kind}); }});

  const Pattern low = any_number();
  const Pattern high = any_number();
  rewrites.push_back(
      {either({clamp(x, low, high), hardtanh(x, low, high), maximum(x, low), minimum(x, high)}), [=](const Match& m) {
         const ops::Activation limits = {Kind::Clamp, number_in(m[low]).value_or(-kInfinity),
                                         number_in(m[high]).value_or(kInfinity)};
         return limits.alpha <= limits.beta ? replace(m, limits) : Value();
       }});

  const Pattern slope = any_number();
  rewrites.push_back({where(unshared(greater(x, 0)), x, unshared(x * slope)),
                      [=](const Match& m) { return replace(m, {Kind::LeakyRelu, *number_in(m[slope])}); }});
}

}  // namespace lockstep::passes

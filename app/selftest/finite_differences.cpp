#include "app/selftest/finite_differences.h"

#include <cmath>

#include "app/selftest/cases.h"
#include "runtime/execution/interpreter.h"
#include "runtime/transforms/gradient_model.h"

namespace lockstep {
namespace {

using Tensors = std::vector<Tensor>;

constexpr double kStep = 1e-6;
constexpr double kTolerance = 1e-7;
/// A difference of two results is known to this share of their size, and no better.
constexpr double kRoundingOfResults = 1e-15;

struct Sum {
  double value = 0;
  double magnitude = 0;

  void add(double term) {
    value += term;
    magnitude += std::abs(term);
  }
};

Tensors floating(Tensors tensors) {
  std::erase_if(tensors, [](const Tensor& tensor) { return !is_floating(tensor.dtype()); });
  return tensors;
}

Tensors floating_outputs(const Model& model, const Tensors& inputs) {
  return floating(interpret(model, inputs).outputs);
}

Tensors moved(Tensors inputs, size_t index, const Tensor& direction, double step) {
  std::vector<double> values = inputs[index].reals();
  for (size_t i = 0; i < values.size(); ++i) values[i] += step * direction.data<double>()[i];
  inputs[index] = Tensor::from_reals(DType::F64, direction.dims(), values);
  return inputs;
}

void check_direction(const Model& model, const Tensors& inputs, const Tensors& weights, size_t index,
                     const Tensor& gradient, std::mt19937& random) {
  const Tensor direction = random_tensor(DType::F64, inputs[index].dims(), random);
  if (gradient.dims() != direction.dims()) throw Error::internal("the gradient of {} is {}", inputs[index], gradient);
  Sum by_rule;
  for (int64_t i = 0; i < direction.count(); ++i) by_rule.add(gradient.data<double>()[i] * direction.data<double>()[i]);

  const Tensors above = floating_outputs(model, moved(inputs, index, direction, kStep));
  const Tensors below = floating_outputs(model, moved(inputs, index, direction, -kStep));
  Sum by_difference;
  Sum results;
  for (size_t k = 0; k < weights.size(); ++k) {
    const std::vector<double> weight = weights[k].reals();
    const std::vector<double> high = above[k].reals();
    const std::vector<double> low = below[k].reals();
    for (size_t i = 0; i < weight.size(); ++i) {
      if (!std::isfinite(high[i]) && !std::isfinite(low[i])) continue;  // Such as the -inf that opens a scan.
      by_difference.add(weight[i] * (high[i] - low[i]) / (2 * kStep));
      results.add(weight[i] * high[i]);
    }
  }
  const double allowed = kTolerance * by_rule.magnitude + kRoundingOfResults / kStep * (results.magnitude + 1);
  if (!(std::abs(by_rule.value - by_difference.value) <= allowed)) {
    throw Error::internal("by '{}' is {} along a direction in which finite differences give {}",
                          model.inputs[index].name, by_rule.value, by_difference.value);
  }
}

/// Checks the first gradients, and gives the weights that it drew for the outputs.
Tensors check_first_order(const Model& model, const Tensors& inputs, const std::shared_ptr<Device>& device,
                          std::mt19937& random) {
  Tensors weights;
  for (const Tensor& output : floating_outputs(model, inputs))
    weights.push_back(random_tensor(output.dtype(), output.dims(), random));
  if (weights.empty()) return weights;
  const Tensors results = GradientSession(model, {}, {.device = device}).run(inputs, weights).outputs;
  size_t next = model.outputs.size();
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!is_floating(inputs[index].dtype())) continue;
    const Tensor& gradient = results.at(next++);
    if (gradient.dtype() == DType::F64) check_direction(model, inputs, weights, index, gradient, random);
  }
  return weights;
}

}  // namespace

void check_gradients(const Model& model, const Tensors& inputs, const std::shared_ptr<Device>& device) {
  std::mt19937 random;
  const char* order = "first";
  try {
    const Tensors weights = check_first_order(model, inputs, device, random);
    // The weights are inputs here, so the second order is checked by the upstream gradient too.
    Tensors with_weights = inputs;
    with_weights.insert(with_weights.end(), weights.begin(), weights.end());
    order = "second";
    check_first_order(with_gradients(model, {}, true), with_weights, device, random);
  } catch (const Error& error) {
    throw Error::internal("the {} gradient {}", order, error.what());
  }
}

}  // namespace lockstep

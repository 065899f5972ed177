#include "mappings/onnx/activations.h"

#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::onnx {

Value leaky_relu(Value x, double alpha) { return ops::where(ops::greater(x, 0), x, x * alpha); }

Value thresholded_relu(Value x, double alpha) { return ops::where(ops::greater(x, alpha), x, 0); }

Value hard_sigmoid(Value x, double alpha, double beta) {
  const bool is_pytorchs = static_cast<float>(alpha) == 1.0F / 6 && beta == 0.5;
  return is_pytorchs ? ops::hardsigmoid(x) : ops::clamp(x * alpha + beta, 0, 1);
}

// The side that is not taken must stay finite too, or its gradient would be NaN.
Value elu(Value x, double alpha) { return ops::where(ops::greater(x, 0), x, ops::expm1(ops::clamp(x, x, 0)) * alpha); }

Value swish(Value x, double alpha) { return alpha == 1 ? ops::silu(x) : x * ops::sigmoid(x * alpha); }

Value softsign(Value x) { return x / (ops::abs(x) + 1); }

Value softplus(Value x) { return ops::log_add_exp(x, 0); }

namespace {

/// A formula of several steps, which rounds to a half type once, at its end.
Mapping formula(Value (*body)(Call&, Value)) {
  return [body](Call& call) {
    call.waive("consumed_inputs");
    const Value x = input(call);
    return ops::to_dtype(body(call, widened(x)), x.dtype());
  };
}

Value celu(Call& call, Value x) {
  const double alpha = call.real("alpha");
  return ops::where(ops::greater(x, 0), x, ops::expm1(ops::clamp(x, x, 0) / alpha) * alpha);
}

Value shrink(Call& call, Value x) {
  const double threshold = call.real("lambd");
  const double bias = call.real("bias");
  return ops::where(ops::less(x, -threshold), x + bias, ops::where(ops::greater(x, threshold), x - bias, 0));
}

Value prelu(Call& call) {
  call.waive("consumed_inputs");
  const Value x = input(call);
  Value slope = input(call, 1);
  // Before opset 7, a vector has one slope for each channel.
  if (call.opset() < 7 && slope.rank() == 1 && x.rank() > 2) slope = along_axis(slope, 1, x.rank());
  return ops::where(ops::greater(x, 0), x, x * slope);
}

Value gelu(Call& call) {
  using Gelu = Value (*)(const ops::Operand&);
  return choice<Gelu>(call, "approximate", {{"none", ops::gelu}, {"tanh", ops::gelu_tanh}})(input(call));
}

Value hardmax(Value x, int64_t axis) {
  const Value positions = along_axis(ops::indices(x.graph(), x.size(axis)), axis, x.rank());
  return ops::to_dtype(ops::equal(positions, ops::arg_max(x, {.axis = axis, .keep_dims = true})), x.dtype());
}

/// Before opset 13, the softmax family takes all axes from `axis` on as one.
Mapping over_axis(Value (*op)(Value, int64_t)) {
  return [op](Call& call) {
    const Value x = input(call);
    const int64_t axis = normalize_axis(call.integer("axis"), x.rank());
    return call.opset() >= 13 ? op(x, axis) : ops::reshaped(op(ops::flattened(x, axis), axis), x.shape());
  };
}

void add_activations(MappingTable& table) {
  table.declare(Trait::Step, {"onnx::ThresholdedRelu", "onnx::Shrink", "onnx::Hardmax"});
  table.declare(Trait::Tail, {"onnx::Sigmoid", "onnx::Gelu", "onnx::Swish", "onnx::Mish", "onnx::Softplus", "onnx::Elu",
                              "onnx::Selu", "onnx::Celu", "onnx::HardSigmoid", "onnx::HardSwish", "onnx::LogSoftmax"});

  table.add("onnx::LeakyRelu", formula([](Call& call, Value x) { return leaky_relu(x, call.real("alpha")); }));
  table.add("onnx::ThresholdedRelu",
            formula([](Call& call, Value x) { return thresholded_relu(x, call.real("alpha")); }));
  table.add("onnx::HardSigmoid",
            formula([](Call& call, Value x) { return hard_sigmoid(x, call.real("alpha"), call.real("beta")); }));
  table.add("onnx::Elu", formula([](Call& call, Value x) { return elu(x, call.real("alpha")); }));
  table.add("onnx::Selu", formula([](Call& call, Value x) { return elu(x, call.real("alpha")) * call.real("gamma"); }));
  table.add("onnx::Softsign", formula([](Call&, Value x) { return softsign(x); }));
  table.add("onnx::Softplus", formula([](Call&, Value x) { return softplus(x); }));
  table.add("onnx::Mish", formula([](Call&, Value x) { return x * ops::tanh(softplus(x)); }));
  table.add("onnx::Celu", formula(celu));
  table.add("onnx::Shrink", formula(shrink));
  table.add("onnx::Swish", formula([](Call& call, Value x) { return swish(x, call.real("alpha")); }));
  table.add("onnx::PRelu", prelu);
  table.add("onnx::Gelu", gelu);
  table.add("onnx::Softmax", over_axis([](Value x, int64_t axis) { return ops::softmax(x, {.axis = axis}); }));
  table.add("onnx::LogSoftmax", over_axis([](Value x, int64_t axis) { return ops::log_softmax(x, {.axis = axis}); }));
  table.add("onnx::Hardmax", over_axis(hardmax));
}

const MappingGroup kActivations(add_activations);

}  // namespace
}  // namespace lockstep::onnx

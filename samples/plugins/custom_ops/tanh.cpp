#include <cmath>

#include "custom_ops.h"
#include "ops/gradient_rule.h"
#include "ops/plain.h"
#include "ops/registry.h"
#include "ops/shape_rule.h"

// tanh with a hand-written backward and double backward. A rule made of Lockstep's own ops would need neither.
namespace samples {
namespace {

using namespace lockstep;

/// All operands and results have one type.
TensorTypes same_type(const Node& node) {
  ops::require_same_dtype(node, node.inputs());
  for (const Value input : node.inputs()) ops::require_shape(node, input, node.input().shape());
  return TensorTypes(node.op().outputs.size(), node.input().type());
}

void forward(const KernelCall& call) {
  const ops::Reader<double> x(call.input());
  const ops::Writer<double> y(call.output());
  for (int64_t i = 0; i < call.output().count(); ++i) y[i] = std::tanh(x[i]);
}

void backward(const KernelCall& call) {
  const ops::Reader<double> upstream(call.input(0));
  const ops::Reader<double> y(call.input(1));
  const ops::Writer<double> by_x(call.output());
  for (int64_t i = 0; i < call.output().count(); ++i) by_x[i] = upstream[i] * (1 - y[i] * y[i]);
}

/// The backward has two inputs, so its own gradient has two parts.
void double_backward(const KernelCall& call) {
  const ops::Reader<double> outer(call.input(0));
  const ops::Reader<double> upstream(call.input(1));
  const ops::Reader<double> y(call.input(2));
  const ops::Writer<double> by_upstream(call.output(0));
  const ops::Writer<double> by_y(call.output(1));
  for (int64_t i = 0; i < call.output().count(); ++i) {
    by_upstream[i] = outer[i] * (1 - y[i] * y[i]);
    by_y[i] = outer[i] * upstream[i] * -2 * y[i];
  }
}

Values apply(std::string_view op, const Values& inputs) {
  return inputs.front().graph().add(*ops::find_op(op), inputs, {}).outputs();
}

Gradients forward_gradient(const GradientCall& call) {
  return apply("sample_tanh_backward", {call.upstream(), call.output()});
}

Gradients backward_gradient(const GradientCall& call) {
  return apply("sample_tanh_double_backward", {call.upstream(), call.input(0), call.input(1)});
}

}  // namespace

void add_tanh(PluginHost& host) {
  constexpr DTypeSet kFloats = {DType::F16, DType::BF16, DType::F32, DType::F64};
  host.add_op({.name = "sample_tanh",
               .doc = "The hyperbolic tangent.",
               .inputs = {{"x"}},
               .outputs = {"y"},
               .cpu_dtypes = kFloats,
               .shape_rule = same_type,
               .plain_kernel = forward,
               .gradient = forward_gradient},
              R"([{"name": "known", "inputs": ["T[2]=0,1"], "expect": ["[2]=0,0.761594"]},
                  {"name": "matrix", "inputs": ["T[3,5]"]}])");
  host.add_op({.name = "sample_tanh_backward",
               .doc = "The gradient of sample_tanh, from its result.",
               .inputs = {{"upstream"}, {"y"}},
               .outputs = {"by_x"},
               .cpu_dtypes = kFloats,
               .shape_rule = same_type,
               .plain_kernel = backward,
               .gradient = backward_gradient},
              R"([{"name": "known", "inputs": ["T[1]=2", "T[1]=0.5"], "expect": ["[1]=1.5"], "gradient": false}])");
  host.add_op({.name = "sample_tanh_double_backward",
               .doc = "The gradients of sample_tanh_backward.",
               .inputs = {{"outer"}, {"upstream"}, {"y"}},
               .outputs = {"by_upstream", "by_y"},
               .cpu_dtypes = kFloats,
               .shape_rule = same_type,
               .plain_kernel = double_backward},
              R"([{"name": "known", "inputs": ["T[1]=4", "T[1]=2", "T[1]=0.5"], "expect": ["[1]=3", "[1]=-8"]}])");

  host.add_mapping("samples::tanh", [](Call& call) { return apply("sample_tanh", {call.tensor("x")}).front(); });
}

}  // namespace samples

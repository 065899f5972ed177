#include "custom_ops.h"
#include "ops/build.h"
#include "ops/gradient_rule.h"
#include "ops/plain.h"

// A sum over one axis, with an attribute, a CUDA kernel, and a gradient made of Lockstep's own ops.
namespace samples {
namespace {

using namespace lockstep;

int64_t axis_of(const Node& node) {
  return normalize_axis(node.attributes()[0].items[0].integer(), node.input().rank());
}

TensorTypes shape(const Node& node) {
  TensorType type = node.input().type();
  type.shape.erase(type.shape.begin() + axis_of(node));
  return {type};
}

void plain(const KernelCall& call) {
  const ops::AxisSplit split(call.input().dims(), axis_of(call.node()));
  const ops::Reader<double> x(call.input());
  const ops::Writer<double> y(call.output());
  for (int64_t i = 0; i < call.output().count(); ++i) {
    for (int64_t along = 0; along < split.length; ++along)
      y[i] += x[split.offset(i / split.inner, along, i % split.inner)];
  }
}

Gradients gradient(const GradientCall& call) {
  return {ops::broadcast_to(ops::unsqueezed(call.upstream(), axis_of(call.node())), call.input().shape())};
}

}  // namespace

void add_axis_sum(PluginHost& host) {
  OpDef definition{.name = "sample_axis_sum",
                   .doc = "The sum over one axis.",
                   .inputs = {{"x"}},
                   .outputs = {"y"},
                   .attributes = {{.name = "axis", .type = AttributeType::Int, .required = true}},
                   .cpu_dtypes = {DType::F32, DType::F64},
                   .shape_rule = shape,
                   .plain_kernel = plain,
                   .gradient = gradient};
#ifdef WITH_CUDA
  definition.cuda_dtypes = definition.cpu_dtypes;
  definition.cuda_kernel = axis_sum_on_cuda;
#endif
  const OpDef& op = host.add_op(definition, R"([
      {"name": "known", "inputs": ["T[2,2]=1,2,3,4"], "attributes": {"axis": 0}, "expect": ["[2]=4,6"]},
      {"name": "middle", "inputs": ["T[3,70,5]"], "attributes": {"axis": -2}}])");

  host.add_mapping("samples::axis_sum", [&op](Call& call) {
    return call.graph().add(op, {call.tensor("x")}, {{.items = {call.integer("axis")}}}).output();
  });
}

}  // namespace samples

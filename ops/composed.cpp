#include "ops/composed.h"

namespace lockstep::ops {

TensorType composed_type(const Node& node, const Composition& build) {
  Graph graph;
  Values inputs;
  for (const Value input : node.inputs()) inputs.push_back(input ? graph.parameter(input.type()) : Value());
  return build(inputs).type();
}

void run_composed(const KernelCall& call, const Composition& build, bool widen) {
  Graph graph;
  Values inputs;
  for (const Tensor& input : call.inputs()) {
    inputs.push_back(input ? graph.constant(widen && is_floating(input.dtype()) ? input.to(DType::F64) : input)
                           : Value());
  }
  const Value result = build(inputs);

  std::vector<Tensor> computed(graph.value_count());
  const auto tensor_of = [&](Value value) {
    if (!value) return Tensor();
    return value.constant() ? value.constant() : computed[value.id()];
  };
  for (const Node* node : graph.main().nodes) {
    std::vector<Tensor> operands;
    for (const Value input : node->inputs()) operands.push_back(tensor_of(input));
    Tensor& output = computed[node->output().id()];
    output = Tensor(node->output().dtype(), node->output().dims());
    if (output.count() > 0) node->op().plain_kernel(KernelCall(*node, operands, {&output, 1}));
  }

  const Tensor y = tensor_of(result);
  if (y.dims() != call.output().dims()) throw Error::internal("{} expands to {}", call.node().op().name, y);
  convert_elements(y.dtype(), y.data(), call.output().dtype(), call.output().data(), y.count());
}

}  // namespace lockstep::ops

#include "runtime/execution/run_node.h"

#include <algorithm>

#include "runtime/execution/run_checks.h"

namespace lockstep {

bool has_work(const Node& node) {
  const auto has_elements = [](Value output) { return element_count(output.dims()) > 0; };
  return node.op().control || std::any_of(node.outputs().begin(), node.outputs().end(), has_elements);
}

std::vector<Tensor> make_outputs(const Node& node) {
  std::vector<Tensor> outputs;
  for (const Value output : node.outputs()) outputs.emplace_back(output.dtype(), output.dims());
  return outputs;
}

Tensor viewed_as(const Tensor& tensor, Value view) {
  return {view.dtype(), view.dims(), tensor.data(), tensor.owner()};
}

void run_effect(const Node& node, std::span<const Tensor> inputs, std::span<const Tensor> outputs, Draws& draws) {
  if (node.is("check_elements")) {
    check_elements(node, inputs[0]);
  } else if (node.is("random")) {
    draws.draw(node, {inputs.begin(), inputs.end()}, outputs[0]);
  } else {
    throw Error::internal("{} cannot be run as a step", node.op().name);
  }
}

std::vector<Tensor> run_node(const Node& node, const std::vector<Tensor>& inputs, Device& device) {
  if (node.op().control) throw Error::internal("{} cannot be run on its own", node.op().name);
  if (node.op().view) return {viewed_as(inputs[0], node.output())};
  if (!has_work(node)) return make_outputs(node);

  WeightCache weights;
  const Kernel kernel = device.prepare({node, weights, std::vector<bool>(node.outputs().size(), true)});
  if (!kernel) {
    std::vector<Tensor> outputs = make_outputs(node);
    node.op().plain_kernel(KernelCall(node, inputs, outputs));
    return outputs;
  }
  std::vector<Tensor> operands;
  std::vector<Tensor> outputs;
  for (const Tensor& input : inputs) operands.push_back(device.to_device(input));
  for (const Value output : node.outputs()) outputs.push_back(device.make_tensor(output.dtype(), output.dims()));
  const std::shared_ptr<void> scratch = kernel.scratch_bytes > 0 ? device.allocate(kernel.scratch_bytes) : nullptr;
  kernel.run(KernelCall(node, operands, outputs, scratch.get()));
  device.synchronize();
  for (Tensor& output : outputs) output = device.to_host(output);
  return outputs;
}

}  // namespace lockstep

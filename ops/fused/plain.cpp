#include "ops/fused/expansion.h"
#include "ops/fused/rules.h"

namespace lockstep::ops {
namespace {

/// Runs the node's expansion with plain kernels. With `widen` it does so in float64, and so rounds once.
void run_expansion(const KernelCall& call, bool widen) {
  Graph graph;
  Values inputs;
  for (const Tensor& input : call.inputs()) {
    inputs.push_back(input ? graph.constant(widen && is_floating(input.dtype()) ? input.to(DType::F64) : input)
                           : Value());
  }
  const Value result = expand(call.node(), inputs);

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

}  // namespace

void chain_plain(const KernelCall& call, const ChainAttributes& /*attributes*/) { run_expansion(call, false); }

void fused_conv_plain(const KernelCall& call, const FusedConvAttributes& /*attributes*/) { run_expansion(call, true); }

void fused_linear_plain(const KernelCall& call, const FusedLinearAttributes& /*attributes*/) {
  run_expansion(call, true);
}

void fused_attention_plain(const KernelCall& call, const FusedAttentionAttributes& /*attributes*/) {
  run_expansion(call, true);
}

}  // namespace lockstep::ops

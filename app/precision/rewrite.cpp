#include "app/precision/rewrite.h"

#include "ops/product/ops.h"

namespace lockstep::precision {

LayerRewriter::LayerRewriter(const Graph& source, Graph& target, const std::vector<Layer>& layers, const Plan& plan)
    : Rewriter(source, target) {
  for (size_t index = 0; index < layers.size(); ++index) {
    if (plan[index] == LayerPrecision::Wide) continue;
    for (const Use& use : layers[index].uses) sites_[use.node] = {use, index, plan[index]};
  }
}

const LayerRewriter::Site* LayerRewriter::site_of(const Node* node) const {
  const auto found = sites_.find(node);
  return found == sites_.end() ? nullptr : &found->second;
}

Value LayerRewriter::with_weight(const Use& use, Values inputs, Value weight) {
  inputs[use.operand] = weight;
  if (use.kind != Use::Kind::Linear) return copy(*use.node, std::move(inputs)).front();
  return ops::matmul(inputs[0], weight,
                     {.transpose_a = ops::MatmulAttributes::of(*use.node).transpose_a, .transpose_b = true});
}

Value LayerRewriter::shared_constant(const Tensor& tensor, const std::string& name) {
  if (!tensor) return {};
  Value& constant = constants_[tensor.data()];
  if (!constant) constant = target().constant(tensor, name);
  return constant;
}

}  // namespace lockstep::precision

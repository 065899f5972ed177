// For one token, a GPU takes longer to start a small kernel than to run it. So the products for query, key and value
// run as one op, and that and a gate take over the norm before them.
#include <algorithm>

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/decoding/expansion.h"
#include "ops/decoding/ops.h"
#include "ops/fused/activation.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/registration.h"

namespace lockstep::passes {
namespace {

constexpr int64_t kMostRows = 4;

/// A product of a few rows and a constant weight, with nothing but a constant bias.
bool is_small_projection(const Node* node) {
  if (!node->is("fused_linear") || has_empty_tensor(*node)) return false;
  const auto attributes = ops::FusedLinearAttributes::of(*node);
  const Value x = node->input();
  const Value bias = node->input(ops::kBias);
  return attributes.transposed && attributes.activation == ops::FusedLinearAttributes::Activation::None &&
         node->input(ops::kWeight).constant() && !node->input(ops::kScale) && !node->input(ops::kResidual) &&
         (!bias || (bias.constant() && bias.dtype() == x.dtype())) && x.rank() >= 2 &&
         count_of(x) <= kMostRows * x.size(-1).integer();
}

/// `x` as a norm's operands; itself, with no weight, where no norm makes it.
struct Normed {
  Value x;
  Value weight;
  double epsilon = 0;
};

Normed as_normed(Value x) {
  const Node* reshape = made_by(x, "reshape");
  const Node* norm = made_by(reshape != nullptr ? reshape->input() : x, "scaled_rms_norm");
  if (norm == nullptr || !identical(norm->output().size(-1), x.size(-1))) return {x};
  return {ops::reshaped(norm->input(), x.shape()), norm->input(1), ops::ScaledRmsNormAttributes::of(*norm).epsilon};
}

bool is_bare_gate(const Node* node) { return node->is("gated_linear") && !node->input(3); }

class Joiner final : public Rewriter {
 public:
  Joiner(const Graph& source, Graph& target, const Device& device)
      : Rewriter(source, target), uses_(source), dtypes_(device.dtypes(ops::three_linears_op())) {}

 private:
  void rewrite(const Node& node) override {
    if (is_bare_gate(&node)) return map(node.output(), gate_with_norm(node));
    if (!is_small_projection(&node) || !dtypes_.contains(node.input().dtype())) return Rewriter::rewrite(node);
    if (is_mapped(node.output())) return;
    std::vector<const Node*> siblings;
    std::ranges::copy_if(uses_.readers(node.input()), std::back_inserter(siblings), [&](const Node* reader) {
      return is_small_projection(reader) && reader->input() == node.input() && !is_mapped(reader->output());
    });
    if (siblings.size() != ops::kLinears) return Rewriter::rewrite(node);
    join(siblings);
  }

  Value gate_with_norm(const Node& gate) {
    const Normed rows = as_normed(mapped(gate.input()));
    auto attributes = ops::GatedLinearAttributes::of(gate);
    attributes.epsilon = rows.epsilon;
    return ops::gated_linear(rows.x, mapped(gate.input(1)), mapped(gate.input(2)), rows.weight, attributes);
  }

  void join(const std::vector<const Node*>& siblings) {
    const Normed rows = as_normed(mapped(siblings.front()->input()));
    Values inputs = {rows.x};
    for (const size_t operand : {ops::kWeight, ops::kBias}) {
      for (const Node* sibling : siblings) inputs.push_back(mapped(sibling->input(operand)));
    }
    inputs.push_back(rows.weight);
    const Node& joined =
        target().add(ops::three_linears_op(), inputs, ops::ThreeLinearsAttributes{rows.epsilon}.encode());
    for (size_t i = 0; i < siblings.size(); ++i) map(siblings[i]->output(), joined.output(i));
  }

  Uses uses_;
  DTypeSet dtypes_;
};

const Registration kSiblings({
    .name = "siblings",
    .doc = "Runs three products of the same few rows as one op, and gives it and a gate their norm. Not on the host.",
    .run = [](const Graph& source, Graph& target, const Device& device) { Joiner(source, target, device).run(); },
    .may_apply =
        [](const Graph& graph, const Device& device) {
          return !device.is_host() && std::ranges::any_of(graph.main().nodes, [](const Node* node) {
            return is_small_projection(node) || is_bare_gate(node);
          });
        },
});

}  // namespace
}  // namespace lockstep::passes

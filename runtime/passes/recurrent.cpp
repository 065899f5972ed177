// A long recurrent layer is stored as a loop, which would split the plan at each step. So this pass sees the whole
// graph.
#include <algorithm>
#include <unordered_set>

#include "ops/build.h"
#include "ops/product/ops.h"
#include "ops/recurrent/ops.h"
#include "runtime/passes/registration.h"
#include "runtime/planning/liveness.h"
#include "runtime/transforms/recurrent_layers.h"

namespace lockstep::passes {
namespace {

bool is_result_of(const RecurrentLayer& layer, Value value) {
  return std::ranges::any_of(layer.results, [&](const auto& result) { return result.first == value; });
}

/// Whether the rest of the graph needs nothing of the layer but its results. Its gradient, for one, does.
bool is_self_contained(const RecurrentLayer& layer, const Uses& uses) {
  std::unordered_set<const Node*> own;
  for_each_node({.nodes = layer.nodes}, [&](const Node& node) { own.insert(&node); });
  const auto stays_inside = [&](Value value) {
    return is_result_of(layer, value) ||
           (!uses.is_result(value) &&
            std::ranges::all_of(uses.readers(value), [&](const Node* reader) { return own.contains(reader); }));
  };
  return std::ranges::all_of(layer.nodes,
                             [&](const Node* node) { return std::ranges::all_of(node->outputs(), stays_inside); });
}

std::optional<RecurrentLayer> fusible_layer_from(const Node& node, const Uses& uses) {
  if (!node.is("matmul") || node.output().dtype() != DType::F32) return std::nullopt;
  std::optional<RecurrentLayer> layer = recurrent_layer_from(node, uses);
  if (!layer) return std::nullopt;
  // The layer reshapes its last state to stack it with the outputs, and so may those who read that state.
  std::erase_if(layer->nodes, [&](const Node* own) {
    return own->op().view && is_result_of(*layer, own->input()) && !is_result_of(*layer, own->output());
  });
  return is_self_contained(*layer, uses) ? layer : std::nullopt;
}

ops::FusedRecurrentAttributes::Cell cell_of(const RecurrentLayer& layer) {
  using enum ops::FusedRecurrentAttributes::Cell;
  if (layer.cell.kind == ops::RecurrentCell::Kind::Simple) return layer.uses_relu ? Relu : Tanh;
  return layer.cell.kind == ops::RecurrentCell::Kind::Gru ? Gru : Lstm;
}

class RecurrentRewriter final : public Rewriter {
 public:
  RecurrentRewriter(const Graph& source, Graph& target) : Rewriter(source, target), uses_(source) {}

 private:
  void rewrite(const Node& node) override {
    if (fused_.contains(&node)) return;
    const std::optional<RecurrentLayer> layer = fusible_layer_from(node, uses_);
    if (!layer) return Rewriter::rewrite(node);
    fused_.insert(layer->nodes.begin(), layer->nodes.end());

    const ops::RecurrentCell& cell = layer->cell;
    Value from_input = ops::matmul(mapped(layer->x), mapped(cell.input_weight), {.transpose_b = true});
    if (cell.input_bias) from_input = from_input + mapped(cell.input_bias);
    Values state = {mapped(layer->initial.hidden)};
    if (layer->initial.cell) state.push_back(mapped(layer->initial.cell));
    const auto [outputs, last] =
        ops::fused_recurrent(from_input, ops::stacked(state, 0), mapped(cell.hidden_weight), mapped(cell.hidden_bias),
                             {.cell = cell_of(*layer), .reverse = layer->reverse});
    for (const auto& [value, result] : layer->results) {
      const Value fused = result == RecurrentLayer::kOutputs
                              ? outputs
                              : ops::selected(last, 0, result == RecurrentLayer::kLastCell ? 1 : 0);
      map(value, ops::reshaped(fused, value.shape()));
    }
  }

  Uses uses_;
  std::unordered_set<const Node*> fused_;
};

void fuse_layers(const Graph& source, Graph& target, const Device& /*device*/) {
  RecurrentRewriter(source, target).run();
}

bool has_layer(const Graph& graph, const Device& device) {
  // Without its vector kernels the CPU does better on the separate ops.
  if (!device.dtypes(ops::fused_recurrent_op()).contains(DType::F32) || !device.prefers_channels_last(DType::F32))
    return false;
  const Uses uses(graph);
  return std::ranges::any_of(graph.main().nodes,
                             [&](const Node* node) { return fusible_layer_from(*node, uses).has_value(); });
}

const Registration kRecurrent({.name = "recurrent",
                               .doc = "Runs all steps of a recurrent layer as one op.",
                               .run = fuse_layers,
                               .may_apply = has_layer,
                               .whole_graph = true});

}  // namespace
}  // namespace lockstep::passes

#include "runtime/passes/passes.h"

#include <algorithm>

#include "runtime/passes/all.h"

namespace lockstep {
namespace {

using Condition = std::function<bool(const Graph&, const Device&)>;

Condition has_any(std::vector<std::string_view> ops) {
  return [ops = std::move(ops)](const Graph& graph, const Device& /*device*/) {
    return std::ranges::any_of(graph.main().nodes,
                               [&](const Node* node) { return std::ranges::count(ops, node->op().name) > 0; });
  };
}

/// On the host three products cost what one does, and the merged weight would be a second copy in its memory.
bool gains_from_merging(const Graph& graph, const Device& device) {
  return !device.is_host() && has_any({"fused_attention"})(graph, device);
}

bool has_elementwise_op(const Graph& graph, const Device& /*device*/) {
  return std::ranges::any_of(graph.main().nodes,
                             [](const Node* node) { return node->op().elementwise || node->is("cast"); });
}

}  // namespace

const std::vector<Pass>& optimization_passes() {
  static const std::vector<Pass> all = {
      {"idioms", "Replaces activations and norms that are spelled out by the one op that they amount to.",
       passes::replace_idioms, has_any({"mul", "div", "pow"})},
      {"attention", "Finds attention that is spelled out, and reads heads where the projections leave them.",
       passes::fuse_attention, has_any({"attention", "softmax"})},
      {"layout", "Gives convolutions their channels last, and keeps that layout for as long as it can.",
       passes::choose_layouts, passes::wants_other_layout},
      {"epilogues", "Fuses batch norm, scale, bias, residual and activation into convolutions and products.",
       passes::fuse_epilogues, has_any({"conv", "matmul"})},
      {"projections", "Merges the products for query, key and value into one, on a device other than the host.",
       passes::merge_projections, gains_from_merging},
      {"winograd", "Lets 3x3 convolutions use Winograd's algorithm.", passes::allow_winograd,
       has_any({"fused_conv", "conv_transpose"})},
      {"chains", "Fuses neighbouring elementwise ops and casts into one pass over memory.", passes::fuse_chains,
       has_elementwise_op},
  };
  return all;
}

}  // namespace lockstep

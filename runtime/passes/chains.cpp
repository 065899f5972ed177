#include <algorithm>
#include <unordered_map>

#include "core/graph/rewriter.h"
#include "ops/fused/ops.h"
#include "ops/fused/program.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/registration.h"

namespace lockstep::passes {
namespace {

/// Nodes whose results nothing outside needs, but for the last one's.
struct Chain {
  /// From the last backward.
  std::vector<const Node*> nodes;
  /// What they read from outside.
  Values operands;

  /// Puts `node` in front, unless the chain would grow too large.
  bool take(const Node& node) {
    Values needed = operands;
    std::erase(needed, node.output());
    for (const Value input : node.inputs()) {
      if (std::ranges::find(needed, input) == needed.end()) needed.push_back(input);
    }
    if (nodes.size() == ops::kMaxChainSteps || needed.size() > ops::kMaxChainOperands) return false;
    nodes.push_back(&node);
    operands = needed;
    return true;
  }
};

/// The operands with those that `broadcast` makes replaced by what it repeats, as far as `result` keeps its sizes.
Values without_broadcasts(Values operands, Value result) {
  const auto spans_result = [&] {
    for (int64_t axis = -result.rank(); axis < 0; ++axis) {
      const auto has_axis = [&](Value operand) {
        return operand.rank() >= -axis && identical(operand.size(axis), result.size(axis));
      };
      if (std::ranges::none_of(operands, has_axis)) return false;
    }
    return true;
  };
  for (Value& operand : operands) {
    const Node* broadcast = made_by(operand, "broadcast");
    if (broadcast == nullptr) continue;
    operand = broadcast->input();
    if (!spans_result()) operand = broadcast->output();
  }
  return operands;
}

class ChainRewriter final : public Rewriter {
 public:
  ChainRewriter(const Graph& source, Graph& target, const Device& device)
      : Rewriter(source, target), uses_(source), device_(device) {
    const std::vector<const Node*>& nodes = source.main().nodes;
    for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
      if (can_chain(**next)) place(**next);
    }
  }

 private:
  bool can_chain(const Node& node) const {
    if (!(node.op().elementwise || node.is("cast")) || !node.op().plugin.empty() || has_empty_tensor(node))
      return false;
    const auto fits = [&](Value value) { return value.dtype() == DType::Bool || has_chain(value.dtype()); };
    return std::ranges::all_of(node.inputs(), fits) && fits(node.output());
  }

  bool has_chain(DType dtype) const { return device_.dtypes(ops::chain_op()).contains(dtype); }

  /// The chain that all readers of `value` are in; else null.
  Chain* chain_of_readers(Value value) {
    const Node* last = nullptr;
    for (const Node* reader : uses_.readers(value)) {
      const auto found = last_of_.find(reader);
      if (found == last_of_.end() || (last != nullptr && last != found->second)) return nullptr;
      last = found->second;
    }
    return last != nullptr && !uses_.is_result(value) ? &chains_.at(last) : nullptr;
  }

  void place(const Node& node) {
    Chain* chain = chain_of_readers(node.output());
    // A smaller result would be computed again for each place that it is broadcast to.
    if (chain != nullptr && count_of(node.output()) == count_of(chain->nodes[0]->output()) && chain->take(node)) {
      last_of_[&node] = chain->nodes[0];
    } else if (has_chain(node.output().dtype())) {
      chains_[&node].take(node);
      last_of_[&node] = &node;
    }
  }

  void rewrite(const Node& node) override {
    if (!last_of_.contains(&node)) return Rewriter::rewrite(node);
    if (last_of_.at(&node) != &node) return;
    const Chain& chain = chains_.at(&node);
    const Values operands = without_broadcasts(chain.operands, node.output());
    if (chain.nodes.size() == 1 && operands == chain.operands) return Rewriter::rewrite(node);

    Values slots = chain.operands;
    ops::Program program;
    for (auto step = chain.nodes.rbegin(); step != chain.nodes.rend(); ++step) {
      program.push_back({.op = &(*step)->op(), .dtype = (*step)->output().dtype()});
      for (const Value input : (*step)->inputs())
        program.back().operands.push_back(static_cast<int>(std::ranges::find(slots, input) - slots.begin()));
      slots.push_back((*step)->output());
    }
    map(node.output(), ops::chain(mapped(operands), {.program = ops::program_text(program)}));
  }

  Uses uses_;
  const Device& device_;
  /// The last node of the chain that a node is in, and the chains by their last nodes.
  std::unordered_map<const Node*, const Node*> last_of_;
  std::unordered_map<const Node*, Chain> chains_;
};

void fuse_chains(const Graph& source, Graph& target, const Device& device) {
  ChainRewriter(source, target, device).run();
}

bool has_elementwise_op(const Graph& graph, const Device& /*device*/) {
  return std::ranges::any_of(graph.main().nodes,
                             [](const Node* node) { return node->op().elementwise || node->is("cast"); });
}

const Registration kChains({"chains", "Fuses neighbouring elementwise ops and casts into one pass over memory.",
                            fuse_chains, has_elementwise_op});

}  // namespace
}  // namespace lockstep::passes

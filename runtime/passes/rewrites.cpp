#include "runtime/passes/rewrites.h"

#include <algorithm>

#include "core/graph/rewriter.h"
#include "runtime/passes/matching.h"

namespace lockstep::passes {
namespace {

/// How often each computed value of a growing graph is needed, by nodes that are needed themselves or still to come.
class UseCounts {
 public:
  int of(Value value) const { return value.id() < std::ssize(counts_) ? counts_[value.id()] : 0; }

  void add(Value value, int change) {
    if (!value || value.producer() == nullptr || change == 0) return;
    const int before = of(value);
    counts_.resize(value.graph().value_count());
    counts_[value.id()] += change;
    if (before != 0 && before + change != 0) return;
    for (const Value input : value.producer()->inputs()) add(input, before == 0 ? 1 : -1);
  }

 private:
  std::vector<int> counts_;
};

class PatternRewriter final : public Rewriter {
 public:
  PatternRewriter(const Graph& source, Graph& target, const Device& device, Rewrites rewrites)
      : Rewriter(source, target), source_uses_(source), device_(device), rewrites_(std::move(rewrites)) {}

 private:
  void rewrite(const Node& node) override {
    Rewriter::rewrite(node);
    for (const Value output : node.outputs()) uses_.add(mapped(output), uses_in_source(output));
    for (const Value input : node.inputs()) uses_.add(mapped(input), -1);
    if (node.op().control || has_empty_tensor(node)) return;
    for (const Value output : node.outputs()) {
      const Value better = replacement_for(mapped(output));
      if (!better) continue;
      uses_.add(better, uses_in_source(output));
      uses_.add(mapped(output), -uses_in_source(output));
      map(output, better);
    }
  }

  int uses_in_source(Value value) const {
    return static_cast<int>(source_uses_.readers(value).size()) + (source_uses_.is_result(value) ? 1 : 0);
  }

  Value replacement_for(Value value) {
    const std::vector<const Node*>& nodes = target().main().nodes;
    for (const Rewrite& rewrite : rewrites_) {
      if (!rewrite.pattern.could_end_in(value.producer()->op())) continue;
      Value better;
      const auto accept = [&](const Match& match) {
        const auto old_count = std::ssize(nodes);
        better = rewrite.replace(match);
        return better && better.dtype() == value.dtype() && identical(better.shape(), value.shape()) &&
               std::all_of(nodes.begin() + old_count, nodes.end(), [&](const Node* added) { return runs(*added); });
      };
      if (rewrite.pattern.match(value, [&](Value used) { return uses_.of(used); }, accept)) return better;
    }
    return {};
  }

  /// Views and nodes without operands need no kernel.
  bool runs(const Node& node) const {
    if (node.op().view || node.inputs().empty()) return true;
    const Value typed = node.op().typed_by < 0 ? node.output() : node.input(node.op().typed_by);
    return device_.dtypes(node.op()).contains(typed.dtype());
  }

  Uses source_uses_;
  UseCounts uses_;
  const Device& device_;
  Rewrites rewrites_;
};

}  // namespace

Pass rewriting_pass(std::string name, std::string doc, Rewrites (*rewrites_for)(const Device&)) {
  const auto run = [rewrites_for](const Graph& source, Graph& target, const Device& device) {
    PatternRewriter(source, target, device, rewrites_for(device)).run();
  };
  const auto may_apply = [rewrites_for](const Graph& graph, const Device& device) {
    std::set<const OpDef*> ops;
    for (const Node* node : graph.main().nodes) ops.insert(&node->op());
    return std::ranges::any_of(rewrites_for(device),
                               [&](const Rewrite& rewrite) { return rewrite.pattern.could_match(ops); });
  };
  return {std::move(name), std::move(doc), run, may_apply};
}

}  // namespace lockstep::passes

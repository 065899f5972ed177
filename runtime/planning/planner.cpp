#include "runtime/planning/planner.h"

#include <algorithm>

#include "core/graph/rewriter.h"
#include "runtime/execution/run_checks.h"
#include "runtime/planning/liveness.h"
#include "runtime/planning/simplify.h"

namespace lockstep {
namespace {

/// Builds a piece again on concrete sizes, so that every shape rule sees the sizes that its kernel will.
class Specializer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

  void build(const Piece& piece, const TensorTypes& inputs, const Bindings& values) {
    for (const Expr& symbol : piece.symbols) bindings().set(*symbol.symbol_name(), values.substitute(symbol));
    for (size_t i = 0; i < inputs.size(); ++i) map(piece.inputs[i], target().parameter(inputs[i]));
    for (const Node* node : piece.nodes) visit(*node);
    target().main().results = mapped(piece.outputs);
  }

 private:
  void rewrite(const Node& node) override {
    if (node.is("check")) {
      check_condition(node, bindings());
    } else {
      Rewriter::rewrite(node);
    }
  }
};

std::vector<uint64_t> key_of(const Piece& piece, const TensorTypes& inputs, const Bindings& bindings) {
  std::vector<uint64_t> key;
  for (const TensorType& input : inputs) {
    for (const Expr& size : input.shape) key.push_back(size.hash());
  }
  for (const Expr& symbol : piece.symbols) {
    const Expr value = bindings.substitute(symbol);
    if (!value.is_constant())
      throw Error::bad_input("the model uses the size {}, which nothing defines", printable(to_string(symbol)));
    key.push_back(value.hash());
  }
  return key;
}

}  // namespace

Planner::Planner(int piece_count, const PlanContext& context, const SessionOptions& options)
    : context_(context), capacity_(std::max(options.plan_cache_size, 1)), plans_(piece_count) {
  const std::set<std::string> disabled(options.disabled_passes.begin(), options.disabled_passes.end());
  std::vector<std::string> known = {"all"};
  simplify_ = !disabled.contains("all");
  for (const Pass& pass : optimization_passes()) {
    known.push_back(pass.name);
    if (simplify_ && !pass.whole_graph && !disabled.contains(pass.name)) passes_.push_back(&pass);
  }
  for (const std::string& name : disabled) {
    if (std::count(known.begin(), known.end(), name) == 0) {
      throw Error::bad_input("there is no pass named '{}'; the names are {}", printable(name), join(known, ", "));
    }
  }
}

std::unique_ptr<Graph> Planner::optimized(std::unique_ptr<Graph> graph) const {
  if (!simplify_) {
    drop_dead_nodes(*graph);
    return graph;
  }
  for (const Pass* pass : passes_) {
    if (!pass->may_apply(*graph, context_.device)) continue;
    const std::unique_ptr<Graph> source = simplified(*graph, Folding::Small, context_.host, context_.weights);
    graph = std::make_unique<Graph>();
    pass->run(*source, *graph, context_.device);
  }
  return simplified(*graph, Folding::All, context_.host, context_.weights);
}

std::shared_ptr<const Plan> Planner::plan_for(const Piece& piece, const TensorTypes& inputs, const Bindings& bindings) {
  std::vector<uint64_t> key = key_of(piece, inputs, bindings);
  const std::lock_guard lock(mutex_);
  std::list<Entry>& entries = plans_[piece.number];
  const auto found = std::find_if(entries.begin(), entries.end(), [&](const Entry& entry) { return entry.key == key; });
  if (found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
    return found->plan;
  }

  auto graph = std::make_unique<Graph>();
  Specializer(piece.nodes.front()->graph(), *graph).build(piece, inputs, bindings);
  auto plan = std::make_shared<const Plan>(schedule(optimized(std::move(graph)), context_));
  for (const Plan::Step& step : plan->steps) {
    const Node& node = *step.node;
    if (step.on_host && !node.op().control && !node.inputs().empty()) host_ops_.insert(node.op().name);
  }
  largest_arena_ = std::max(largest_arena_, plan->arena_bytes);
  entries.push_front({std::move(key), plan});
  if (entries.size() > capacity_) entries.pop_back();
  return plan;
}

std::vector<std::string> Planner::host_ops() const {
  const std::lock_guard lock(mutex_);
  return {host_ops_.begin(), host_ops_.end()};
}

int64_t Planner::largest_arena() const {
  const std::lock_guard lock(mutex_);
  return largest_arena_;
}

}  // namespace lockstep

#include "runtime/planning/planner.h"

#include <algorithm>

#include "ops/decoding/ops.h"
#include "runtime/planning/liveness.h"
#include "runtime/planning/simplify.h"

namespace lockstep {
namespace {

bool all_hold(const std::vector<Expr>& conditions, const Bindings& bindings) {
  try {
    return std::ranges::all_of(conditions,
                               [&](const Expr& condition) { return provably(bindings.substitute(condition)); });
  } catch (const Error&) {
    // A size that divides by zero, which planning will report at its place in the model.
    return false;
  }
}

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

Planner::Planner(const Graph& graph, int piece_count, const PlanContext& context, const SessionOptions& options)
    : context_(context), variation_(graph), capacity_(std::max(options.plan_cache_size, 1)), plans_(piece_count) {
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

PiecePlan Planner::make_plan(const Piece& piece, const TensorTypes& inputs, const Bindings& bindings) const {
  const bool can_append = context_.device.dtypes(ops::overwrite_op()).contains(DType::F32);
  const SymbolNames varying = simplify_ && can_append ? variation_.symbols_for(piece, bindings) : SymbolNames();
  std::optional<SpecializedPiece> range =
      varying.empty() ? std::nullopt : specialize_for_range(piece, bindings, varying);
  auto [graph, specialization] = range ? std::move(*range) : specialize_exactly(piece, inputs, bindings);
  std::vector<bool> lasting;
  for (const auto& [source, extent] : specialization.parameters)
    lasting.push_back(std::ranges::count(piece.invariants, source) > 0 || (extent.axis && piece.in_loop));
  return {schedule(optimized(std::move(graph)), lasting, context_), std::move(specialization), range.has_value()};
}

std::shared_ptr<const PiecePlan> Planner::plan_for(const Piece& piece, const TensorTypes& inputs,
                                                   const Bindings& bindings) {
  std::vector<uint64_t> key = key_of(piece, inputs, bindings);
  const std::lock_guard lock(mutex_);
  std::list<Entry>& entries = plans_[piece.number];
  auto found = std::ranges::find_if(entries, [&](const Entry& entry) { return entry.key == key; });
  if (found == entries.end()) {
    found = std::ranges::find_if(entries, [&](const Entry& entry) {
      return entry.plan->serves_range && all_hold(entry.plan->specialization.conditions, bindings);
    });
  }
  if (found != entries.end()) {
    entries.splice(entries.begin(), entries, found);
    return found->plan;
  }

  auto plan = std::make_shared<const PiecePlan>(make_plan(piece, inputs, bindings));
  for (const Plan::Step& step : plan->plan.steps) {
    const Node& node = *step.node;
    if (step.on_host && !node.op().control && !node.inputs().empty()) host_ops_.insert(node.op().name);
  }
  largest_arena_ = std::max(largest_arena_, plan->plan.arena_bytes);
  ++plan_count_;
  entries.push_front({std::move(key), plan});
  if (entries.size() > capacity_) entries.pop_back();
  return plan;
}

std::vector<std::string> Planner::host_ops() const {
  const std::lock_guard lock(mutex_);
  return {host_ops_.begin(), host_ops_.end()};
}

int64_t Planner::plan_count() const {
  const std::lock_guard lock(mutex_);
  return plan_count_;
}

int64_t Planner::largest_arena() const {
  const std::lock_guard lock(mutex_);
  return largest_arena_;
}

}  // namespace lockstep

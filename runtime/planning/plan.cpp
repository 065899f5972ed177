#include "runtime/planning/plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/graph/at_origin.h"
#include "core/graph/rewriter.h"
#include "ops/decoding/ops.h"
#include "ops/indexing/ops.h"
#include "runtime/execution/run_node.h"
#include "runtime/planning/aliases.h"
#include "runtime/planning/arena.h"

namespace lockstep {
namespace {

using Kind = Plan::Place::Kind;

/// A device copies a smaller input into its arena, which keeps its recordings valid.
constexpr int64_t kLeastExternalBytes = 64 << 10;

class Scheduler {
 public:
  Scheduler(Plan& plan, const PlanContext& context)
      : plan_(plan), context_(context), block_(plan.graph->main()), aliases_(find_aliases(*plan.graph)) {}

  void run(const std::vector<bool>& lasting) {
    choose_kinds(lasting);
    save_replaced_elements();
    choose_kernels();
    upload_constants();
    lay_out_arena();
  }

 private:
  Plan::Place& place(Value value) { return plan_.places[value.id()]; }
  Value root(Value value) const { return aliases_[value.id()].root; }
  bool is_in_place(const Node& node) const { return node.is("overwrite") && root(node.output()) != node.output(); }

  void choose_kinds(const std::vector<bool>& lasting) {
    for (const Alias& alias : aliases_)
      plan_.places.push_back({alias.root && alias.root.constant() ? Kind::Constant : Kind::Arena, alias.root});
    std::vector<bool> is_overwritten(aliases_.size());
    for (const Node* node : block_.nodes) {
      if (is_in_place(*node)) is_overwritten[root(node->output()).id()] = true;
    }
    const bool is_host = context_.device.is_host();
    for (size_t i = 0; i < block_.parameters.size(); ++i) {
      const Value parameter = block_.parameters[i];
      const bool stays =
          is_host || ((lasting[i] || is_overwritten[parameter.id()]) && parameter.byte_size() >= kLeastExternalBytes);
      if (stays) place(parameter).kind = Kind::External;
      plan_.overwrites.push_back(stays && is_overwritten[parameter.id()]);
    }
    for (const Value result : block_.results) {
      if (is_host && !root(result).constant()) place(root(result)).kind = Kind::External;
    }
  }

  /// Puts a read of the old elements in front of each write to a tensor from outside. Spare room needs none.
  void save_replaced_elements() {
    for (const Node* node : std::exchange(block_.nodes, {})) {
      const Value target = is_in_place(*node) ? root(node->output()) : Value();
      const auto attributes = target ? ops::OverwriteAttributes::of(*node) : ops::OverwriteAttributes();
      if (target && target.producer() == nullptr && place(target).kind == Kind::External && !attributes.spare) {
        const Graph::OriginScope origin(*plan_.graph, node->origin());
        const Value old = attributes.elements ? ops::gather(node->input(), node->input(1), {.axis = attributes.axis})
                                              : ops::take(node->input(), node->input(1), {.axis = attributes.axis});
        aliases_.push_back({old});
        plan_.places.push_back({Kind::Arena, old});
        replaced_[node] = old;
      }
      block_.nodes.push_back(node);
    }
  }

  void choose_kernels() {
    const Uses uses(*plan_.graph);
    for (const Node* node : block_.nodes) {
      const bool is_view = node->op().view || (node->is("slice") && root(node->output()) != node->output());
      if (is_view || !has_work(*node)) continue;
      Plan::Step& step = plan_.steps.emplace_back(Plan::Step{.node = node, .on_host = node->op().control});
      if (node->op().control) continue;
      if (replaced_.contains(node)) step.replaced = replaced_.at(node);
      KernelSetup setup{*node, context_.weights, {}};
      for (const Value output : node->outputs())
        setup.used_outputs.push_back(uses.is_used(output) || node->outputs().size() == 1);
      at_origin_of(*node, [&] {
        step.kernel = context_.device.prepare(setup);
        step.on_host = !step.kernel;
        if (step.on_host) context_.host.enter([&] { step.kernel = context_.host.prepare(setup); });
        if (!step.kernel) step.kernel = {.run = node->op().plain_kernel, .name = "plain"};
      });
    }
  }

  void upload_constants() {
    for (const Plan::Step& step : plan_.steps) {
      const std::vector<int>& packed = step.kernel.packed_inputs;
      for (int i = 0; i < std::ssize(step.node->inputs()); ++i) {
        if (!step.on_host && std::count(packed.begin(), packed.end(), i) == 0) upload(step.node->input(i));
      }
    }
  }

  void upload(Value value) {
    if (!value || !root(value).constant() || place(root(value)).on_device != nullptr) return;
    const Tensor& constant = root(value).constant();
    place(root(value)).on_device =
        context_.device.is_host()
            ? std::make_shared<const Tensor>(constant)
            : context_.weights.get<Tensor>({constant}, "upload", [&] { return context_.device.to_device(constant); });
  }

  /// By root: the last step that touches it, or past the end for a result.
  std::vector<size_t> last_steps() {
    std::vector<size_t> last(plan_.places.size());
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      for (const Value value : operands_of(plan_.steps[i])) last[value.id()] = i;
    }
    Values kept = block_.results;
    for (const auto& [node, old] : replaced_) kept.insert(kept.end(), {old, node->input(1)});
    for (const Value value : kept) last[root(value).id()] = plan_.steps.size();
    return last;
  }

  /// The roots in the arena that a step reads or writes, each once.
  Values operands_of(const Plan::Step& step) {
    Values roots;
    for (const Values* values : {&step.node->inputs(), &step.node->outputs()}) {
      for (const Value value : *values) {
        if (value && place(root(value)).kind == Kind::Arena) roots.push_back(root(value));
      }
    }
    std::sort(roots.begin(), roots.end(), [](Value a, Value b) { return a.id() < b.id(); });
    roots.erase(std::unique(roots.begin(), roots.end()), roots.end());
    return roots;
  }

  void lay_out_arena() {
    ArenaLayout arena;
    const auto reserve = [&](const Values& values) {
      for (const Value value : values) {
        if (root(value) == value && place(value).kind == Kind::Arena)
          place(value).offset = arena.reserve(value.byte_size());
      }
    };
    const std::vector<size_t> last = last_steps();
    reserve(block_.parameters);
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      Plan::Step& step = plan_.steps[i];
      reserve(step.node->outputs());
      const int64_t scratch_bytes = step.on_host ? 0 : step.kernel.scratch_bytes;
      step.scratch_offset = arena.reserve(scratch_bytes);
      arena.release(step.scratch_offset, scratch_bytes);
      for (const Value value : operands_of(step)) {
        if (last[value.id()] == i) arena.release(place(value).offset, value.byte_size());
      }
    }
    plan_.arena_bytes = arena.size();
    for (size_t id = 0; id < aliases_.size(); ++id) {
      if (!aliases_[id].root) continue;
      plan_.places[id] = place(aliases_[id].root);
      plan_.places[id].offset += aliases_[id].offset;
    }
  }

  Plan& plan_;
  const PlanContext& context_;
  Block& block_;
  /// By value.
  std::vector<Alias> aliases_;
  std::map<const Node*, Value> replaced_;
};

}  // namespace

Plan schedule(std::unique_ptr<Graph> graph, const std::vector<bool>& lasting, const PlanContext& context) {
  Plan plan{.graph = std::move(graph)};
  Scheduler(plan, context).run(lasting);
  return plan;
}

}  // namespace lockstep

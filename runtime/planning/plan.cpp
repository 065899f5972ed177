#include "runtime/planning/plan.h"

#include <algorithm>

#include "core/graph/at_origin.h"
#include "core/graph/rewriter.h"
#include "runtime/execution/run_node.h"
#include "runtime/planning/arena.h"

namespace lockstep {
namespace {

using Kind = Plan::Place::Kind;

class Scheduler {
 public:
  Scheduler(Plan& plan, const PlanContext& context) : plan_(plan), context_(context), block_(plan.graph->main()) {
    plan_.places.resize(plan.graph->value_count());
  }

  void run() {
    find_roots();
    choose_kernels();
    upload_constants();
    lay_out_arena();
  }

 private:
  Plan::Place& place(Value value) { return plan_.places[value.id()]; }
  Value root(Value value) { return place(value).root ? place(value).root : value; }

  void find_roots() {
    const auto note_constants = [&](const Values& values) {
      for (const Value value : values) {
        if (value && value.constant()) place(value) = {Kind::Constant, value};
      }
    };
    for (const Value parameter : block_.parameters) place(parameter).root = parameter;
    for (const Node* node : block_.nodes) {
      note_constants(node->inputs());
      for (const Value output : node->outputs()) place(output).root = node->op().view ? root(node->input()) : output;
    }
    note_constants(block_.results);
    if (!context_.device.is_host()) return;
    for (const Values* values : {&block_.parameters, &block_.results}) {
      for (const Value value : *values) {
        if (!root(value).constant()) place(root(value)).kind = Kind::External;
      }
    }
  }

  void choose_kernels() {
    const Uses uses(*plan_.graph);
    for (const Node* node : block_.nodes) {
      if (node->op().view || !has_work(*node)) continue;
      Plan::Step& step = plan_.steps.emplace_back(Plan::Step{.node = node, .on_host = node->op().control});
      if (node->op().control) continue;
      KernelSetup setup{*node, context_.weights, {}};
      for (const Value output : node->outputs()) setup.used_outputs.push_back(uses.is_used(output));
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
    for (const Value result : block_.results) last[root(result).id()] = plan_.steps.size();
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
        if (place(value).kind == Kind::Arena) place(value).offset = arena.reserve(value.byte_size());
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
    for (Plan::Place& each : plan_.places) {
      if (each.root) each = place(each.root);
    }
  }

  Plan& plan_;
  const PlanContext& context_;
  const Block& block_;
};

}  // namespace

Plan schedule(std::unique_ptr<Graph> graph, const PlanContext& context) {
  Plan plan{.graph = std::move(graph)};
  Scheduler(plan, context).run();
  return plan;
}

}  // namespace lockstep

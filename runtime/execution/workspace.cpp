#include "runtime/execution/workspace.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>

#include "core/graph/at_origin.h"
#include "runtime/execution/run_node.h"

namespace lockstep {

using Kind = Plan::Place::Kind;

/// A plan with the addresses of one arena.
class Workspace::BoundPlan {
 public:
  BoundPlan(const Plan& plan, const PlanContext& context, std::byte* arena)
      : plan_(plan), context_(context), arena_(arena), operands_(plan.steps.size()) {
    for (size_t i = 0; i < operands_.size(); ++i) {
      bind(plan.steps[i].node->inputs(), operands_[i].inputs);
      bind(plan.steps[i].node->outputs(), operands_[i].outputs);
    }
  }

  std::vector<Resident> run(const std::vector<Resident>& inputs, const std::vector<bool>& wanted_on_host,
                            const RunOptions& options) {
    const Block& block = plan_.graph->main();
    Externals externals;
    for (size_t i = 0; i < inputs.size(); ++i) bring_in(block.parameters[i], inputs[i], externals);
    for (const Value result : block.results) {
      const Plan::Place& place = plan_.places[result.id()];
      if (place.kind == Kind::External) externals.try_emplace(place.root.id(), place.root.dtype(), place.root.dims());
    }
    for (const auto& [value, operand] : external_operands_) *operand = viewed_as(externals.at(root_id(value)), value);

    run_steps(options);

    for (const auto& [value, operand] : external_operands_) *operand = {};
    std::vector<Resident> results;
    for (size_t i = 0; i < block.results.size(); ++i)
      results.push_back(take_out(block.results[i], wanted_on_host[i], externals));
    return results;
  }

 private:
  /// By root.
  using Externals = std::unordered_map<int, Tensor>;

  struct Operands {
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
  };

  int root_id(Value value) const { return plan_.places[value.id()].root.id(); }

  Tensor tensor_of(Value value) const {
    const Plan::Place& place = plan_.places[value.id()];
    const void* data = place.kind == Kind::Arena ? arena_ + place.offset
                       : place.on_device         ? place.on_device->data()
                                                 : nullptr;
    return {value.dtype(), value.dims(), data};
  }

  void bind(const Values& values, std::vector<Tensor>& tensors) {
    tensors.resize(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) continue;
      tensors[i] = tensor_of(values[i]);
      if (plan_.places[values[i].id()].kind == Kind::External) external_operands_.emplace_back(values[i], &tensors[i]);
    }
  }

  void bring_in(Value parameter, const Resident& input, Externals& externals) const {
    const Tensor& tensor = input.tensor;
    if (plan_.places[parameter.id()].kind == Kind::External) {
      externals.emplace(parameter.id(), tensor);
    } else if (tensor.count() > 0 && input.on_host) {
      context_.device.upload(tensor.data(), tensor_of(parameter).data(), tensor.byte_size());
    } else if (tensor.count() > 0) {
      context_.device.copy(tensor.data(), tensor_of(parameter).data(), tensor.byte_size());
    }
  }

  Resident take_out(Value result, bool wanted_on_host, const Externals& externals) const {
    const Plan::Place& place = plan_.places[result.id()];
    if (place.kind == Kind::External) return {viewed_as(externals.at(place.root.id()), result)};
    const Tensor in_arena = tensor_of(result);
    if (place.kind == Kind::Constant || wanted_on_host || in_arena.count() == 0) return {on_host(result, in_arena)};
    Tensor copy = context_.device.make_tensor(in_arena.dtype(), in_arena.dims());
    context_.device.copy(in_arena.data(), copy.data(), copy.byte_size());
    return {std::move(copy), false};
  }

  Tensor on_host(Value value, const Tensor& operand) const {
    if (!value) return {};
    const Tensor& constant = plan_.places[value.id()].root.constant();
    return constant ? viewed_as(constant, value) : context_.device.to_host(operand);
  }

  void run_steps(const RunOptions& options) {
    // Recording costs more than a run, so it waits until the plan has shown that it repeats.
    const bool replay = !context_.device.is_host() && !options.on_step && run_count_++ > 0;
    for (size_t i = 0; i < operands_.size();) {
      if (replay && !plan_.steps[i].on_host) {
        i = replay_from(i);
      } else if (options.on_step) {
        run_timed(i++, options);
      } else {
        run_step(i++, options.draws);
      }
    }
  }

  /// Runs the device's steps from `first` up to the host's next one, and gives that one's position.
  size_t replay_from(size_t first) {
    size_t end = first;
    while (end < operands_.size() && !plan_.steps[end].on_host) ++end;
    std::function<void()>& recording = recordings_[first];
    if (!recording) {
      recording = context_.device.record([this, first, end] {
        for (size_t i = first; i < end; ++i) run_step(i, nullptr);
      });
    }
    recording();
    return end;
  }

  void run_timed(size_t index, const RunOptions& options) {
    const Plan::Step& step = plan_.steps[index];
    // Launching a device's kernel and waiting for it can take longer than the kernel does, and most of all the first
    // time. No kernel writes to its inputs, so it can be repeated until that cost is small.
    const int repeats = step.on_host || context_.device.is_host() ? 1 : 8;
    if (repeats > 1) run_step(index, options.draws);
    context_.device.synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < repeats; ++i) run_step(index, options.draws);
    context_.device.synchronize();
    const auto elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start) / repeats;
    options.on_step(
        {*step.node, (step.on_host ? context_.host : context_.device).name(), step.kernel.name, elapsed.count()});
  }

  void run_step(size_t index, Draws* draws) const {
    const Plan::Step& step = plan_.steps[index];
    const Operands& operands = operands_[index];
    at_origin_of(*step.node, [&] {
      if (step.on_host) {
        run_on_host(step, operands, *draws);
      } else {
        step.kernel.run(KernelCall(*step.node, operands.inputs, operands.outputs, arena_ + step.scratch_offset));
      }
    });
  }

  void run_on_host(const Plan::Step& step, const Operands& operands, Draws& draws) const {
    const Node& node = *step.node;
    const bool copies = !context_.device.is_host();
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < operands.inputs.size(); ++i) inputs.push_back(on_host(node.input(i), operands.inputs[i]));
    const std::vector<Tensor> outputs = copies ? make_outputs(node) : operands.outputs;
    if (node.op().control) {
      run_effect(node, inputs, outputs, draws);
    } else {
      const std::shared_ptr<void> scratch = allocate_host(step.kernel.scratch_bytes);
      context_.host.enter([&] { step.kernel.run(KernelCall(node, inputs, outputs, scratch.get())); });
    }
    for (size_t i = 0; copies && i < outputs.size(); ++i) {
      if (outputs[i].count() > 0)
        context_.device.upload(outputs[i].data(), operands.outputs[i].data(), outputs[i].byte_size());
    }
  }

  const Plan& plan_;
  const PlanContext& context_;
  std::byte* arena_;
  /// By step.
  std::vector<Operands> operands_;
  std::vector<std::pair<Value, Tensor*>> external_operands_;
  /// By their first step.
  std::map<size_t, std::function<void()>> recordings_;
  int64_t run_count_ = 0;
};

Workspace::Workspace(const PlanContext& context) : context_(context) {}
Workspace::~Workspace() = default;

Workspace::BoundPlan& Workspace::bound(const std::shared_ptr<const Plan>& plan) {
  if (const auto found = bound_.find(plan); found != bound_.end()) return *found->second;
  std::erase_if(bound_, [](const auto& entry) { return entry.first.expired(); });
  if (arena_ == nullptr || plan->arena_bytes > arena_bytes_) {
    context_.device.synchronize();
    bound_.clear();
    arena_ = nullptr;  // First, so that the old and the new are never held together.
    arena_ = context_.device.allocate(std::max<int64_t>(plan->arena_bytes, 1));
    arena_bytes_ = plan->arena_bytes;
  }
  return *bound_.emplace(plan, std::make_unique<BoundPlan>(*plan, context_, static_cast<std::byte*>(arena_.get())))
              .first->second;
}

std::vector<Resident> Workspace::run(const std::shared_ptr<const Plan>& plan, const std::vector<Resident>& inputs,
                                     const std::vector<bool>& wanted_on_host, const RunOptions& options) {
  return bound(plan).run(inputs, wanted_on_host, options);
}

}  // namespace lockstep

#include "runtime/execution/workspace.h"

#include <algorithm>
#include <chrono>
#include <unordered_map>

#include "core/graph/at_origin.h"
#include "runtime/execution/run_node.h"
#include "runtime/planning/arena.h"

namespace lockstep {

namespace {

using Kind = Plan::Place::Kind;

/// Sends small tensors that are neighbours in an arena as one. Each upload costs a device microseconds, and a decoder
/// has many lengths and positions.
class Uploads {
 public:
  explicit Uploads(Device& device) : device_(device) {}

  void add(const Tensor& tensor, std::byte* target) {
    constexpr int64_t kMostBytes = 16 << 10;
    if (tensor.byte_size() > kMostBytes) return device_.upload(tensor.data(), target, tensor.byte_size());
    // What lies between two neighbours is the first one's padding.
    const int64_t padding = -std::ssize(bytes_) & (ArenaLayout::kAlignment - 1);
    if (!bytes_.empty() && target == first_ + bytes_.size() + padding) {
      bytes_.resize(bytes_.size() + padding);
    } else {
      flush();
      first_ = target;
    }
    bytes_.insert(bytes_.end(), tensor.data(), tensor.data() + tensor.byte_size());
  }

  void flush() {
    if (!bytes_.empty()) device_.upload(bytes_.data(), first_, std::ssize(bytes_));
    bytes_.clear();
  }

 private:
  Device& device_;
  std::byte* first_ = nullptr;
  std::vector<std::byte> bytes_;
};

}  // namespace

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

  /// `plan` is this one's.
  Residents run(const std::shared_ptr<const Plan>& plan, Residents inputs, const std::vector<bool>& wanted_on_host,
                UndoLog& log, const RunOptions& options) {
    const Block& block = plan_.graph->main();
    Externals externals;
    Uploads uploads(context_.device);
    for (size_t i = 0; i < inputs.size(); ++i) bring_in(block.parameters[i], inputs[i], externals, uploads);
    uploads.flush();
    for (const Value result : block.results) {
      const Plan::Place& place = plan_.places[result.id()];
      if (place.kind == Kind::External && !externals.contains(place.root.id()))
        externals[place.root.id()] = {Tensor(place.root.dtype(), place.root.dims()), true, Resident::Access::Own};
    }
    bind_externals(externals);

    try {
      run_steps(options);
    } catch (...) {
      note_overwrites(plan, externals, log);
      throw;
    }
    note_overwrites(plan, externals, log);

    // Those for the host come last, since they wait for the device.
    Residents results(block.results.size());
    for (const bool to_host : {false, true}) {
      for (size_t i = 0; i < results.size(); ++i) {
        if (wanted_on_host[i] == to_host) results[i] = take_out(block.results[i], to_host, externals);
      }
    }
    return results;
  }

 private:
  /// By root.
  using Externals = std::unordered_map<int, Resident>;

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

  void bind_externals(const Externals& externals) {
    for (const auto& [value, operand] : external_operands_) {
      std::byte* const data = externals.at(root_id(value)).tensor.data() + plan_.places[value.id()].offset;
      if (data == operand->data()) continue;
      *operand = Tensor(operand->dtype(), operand->dims(), data);
      // A recording holds addresses.
      recordings_.clear();
      run_count_ = 0;
    }
  }

  /// Logs the writes to lent memory among the steps that have been started.
  void note_overwrites(const std::shared_ptr<const Plan>& plan, const Externals& externals, UndoLog& log) const {
    for (size_t i = 0; i < started_; ++i) {
      const Plan::Step& step = plan_.steps[i];
      if (!step.replaced || !externals.at(root_id(step.node->input())).is_lent()) continue;
      Tensor index = operands_[i].inputs[1];
      if (const auto outside = externals.find(root_id(step.node->input(1))); outside != externals.end())
        index = Tensor(index.dtype(), index.dims(), index.data(), outside->second.tensor.owner());
      log.add({plan, step.node, operands_[i].inputs[0], index, tensor_of(step.replaced)});
    }
  }

  void bring_in(Value parameter, Resident& input, Externals& externals, Uploads& uploads) const {
    const Tensor& tensor = input.tensor;
    if (plan_.places[parameter.id()].kind == Kind::External) {
      externals.emplace(parameter.id(), std::move(input));
    } else if (tensor.count() > 0 && input.on_host) {
      uploads.add(tensor, tensor_of(parameter).data());
    } else if (tensor.count() > 0) {
      context_.device.copy(tensor.data(), tensor_of(parameter).data(), tensor.byte_size());
    }
  }

  Resident take_out(Value result, bool wanted_on_host, const Externals& externals) const {
    const Plan::Place& place = plan_.places[result.id()];
    if (place.kind == Kind::External) {
      const Resident& root = externals.at(place.root.id());
      return {viewed_as(root.tensor, result), root.on_host, root.access};
    }
    const Tensor in_arena = tensor_of(result);
    if (place.kind == Kind::Constant) return {on_host(result, in_arena)};
    if (wanted_on_host || in_arena.count() == 0) return {on_host(result, in_arena), true, Resident::Access::Own};
    return ResidentMover(context_.device, context_.host).copy_of({in_arena, false});
  }

  Tensor on_host(Value value, const Tensor& operand) const {
    if (!value) return {};
    const Tensor& constant = plan_.places[value.id()].root.constant();
    return constant ? viewed_as(constant, value) : context_.device.to_host(operand);
  }

  void run_steps(const RunOptions& options) {
    // Recording costs more than a run, so it waits until the plan has shown that it repeats.
    const bool replay = !context_.device.is_host() && !options.on_step && run_count_++ > 0;
    started_ = 0;
    for (size_t i = 0; i < operands_.size();) {
      if (replay && !plan_.steps[i].on_host) {
        started_ = i = replay_from(i);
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
      is_recording_ = true;
      recording = context_.device.record([this, first, end] {
        for (size_t i = first; i < end; ++i) run_step(i, nullptr);
      });
      is_recording_ = false;
    }
    recording();
    return end;
  }

  void run_timed(size_t index, const RunOptions& options) {
    const Plan::Step& step = plan_.steps[index];
    // Launching a device's kernel and waiting for it can take longer than the kernel does, and most of all the first
    // time. A kernel writes the same each time, so it can be repeated until that cost is small.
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

  void run_step(size_t index, Draws* draws) {
    if (!is_recording_) started_ = index + 1;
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
  /// How many steps the present run has started.
  size_t started_ = 0;
  bool is_recording_ = false;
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

Residents Workspace::run(const std::shared_ptr<const Plan>& plan, Residents inputs,
                         const std::vector<bool>& wanted_on_host, UndoLog& log, const RunOptions& options) {
  log.secure();
  return bound(plan).run(plan, std::move(inputs), wanted_on_host, log, options);
}

}  // namespace lockstep

#include "runtime/execution/session.h"

#include <mutex>
#include <utility>

#include "runtime/execution/executor.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {

namespace {

using Access = Resident::Access;

/// Their types, without their elements.
std::vector<Tensor> described(const Residents& residents) {
  std::vector<Tensor> tensors;
  for (const Resident& resident : residents)
    tensors.push_back(resident.tensor ? Tensor(resident.tensor.dtype(), resident.dims(), nullptr) : Tensor());
  return tensors;
}

Residents read_only(const std::vector<Tensor>& tensors) {
  Residents residents;
  for (const Tensor& tensor : tensors) residents.push_back({tensor});
  return residents;
}

void set_owner(Tensor& tensor, std::shared_ptr<const void> owner) {
  tensor = Tensor(tensor.dtype(), tensor.dims(), tensor.data(), std::move(owner));
}

/// The lender holds on to what it lends. So for the run a tensor gets a new owner, which holds the true one, and whose
/// count tells when the run has the last reference.
using Lease = std::shared_ptr<const void>;

void lease(Resident& resident) { set_owner(resident.tensor, std::make_shared<const Lease>(resident.tensor.owner())); }

void end_lease(Resident& resident) {
  set_owner(resident.tensor, *std::static_pointer_cast<const Lease>(resident.tensor.owner()));
  resident.access = Access::Own;
}

}  // namespace

class Session::Impl {
 public:
  Impl(Model model, const SessionOptions& options)
      : model_(std::move(model)),
        watches_(watches_of(model_)),
        device_(options.device != nullptr ? options.device : make_cpu_device({})),
        host_(device_->is_host() ? device_ : make_cpu_device({})),
        graph_(after_whole_graph_passes(model_.graph, *device_, options.disabled_passes)),
        stages_(split_into_stages(*graph_)),
        binders_(*graph_),
        planner_(*graph_, stages_.piece_count, context(), options) {}

  const Model& model() const { return model_; }
  ResidentMover mover() const { return {*device_, *host_}; }
  Device& device() const { return *device_; }
  const Planner& planner() const { return planner_; }

  void run(const InPlaceCall& call, RunOptions options) {
    const std::unique_ptr<Draws> own_draws = options.draws == nullptr ? seeded_draws(0) : nullptr;
    if (own_draws != nullptr) options.draws = own_draws.get();
    // The log may point into the workspace's arena.
    std::unique_ptr<Workspace> workspace = take_workspace();
    UndoLog log(*device_);
    try {
      Residents results;
      FileWatch::guard(watches_, [&] { results = execute(call, *workspace, log, options); });
      call.commit(std::move(results));
    } catch (...) {
      log.undo();
      throw;
    }
    const std::lock_guard lock(mutex_);
    idle_workspaces_.push_back(std::move(workspace));
  }

 private:
  PlanContext context() { return {*device_, *host_, weights_}; }

  Residents execute(const InPlaceCall& call, Workspace& workspace, UndoLog& log, const RunOptions& options) {
    Bindings bindings;
    bind_arguments(model_, described(call.inputs), described(call.state), bindings);
    Residents arguments = call.inputs;
    for (size_t i = 0; i < model_.state.size(); ++i)
      arguments.push_back(call.state.empty() ? Resident{model_.state[i].initial} : call.state[i]);
    for (Resident& argument : arguments) {
      if (argument.is_lent()) lease(argument);
    }
    Residents results;
    device_->enter([&] {
      results = Executor(*graph_, {binders_, planner_, workspace, mover(), log, bindings, options})
                    .run(stages_.main, std::move(arguments), call.kept, call.gives_on_device);
      for (size_t i = 0; i < results.size(); ++i) settle(call, i, results[i]);
      device_->synchronize();
    });
    return results;
  }

  /// The caller may write to its results, so none may be an input, a constant or another result. Those that are kept
  /// may share memory with each other, and with what was kept before.
  void settle(const InPlaceCall& call, size_t index, Resident& result) const {
    if (call.kept[index] && result.access == Access::Kept) return end_lease(result);
    if (result.access == Access::Own && (call.kept[index] || result.is_last_reference())) return;
    if (call.kept[index] && result.on_host && !result.axis) {
      result = mover().adopt(result.tensor);
      return;
    }
    const size_t first_written = model_.outputs.size() + model_.state.size();
    const bool is_where_it_belongs =
        !call.kept[index] && index >= first_written && result.access == Access::Written &&
        result.tensor.data() == call.inputs[model_.written[index - first_written]].tensor.data();
    if (!is_where_it_belongs) result = mover().copy_of(std::move(result));
  }

  std::unique_ptr<Workspace> take_workspace() {
    const std::lock_guard lock(mutex_);
    if (idle_workspaces_.empty()) return std::make_unique<Workspace>(context());
    std::unique_ptr<Workspace> workspace = std::move(idle_workspaces_.back());
    idle_workspaces_.pop_back();
    return workspace;
  }

  Model model_;
  FileWatches watches_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<Device> host_;
  WeightCache weights_;
  std::shared_ptr<const Graph> graph_;
  StagedGraph stages_;
  SizeBinders binders_;
  Planner planner_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_workspaces_;
};

Session::Session(Model model, SessionOptions options) : impl_(std::make_unique<Impl>(std::move(model), options)) {}
Session::~Session() = default;

const Model& Session::model() const { return impl_->model(); }
Device& Session::device() const { return impl_->device(); }
std::vector<std::string> Session::host_ops() const { return impl_->planner().host_ops(); }
int64_t Session::plan_count() const { return impl_->planner().plan_count(); }
int64_t Session::arena_bytes() const { return impl_->planner().largest_arena(); }

void Session::run_in_place(const InPlaceCall& call, const RunOptions& options) const { impl_->run(call, options); }

RunResult Session::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state,
                       const RunOptions& options) const {
  std::vector<Tensor> tensors;
  const auto commit = [&](const Residents& results) {
    for (const Resident& result : results) tensors.push_back(result.tensor);
  };
  run_in_place({read_only(inputs), read_only(state), std::vector<bool>(model().graph->main().results.size()), commit},
               options);
  return split_results(model(), tensors);
}

Resident Session::adopt(const Tensor& tensor, bool on_host) const {
  Resident resident;
  device().enter([&] { resident = on_host ? impl_->mover().adopt(tensor) : impl_->mover().copy_of({tensor, false}); });
  return resident;
}

Tensor Session::copy_to_host(const Resident& resident) const {
  Resident copy;
  device().enter([&] { copy = impl_->mover().to_host(resident); });
  return copy.is_last_reference() ? copy.tensor : copy.tensor.clone();
}

void Session::copy_rows(Resident& resident, const std::vector<int64_t>& sources) const {
  device().enter([&] { impl_->mover().copy_rows(resident, sources); });
}

}  // namespace lockstep

#include "runtime/execution/session.h"

#include <mutex>
#include <utility>

#include "runtime/execution/executor.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {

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
        planner_(stages_.piece_count, context(), options) {}

  const Model& model() const { return model_; }
  const FileWatches& watches() const { return watches_; }
  Device& device() const { return *device_; }
  const Planner& planner() const { return planner_; }

  RunResult run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state, RunOptions options) {
    Bindings bindings;
    const std::vector<Tensor> arguments = bind_arguments(model_, inputs, state, bindings);
    const std::unique_ptr<Draws> own_draws = options.draws == nullptr ? seeded_draws(0) : nullptr;
    if (own_draws != nullptr) options.draws = own_draws.get();

    std::vector<Tensor> results;
    device_->enter([&] {
      std::unique_ptr<Workspace> workspace = take_workspace();
      results =
          Executor(*graph_, {binders_, planner_, *workspace, *device_, bindings, options}).run(stages_.main, arguments);
      const std::lock_guard lock(mutex_);
      idle_workspaces_.push_back(std::move(workspace));
    });
    // The caller may write to its results, so none may be an input, a constant or another result.
    for (Tensor& result : results) {
      if (result.owner().use_count() != 1) result = result.clone();
    }
    return split_results(model_, results);
  }

 private:
  PlanContext context() { return {*device_, *host_, weights_}; }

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
int64_t Session::arena_bytes() const { return impl_->planner().largest_arena(); }

RunResult Session::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& state,
                       const RunOptions& options) const {
  RunResult result;
  FileWatch::guard(impl_->watches(), [&] { result = impl_->run(inputs, state, options); });
  return result;
}

}  // namespace lockstep

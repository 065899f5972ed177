#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include "runtime/execution/interpreter.h"
#include "runtime/storage/lks_file.h"
#include "runtime/transforms/differentiate.h"
#include "runtime/transforms/gradient_model.h"
#include "runtime/transforms/unroll.h"

namespace lockstep {

class GradientSession::Impl {
 public:
  Impl(Model model, GradientOptions gradients, SessionOptions options)
      : model_(std::move(model)), gradients_(gradients), options_(std::move(options)), names_(model_.outputs) {
    if (options_.device == nullptr) options_.device = make_cpu_device({});
    for (int order = 1; order <= std::min(gradients.order, 2); ++order) {
      for (const std::string& name : differentiated_names(model_, gradients)) {
        names_.push_back((order == 1 ? "grad." : "grad2.") + name);
      }
    }
  }

  const FileWatches& watches() const { return watches_; }
  const std::vector<std::string>& names() const { return names_; }

  RunResult run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& cotangents,
                const std::vector<Tensor>& state, const RunOptions& options) {
    const bool weighted = !cotangents.empty();
    std::vector<Tensor> arguments = inputs;
    arguments.insert(arguments.end(), cotangents.begin(), cotangents.end());
    if (!has_control_flow()) return session(weighted).run(arguments, state, options);

    // The way through loops and branches depends on the data, so each call is written out and differentiated
    // on its own. Both runs are interpreted: the same kernels then make the same decisions.
    const UnrolledCall call = unroll_call(model_, inputs, state, options_.device, options.draws);
    return interpret(with_gradients(call.model, model_, gradients_, weighted), arguments, state,
                     {.device = options_.device, .draws = call.draws.get()});
  }

  std::vector<std::string> host_ops() {
    const std::lock_guard lock(mutex_);
    std::set<std::string> names;
    for (const std::unique_ptr<Session>& made : sessions_) {
      if (made == nullptr) continue;
      for (const std::string& name : made->host_ops()) names.insert(name);
    }
    return {names.begin(), names.end()};
  }

 private:
  bool has_control_flow() const {
    const std::vector<const Node*>& nodes = model_.graph->main().nodes;
    return std::any_of(nodes.begin(), nodes.end(), [](const Node* node) { return !node->bodies().empty(); });
  }

  const Session& session(bool weighted) {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Session>& made = sessions_[weighted ? 1 : 0];
    if (made == nullptr) made = std::make_unique<Session>(with_gradients(model_, gradients_, weighted), options_);
    return *made;
  }

  Model model_;
  FileWatches watches_ = watches_of(model_);
  GradientOptions gradients_;
  SessionOptions options_;
  std::vector<std::string> names_;
  std::mutex mutex_;
  std::array<std::unique_ptr<Session>, 2> sessions_;
};

GradientSession::GradientSession(Model model, GradientOptions gradients, SessionOptions options)
    : impl_(std::make_unique<Impl>(std::move(model), gradients, std::move(options))) {}

GradientSession::~GradientSession() = default;

const std::vector<std::string>& GradientSession::output_names() const { return impl_->names(); }

std::vector<std::string> GradientSession::host_ops() const { return impl_->host_ops(); }

RunResult GradientSession::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& cotangents,
                               const std::vector<Tensor>& state, const RunOptions& options) const {
  RunResult result;
  FileWatch::guard(impl_->watches(), [&] { result = impl_->run(inputs, cotangents, state, options); });
  return result;
}

}  // namespace lockstep

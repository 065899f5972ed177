#include "runtime/api/runner.h"

#include <mutex>

#include "core/files/tensor_file.h"
#include "runtime/execution/devices.h"
#include "runtime/execution/written_inputs.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

/// One stream that several runs draw from at once.
class SharedDraws final : public Draws {
 public:
  SharedDraws(uint64_t seed, RandomStream stream) : stream_(stream), draws_(seeded_draws(seed, stream)) {}

  RandomStream stream() const { return stream_; }

  void restart(uint64_t seed) {
    const std::scoped_lock lock(mutex_);
    draws_ = seeded_draws(seed, stream_);
  }

  void draw(const Node& node, const std::vector<Tensor>& inputs, const Tensor& output) override {
    const std::scoped_lock lock(mutex_);
    draws_->draw(node, inputs, output);
  }

 private:
  RandomStream stream_;
  std::mutex mutex_;
  std::unique_ptr<Draws> draws_;
};

/// A result may be an input, a weight or another result under a second name. Copies those that are.
void make_exclusive(std::vector<Tensor>& tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.owner().use_count() != 1) tensor = tensor.clone();
  }
}

std::shared_ptr<const Session> open_session(Model model, const RunnerOptions& options) {
  if (options.threads < 0) throw Error::bad_input("the number of threads is {}, which is negative", options.threads);
  const DeviceOptions device{.threads = options.threads, .allow_tf32 = options.allow_tf32};
  return std::make_shared<const Session>(std::move(model),
                                         SessionOptions{.device = open_device(options.device, device)});
}

}  // namespace

struct Runner::Memory {
  Memory(uint64_t seed, RandomStream stream) : draws(seed, stream) {}

  SharedDraws draws;
  std::mutex state_mutex;
  /// Empty while it is the saved one. Its tensors are replaced and never written to.
  std::vector<Tensor> state;
};

Runner::Runner(const std::string& path, const RunnerOptions& options) : Runner(read_lks(path), options) {}

Runner::Runner(Model model, const RunnerOptions& options)
    : Runner(open_session(std::move(model), options), options.seed, options.stream) {}

Runner::Runner(std::shared_ptr<const Session> session, uint64_t seed, RandomStream stream)
    : session_(std::move(session)), memory_(std::make_unique<Memory>(seed, stream)) {}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

std::vector<Tensor> Runner::run(const std::vector<Tensor>& inputs) {
  std::vector<StridedArray> originals;
  for (const Tensor& input : inputs) originals.push_back(StridedArray::of(input));
  return run(inputs, originals);
}

std::vector<Tensor> Runner::run(const std::vector<Tensor>& inputs, const std::vector<StridedArray>& originals) {
  const WrittenInputs written(model(), inputs, originals);
  RunResult result;
  if (model().state.empty()) {
    result = session_->run(inputs, {}, {.draws = &memory_->draws});
    written.store(result.written);
  } else {
    const std::scoped_lock lock(memory_->state_mutex);
    result = session_->run(inputs, memory_->state, {.draws = &memory_->draws});
    make_exclusive(result.state);
    written.store(result.written);
    memory_->state = std::move(result.state);
  }
  make_exclusive(result.outputs);
  return std::move(result.outputs);
}

NamedTensors Runner::run_named(const NamedTensors& inputs) {
  NamedTensors outputs;
  for (Tensor& output : run(match_inputs(inputs, model().inputs))) {
    outputs.push_back({model().outputs[outputs.size()], std::move(output)});
  }
  return outputs;
}

NamedTensors Runner::state() const {
  const std::scoped_lock lock(memory_->state_mutex);
  NamedTensors state;
  FileWatch::guard(memory_->state.empty() ? watches_of(model()) : FileWatches(), [&] {
    for (const auto& [name, initial] : model().state) {
      state.push_back({name, (memory_->state.empty() ? initial : memory_->state[state.size()]).clone()});
    }
  });
  return state;
}

void Runner::set_state(const NamedTensors& state) {
  std::vector<Tensor> tensors = match_state(state, model().state);
  for (Tensor& tensor : tensors) tensor = tensor.clone();
  const std::scoped_lock lock(memory_->state_mutex);
  memory_->state = std::move(tensors);
}

void Runner::reset(uint64_t seed) {
  const std::scoped_lock lock(memory_->state_mutex);
  memory_->state.clear();
  memory_->draws.restart(seed);
}

Runner Runner::fork(uint64_t seed) const {
  Runner other(session_, seed, memory_->draws.stream());
  const std::scoped_lock lock(memory_->state_mutex);
  other.memory_->state = memory_->state;
  return other;
}

}  // namespace lockstep

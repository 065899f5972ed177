#include "runtime/api/runner.h"

#include <algorithm>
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

using Access = Resident::Access;

/// An input that the runner provides.
struct Carried {
  size_t input = 0;
  /// The result of the graph that takes its place after a call, if any does.
  std::optional<size_t> result;
  /// No tensor before the first call.
  Resident value;
};

Carried find_carried(const Model& model, const Feedback& feedback) {
  const auto input = std::ranges::find(model.inputs, feedback.input, &ModelInput::name);
  if (input == model.inputs.end()) throw Error::bad_input("the model has no input '{}'", printable(feedback.input));
  Carried carried = {static_cast<size_t>(input - model.inputs.begin())};
  const auto output = std::ranges::find(model.outputs, feedback.output);
  const auto written = std::ranges::find(model.written, carried.input);
  if (output != model.outputs.end()) {
    carried.result = output - model.outputs.begin();
  } else if (feedback.output != feedback.input) {
    throw Error::bad_input("the model has no output '{}'", printable(feedback.output));
  } else if (written != model.written.end()) {
    carried.result = model.outputs.size() + model.state.size() + (written - model.written.begin());
  }
  const TensorType& type = carried.result ? model.graph->main().results[*carried.result].type() : input->type;
  if (type.dtype != input->type.dtype || type.rank() != input->type.rank()) {
    throw Error::bad_input("the output '{}' is {}, and cannot come back as the input '{}', which is {}",
                           printable(feedback.output), printable(to_string(type)), printable(feedback.input),
                           printable(to_string(input->type)));
  }
  return carried;
}

/// A call may change in place what no fork shares.
Resident lent(const Resident& kept) {
  const bool is_shared = !kept.is_last_reference();
  Resident resident = kept;
  resident.access = is_shared ? Access::Own : Access::Kept;
  return resident;
}

std::vector<StridedArray> arrays_of(const std::vector<Tensor>& tensors) {
  std::vector<StridedArray> arrays;
  for (const Tensor& tensor : tensors) arrays.push_back(StridedArray::of(tensor));
  return arrays;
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
  /// Empty while it is the saved one.
  Residents state;
  std::vector<Carried> carried;
};

Runner::Runner(const std::string& path, const RunnerOptions& options) : Runner(read_lks(path), options) {}

Runner::Runner(Model model, const RunnerOptions& options)
    : Runner(open_session(std::move(model), options), options.seed, options.stream) {}

Runner::Runner(std::shared_ptr<const Session> session, uint64_t seed, RandomStream stream)
    : session_(std::move(session)), memory_(std::make_unique<Memory>(seed, stream)) {}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

std::vector<size_t> Runner::written() const {
  std::vector<size_t> inputs = model().written;
  for (const Carried& carried : memory_->carried) std::erase(inputs, carried.input);
  return inputs;
}

std::vector<Tensor> Runner::run(const std::vector<Tensor>& inputs) { return run_at(inputs, arrays_of(inputs), true); }

std::vector<Tensor> Runner::run(const std::vector<Tensor>& inputs, const std::vector<StridedArray>& originals) {
  return run_at(inputs, originals, true);
}

std::vector<Tensor> Runner::run_on_device(const std::vector<Tensor>& inputs) {
  if (device().is_host()) return run(inputs);
  // Kernels read in wide words, from tensors that start as the device's own do.
  constexpr uintptr_t kAlignment = 256;
  std::vector<Tensor> aligned = inputs;
  for (Tensor& input : aligned) {
    if (reinterpret_cast<uintptr_t>(input.data()) % kAlignment != 0) input = session_->adopt(input, false).tensor;
  }
  return run_at(aligned, arrays_of(inputs), false);
}

std::vector<Tensor> Runner::run_at(const std::vector<Tensor>& inputs, const std::vector<StridedArray>& originals,
                                   bool on_host) {
  const Model& own = model();
  std::unique_lock lock(memory_->state_mutex, std::defer_lock);
  if (!own.state.empty() || !memory_->carried.empty()) lock.lock();
  const auto first_state = std::ssize(own.outputs);
  const auto first_written = first_state + std::ssize(own.state);

  InPlaceCall call = {.kept = std::vector<bool>(own.graph->main().results.size()), .gives_on_device = !on_host};
  for (const Tensor& input : inputs) call.inputs.push_back({input, on_host});
  if (lock) std::ranges::transform(memory_->state, std::back_inserter(call.state), lent);
  std::fill(call.kept.begin() + first_state, call.kept.begin() + first_written, true);
  // The session says what is wrong with another number of inputs.
  const bool is_complete = inputs.size() == own.inputs.size();
  std::vector<Tensor> callers = inputs;
  for (const auto& [input, result, value] : memory_->carried) {
    if (!is_complete) break;
    if (result) call.kept[*result] = true;
    if (!inputs[input]) call.inputs[input] = result ? lent(value) : value;
    if (inputs[input] && !result) call.inputs[input] = session_->adopt(inputs[input], on_host);
    callers[input] = {};
  }
  const WrittenInputs written(own, callers, originals, on_host ? nullptr : &device());
  for (size_t i = 0; is_complete && i < own.written.size(); ++i) {
    const size_t input = own.written[i];
    call.kept[first_written + i] = !callers[input];
    if (callers[input] && originals[input].address == reinterpret_cast<intptr_t>(inputs[input].data()))
      call.inputs[input].access = Access::Written;
  }

  std::vector<Tensor> outputs;
  call.commit = [&](Residents results) {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < results.size(); ++i) tensors.push_back(call.kept[i] ? Tensor() : results[i].tensor);
    outputs.assign(tensors.begin(), tensors.begin() + first_state);
    Residents state(results.begin() + first_state, results.begin() + first_written);
    written.store({tensors.begin() + first_written, tensors.end()});
    if (!lock) return;
    memory_->state = std::move(state);
    for (auto& [input, result, value] : memory_->carried) value = result ? results[*result] : call.inputs[input];
  };
  session_->run_in_place(call, {.draws = &memory_->draws});
  return outputs;
}

NamedTensors Runner::run_named(const NamedTensors& inputs) { return named(run(ordered(inputs))); }

std::vector<Tensor> Runner::ordered(const NamedTensors& inputs) const {
  if (memory_->carried.empty()) return match_inputs(inputs, model().inputs);
  std::vector<bool> is_left_out(model().inputs.size());
  for (const Carried& carried : memory_->carried)
    is_left_out[carried.input] =
        std::ranges::count(inputs, model().inputs[carried.input].name, &NamedTensor::name) == 0;
  std::vector<ModelInput> expected;
  for (size_t i = 0; i < is_left_out.size(); ++i) {
    if (!is_left_out[i]) expected.push_back(model().inputs[i]);
  }
  std::vector<Tensor> tensors = match_inputs(inputs, expected);
  for (int64_t i = 0; i < std::ssize(is_left_out); ++i) {
    if (is_left_out[i]) tensors.emplace(tensors.begin() + i);
  }
  return tensors;
}

NamedTensors Runner::named(std::vector<Tensor> outputs) const {
  NamedTensors tensors;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) tensors.push_back({model().outputs[i], std::move(outputs[i])});
  }
  return tensors;
}

Runner Runner::carrying(const std::vector<Feedback>& feedback, uint64_t seed) const {
  Runner other = fork(seed);
  std::vector<Carried>& all = other.memory_->carried;
  for (const Feedback& pair : feedback) {
    const Carried carried = find_carried(model(), pair);
    if (std::ranges::count(all, carried.input, &Carried::input) > 0)
      throw Error::bad_input("the input '{}' is carried twice", printable(pair.input));
    all.push_back(carried);
  }
  return other;
}

bool Runner::carries(const std::string& input) const {
  const std::scoped_lock lock(memory_->state_mutex);
  return std::ranges::any_of(memory_->carried, [&](const Carried& carried) {
    return carried.value.tensor && model().inputs[carried.input].name == input;
  });
}

NamedTensors Runner::carried() const {
  const std::scoped_lock lock(memory_->state_mutex);
  NamedTensors tensors;
  for (const auto& [input, result, value] : memory_->carried) {
    if (value.tensor) tensors.push_back({model().inputs[input].name, session_->copy_to_host(value)});
  }
  return tensors;
}

NamedTensors Runner::state() const {
  const std::scoped_lock lock(memory_->state_mutex);
  NamedTensors state;
  FileWatch::guard(memory_->state.empty() ? watches_of(model()) : FileWatches(), [&] {
    for (const auto& [name, initial] : model().state) {
      state.push_back(
          {name, memory_->state.empty() ? initial.clone() : session_->copy_to_host(memory_->state[state.size()])});
    }
  });
  return state;
}

void Runner::set_state(const NamedTensors& state) {
  Residents copies;
  for (const Tensor& tensor : match_state(state, model().state)) copies.push_back(session_->adopt(tensor));
  const std::scoped_lock lock(memory_->state_mutex);
  memory_->state = std::move(copies);
}

void Runner::copy_state_rows(size_t variables, const std::vector<int64_t>& sources) {
  const std::scoped_lock lock(memory_->state_mutex);
  Residents& state = memory_->state;
  const auto rows = std::ssize(sources);
  for (const int64_t source : sources) {
    if (source < 0 || source >= rows || sources[source] != source)
      throw Error::bad_input("row {} cannot be a source: it is not one of the {} rows, or it changes", source, rows);
  }
  for (size_t i = 0; i < variables; ++i) {
    if (i >= state.size() || state[i].tensor.rank() == 0 || state[i].dims()[0] != rows)
      throw Error::bad_input("state variable {} does not have {} rows", i, rows);
  }
  for (size_t i = 0; i < variables; ++i) session_->copy_rows(state[i], sources);
}

void Runner::reset(uint64_t seed) {
  const std::scoped_lock lock(memory_->state_mutex);
  memory_->state.clear();
  for (Carried& carried : memory_->carried) carried.value = {};
  memory_->draws.restart(seed);
}

Runner Runner::fork(uint64_t seed) const {
  Runner other(session_, seed, memory_->draws.stream());
  const std::scoped_lock lock(memory_->state_mutex);
  other.memory_->state = memory_->state;
  other.memory_->carried = memory_->carried;
  return other;
}

}  // namespace lockstep

#include "parity/engines/recorded/recorded_engine.h"

#include <algorithm>
#include <utility>

#include "core/files/tensor_file.h"
#include "parity/engines/recorded/recording.h"

namespace lockstep {
namespace {

class RecordedEngine : public Engine {
 public:
  RecordedEngine(Subject subject, const TensorFiles& files, Role role, EngineResult like)
      : Engine(std::move(subject)), files_(files), role_(role), like_(std::move(like)) {
    // A wrong file is named before the slow work.
    for (size_t i = 0; i < files.size(); ++i) has_intermediates_ |= !read(i).intermediates.empty();
  }

  std::string name() const override { return has_intermediates_ ? "a recording" : "recorded outputs"; }
  Abilities abilities() const override {
    return {.computes = false, .observes = has_intermediates_, .differentiates = true};
  }
  std::unique_ptr<Instance> start(std::optional<DType> /*widen_to*/) override {
    return std::make_unique<Playback>(*this);
  }

 private:
  class Playback : public Instance {
   public:
    explicit Playback(const RecordedEngine& engine) : engine_(engine) {}

    EngineResult call(const EngineCall& call) override {
      const Recording recording = engine_.read(call.trial);
      if (call.observer) {
        for (auto [key, value] : recording.intermediates) call.observer({.origin = {.module = key}}, value);
        for (auto [name, value] : recording.result.outputs) call.observer({}, value);
      }
      return recording.result;
    }

   private:
    const RecordedEngine& engine_;
  };

  Recording read(size_t trial) const {
    if (trial >= files_.size())
      throw Error::bad_input("there are more examples than the {}", count_of(std::ssize(files_), "recording"));
    const GivenTensors file = files_.read(trial);
    try {
      return read_recording(file, like_, role_ == Role::Other);
    } catch (Error& error) {
      error.add_line("in " + file.path);
      throw;
    }
  }

  const TensorFiles& files_;
  Role role_;
  EngineResult like_;
  bool has_intermediates_ = false;
};

EngineResult first_result(Engine& engine, const VerifyOptions& options) {
  DrawTape tape(options.seed);
  const NamedTensors inputs = options.inputs.empty() ? NamedTensors() : options.inputs.front().tensors;
  EngineCall call{match_inputs(inputs, engine.subject().inputs), tape};
  EngineResult result = engine.start(std::nullopt)->call(call);
  if (!options.gradients || !engine.abilities().differentiates) return result;
  call.gradients = {*options.gradients};
  // Only the names and dtypes of the gradients are wanted, so any weights serve.
  for (const auto& [name, output] : result.outputs) {
    if (is_floating(output.dtype())) call.gradients->cotangents.push_back(output);
  }
  return engine.start(std::nullopt)->call(call);
}

}  // namespace

std::unique_ptr<Engine> open_recording(const TensorFiles& files, Role role, Engine& like,
                                       const VerifyOptions& options) {
  const std::vector<ModelInput>& inputs = like.subject().inputs;
  const size_t examples = std::max<size_t>(options.inputs.size(), options.example_count);
  if (files.size() != (inputs.empty() ? std::max<size_t>(examples, 1) : examples)) {
    throw Error::bad_input(
        "each {} needs the --inputs that it was recorded with, but there are {} of the one and {} of the other",
        role == Role::Reference ? "--expect" : "--actual", files.size(), examples);
  }
  return std::make_unique<RecordedEngine>(Subject{files.read(0).path, inputs}, files, role,
                                          first_result(like, options));
}

}  // namespace lockstep

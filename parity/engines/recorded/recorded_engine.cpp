#include "parity/engines/recorded/recorded_engine.h"

#include <algorithm>
#include <utility>

#include "core/files/tensor_file.h"

namespace lockstep {
namespace {

class RecordedInstance : public Instance {
 public:
  explicit RecordedInstance(const std::vector<EngineResult>& results) : results_(results) {}
  EngineResult call(const EngineCall& call) override { return results_.at(call.trial); }

 private:
  const std::vector<EngineResult>& results_;
};

class RecordedEngine : public Engine {
 public:
  RecordedEngine(Subject subject, std::vector<EngineResult> results)
      : Engine(std::move(subject)), results_(std::move(results)) {}

  std::string name() const override { return "recorded outputs"; }
  Abilities abilities() const override { return {.computes = false, .differentiates = true}; }
  std::unique_ptr<Instance> start(std::optional<DType> /*widen_to*/) override {
    return std::make_unique<RecordedInstance>(results_);
  }

 private:
  std::vector<EngineResult> results_;
};

EngineResult arrange(NamedTensors tensors, const EngineResult& like) {
  NamedTensors wanted = like.outputs;
  wanted.insert(wanted.end(), like.gradients.begin(), like.gradients.end());
  std::vector<std::string> names;
  for (const NamedTensor& named : wanted) names.push_back(named.name);

  // What `run --grad` wrote serves for the outputs alone, too.
  std::erase_if(tensors, [&](const NamedTensor& named) {
    const bool is_gradient = named.name.starts_with("grad.") || named.name.starts_with("grad2.");
    return is_gradient && std::ranges::find(names, named.name) == names.end();
  });
  const std::vector<Tensor> matched = match_by_key(tensors, names, "output");

  EngineResult result;
  for (size_t i = 0; i < wanted.size(); ++i) {
    NamedTensors& group = i < like.outputs.size() ? result.outputs : result.gradients;
    group.push_back({names[i], restore_complex(matched[i], wanted[i].tensor.dtype())});
  }
  return result;
}

EngineResult first_result(Engine& engine, const VerifyOptions& options) {
  DrawTape tape(options.seed);
  const NamedTensors inputs = options.inputs.empty() ? NamedTensors() : options.inputs.front().tensors;
  EngineCall call{match_inputs(inputs, engine.subject().inputs), tape};
  if (options.gradients && engine.abilities().differentiates) call.gradients = {*options.gradients};
  return engine.start(std::nullopt)->call(call);
}

}  // namespace

std::unique_ptr<Engine> open_recording(const std::vector<GivenTensors>& files, Engine& like,
                                       const VerifyOptions& options) {
  const std::vector<ModelInput>& inputs = like.subject().inputs;
  if (files.size() != (inputs.empty() ? std::max<size_t>(options.inputs.size(), 1) : options.inputs.size())) {
    throw Error::bad_input(
        "each --expect needs the --inputs that it was recorded with, but there are {} of the one and {} of the other",
        files.size(), options.inputs.size());
  }
  const EngineResult sample = first_result(like, options);
  std::vector<EngineResult> results;
  for (const GivenTensors& file : files) {
    try {
      results.push_back(arrange(file.tensors, sample));
    } catch (Error& error) {
      error.add_line("in " + file.path);
      throw;
    }
  }
  return std::make_unique<RecordedEngine>(Subject{files.front().path, inputs}, std::move(results));
}

}  // namespace lockstep

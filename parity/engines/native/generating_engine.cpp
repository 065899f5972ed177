#include "parity/engines/native/generating_engine.h"

#include <algorithm>

#include "runtime/generation/decoder.h"
#include "runtime/transforms/transforms.h"

namespace lockstep {
namespace {

constexpr std::string_view kMask = "attention_mask";

class GeneratingInstance final : public Instance {
 public:
  GeneratingInstance(const Model& step, const SessionOptions& options, const std::vector<ModelInput>& inputs)
      : decoder_(step, options), inputs_(inputs) {}

  EngineResult call(const EngineCall& call) override {
    const Tensor& continuation = call.inputs.back();
    const int64_t batch = continuation.dim(0);
    NamedTensors source;
    NamedTensors fed;
    for (size_t i = 0; i + 1 < inputs_.size(); ++i) {
      const auto of_source = std::ranges::find(decoder_.source(), inputs_[i].name, &ModelInput::name);
      if (of_source == decoder_.source().end()) {
        fed.push_back({inputs_[i].name, call.inputs[i]});
      } else {
        source.push_back({inputs_[i].name, call.inputs[i].to(of_source->type.dtype)});
      }
    }
    Generation generation = decoder_.start(source, batch);
    const Tensor ones = Tensor::from_integers(DType::I64, {batch, 1}, std::vector<int64_t>(batch, 1));
    EngineResult result{.outputs = {{"prompt", generation.feed(fed)}}};
    for (int64_t step = 0; step < continuation.dim(1); ++step) {
      for (auto& [name, tensor] : fed) tensor = name == kMask ? ones : column_of(continuation, step);
      result.outputs.push_back({format_text("step {}", step + 1), generation.feed(fed)});
    }
    return result;
  }

 private:
  Decoder decoder_;
  const std::vector<ModelInput>& inputs_;
};

class GeneratingEngine final : public Engine {
 public:
  GeneratingEngine(Subject subject, std::shared_ptr<const Model> step, SessionOptions options)
      : Engine(std::move(subject)), step_(std::move(step)), options_(std::move(options)) {}

  std::string name() const override { return "Lockstep, generating"; }
  /// Inputs that steering makes up would be no prompts.
  Abilities abilities() const override { return {.computes = false}; }
  std::unique_ptr<Instance> start(std::optional<DType> widen_to) override {
    return std::make_unique<GeneratingInstance>(widen_to ? widened(*step_, *widen_to) : *step_, options_,
                                                subject().inputs);
  }

 private:
  std::shared_ptr<const Model> step_;
  SessionOptions options_;
};

}  // namespace

std::unique_ptr<Engine> open_generating(Subject subject, std::shared_ptr<const Model> step,
                                        const SessionOptions& options) {
  return std::make_unique<GeneratingEngine>(std::move(subject), std::move(step), options);
}

}  // namespace lockstep

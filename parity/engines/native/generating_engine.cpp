#include "parity/engines/native/generating_engine.h"

#include <algorithm>

#include "runtime/generation/decoder.h"

namespace lockstep {
namespace {

constexpr std::string_view kMask = "attention_mask";

class GeneratingInstance final : public Instance {
 public:
  GeneratingInstance(const Decoder& decoder, const std::vector<ModelInput>& inputs)
      : decoder_(decoder), inputs_(inputs) {}

  EngineResult call(const EngineCall& call) override {
    const Tensor& continuation = call.inputs.back();
    const int64_t batch = continuation.dim(0);
    NamedTensors source;
    NamedTensors fed;
    for (size_t i = 0; i + 1 < inputs_.size(); ++i) {
      const bool is_source = std::ranges::count(decoder_.source(), inputs_[i].name, &ModelInput::name) > 0;
      (is_source ? source : fed).push_back({inputs_[i].name, call.inputs[i]});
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
  const Decoder& decoder_;
  const std::vector<ModelInput>& inputs_;
};

class GeneratingEngine final : public Engine {
 public:
  GeneratingEngine(Subject subject, const Model& step, const SessionOptions& options)
      : Engine(std::move(subject)), decoder_(step, options) {}

  std::string name() const override { return "Lockstep, generating"; }
  /// Inputs that steering makes up would be no prompts.
  Abilities abilities() const override { return {.computes = false}; }
  std::unique_ptr<Instance> start(std::optional<DType> /*widen_to*/) override {
    return std::make_unique<GeneratingInstance>(decoder_, subject().inputs);
  }

 private:
  Decoder decoder_;
};

}  // namespace

std::unique_ptr<Engine> open_generating(Subject subject, const Model& step, const SessionOptions& options) {
  return std::make_unique<GeneratingEngine>(std::move(subject), step, options);
}

}  // namespace lockstep

#include "runtime/generation/decoder.h"

#include "core/files/tensor_file.h"

namespace lockstep {

Decoder::Decoder(SplitStep split, const SessionOptions& options)
    : start_(std::move(split.start), options), step_(std::make_shared<const Session>(std::move(split.step), options)) {}

Runner Decoder::start(const NamedTensors& source, int64_t batch) const {
  const Model& step = step_.model();
  const std::vector<Tensor> hoisted = start_.run(match_inputs(source, this->source())).outputs;
  const size_t past = step.state.size() - hoisted.size();
  NamedTensors state;
  for (size_t i = 0; i < step.state.size(); ++i) {
    const TensorType& type = step.graph->main().parameters[step.inputs.size() + i].type();
    state.push_back({step.state[i].name, i < past ? empty_past(type, batch) : hoisted[i - past]});
  }
  Runner runner = step_.fork();
  runner.set_state(state);
  return runner;
}

}  // namespace lockstep

#include "app/onnx_output.h"

#include "app/written_engine.h"
#include "core/files/safetensors.h"
#include "ops/quantization/ops.h"
#include "runtime/planning/liveness.h"
#include "runtime/transforms/gradient_model.h"
#include "writer/translate.h"

namespace lockstep {
namespace {

std::string state_path_of(const std::string& path) { return path + ".state.safetensors"; }

/// Weights of 4 bits would otherwise take twice the room, and runtimes would not know them.
int64_t default_opset(const Model& model) {
  bool has_blocks = false;
  for_each_node(model.graph->main(), [&](const Node& node) {
    has_blocks = has_blocks || (node.is("dequantize") && ops::DequantizeAttributes::of(node).block > 0);
  });
  return has_blocks ? writer::kBlockOpset : writer::kDefaultOpset;
}

/// Under the names of the file's inputs.
NamedTensors initial_state(const Model& model) {
  const std::vector<std::string> names = writer::input_names(model);
  NamedTensors state;
  for (const StateVariable& variable : model.state)
    state.push_back({names.at(model.inputs.size() + state.size()), variable.initial});
  return state;
}

}  // namespace

std::vector<std::string> companions_of_onnx(const std::string& path) {
  return {writer::data_path_of(path), state_path_of(path)};
}

OnnxOutput::OnnxOutput(const ConvertJob& job, const Model& model)
    : path_(job.destination()),
      written_(job.verify.gradients ? with_gradients(model, *job.verify.gradients, /*weighted=*/false) : model) {
  const writer::Translation translation = writer::translate(written_, job.opset.value_or(default_opset(written_)));
  unsupported_ = translation.unsupported;
  if (!translation.model) return;
  file_.emplace(*translation.model, path_);
  if (!model.state.empty()) write_safetensors(state_.emplace(state_path_of(path_)), initial_state(model));
}

std::unique_ptr<Engine> OnnxOutput::open(EngineRequest request) const {
  request.subject.label = path_;
  return open_written_onnx(file_.value().temporary_path(), written_, std::move(request));
}

void OnnxOutput::commit(JobResult& outcome) {
  outcome.written = path_;
  outcome.written_bytes = file_.value().byte_size();
  if (state_) state_->commit();
  file_.value().commit();
}

}  // namespace lockstep

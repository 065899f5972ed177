#include "app/run.h"

#include "converter/read.h"
#include "core/files/file_kind.h"
#include "core/files/safetensors.h"
#include "core/files/tensor_file.h"
#include "runtime/generation/step.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

/// Any tensor file but `torch.save`'s, which would take LibTorch and a pickle from a stranger.
NamedTensors read_tensors(const std::string& path) {
  if (path.empty()) return {};
  const MappedFile file(path);
  return identify_file(file) == FileKind::Protobuf ? read_any_tensor_file(path) : read_tensor_file(file);
}

std::vector<Tensor> read_cotangents(const std::string& path, const Model& model) {
  if (path.empty()) return {};
  std::vector<std::string> names;
  for (size_t index = 0; index < model.outputs.size(); ++index) {
    if (is_floating(model.graph->main().results[index].dtype())) names.push_back(model.outputs[index]);
  }
  return match_by_key(read_tensors(path), names, "cotangent");
}

}  // namespace

RunOutcome run_job(const RunJob& job) {
  const SessionOptions options = open_runtime(job.runtime);
  const Model model = read_lks(job.model);
  const std::vector<Tensor> inputs = match_inputs(with_step_defaults(model, read_tensors(job.inputs)), model.inputs);
  const std::vector<Tensor> state =
      job.state.empty() ? std::vector<Tensor>() : match_state(read_tensors(job.state), model.state);
  const std::unique_ptr<Draws> draws = seeded_draws(job.runtime.seed, job.runtime.stream);

  RunOutcome outcome{.device = options.device->name()};
  RunResult result;
  std::vector<std::string> names = model.outputs;
  if (job.gradients) {
    const GradientSession session(model, *job.gradients, options);
    result = session.run(inputs, read_cotangents(job.cotangents, model), state, {.draws = draws.get()});
    names = session.output_names();
    outcome.host_ops = session.host_ops();
  } else {
    const Session session(model, options);
    result = session.run(inputs, state, {.draws = draws.get()});
    outcome.host_ops = session.host_ops();
  }
  for (size_t index = 0; index < names.size(); ++index)
    outcome.outputs.push_back({names[index], result.outputs[index]});
  for (size_t index = 0; index < model.written.size(); ++index)
    outcome.written.push_back({"written." + model.inputs[model.written[index]].name, result.written[index]});

  // Both files are written before either is committed, so that a full disk cannot leave them out of step.
  OutputFile output(job.output);
  write_safetensors(output, outcome.outputs, outcome.written);
  if (!job.state_out.empty()) {
    NamedTensors next_state;
    for (size_t index = 0; index < model.state.size(); ++index) {
      next_state.push_back({model.state[index].name, result.state[index]});
    }
    write_safetensors(job.state_out, next_state);
  }
  output.commit();
  return outcome;
}

}  // namespace lockstep

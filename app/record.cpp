#include "app/record.h"

#include <filesystem>
#include <set>

#include "app/source_model.h"
#include "core/files/tensor_file.h"
#include "parity/engines/recorded/recording.h"
#include "parity/engines/registry.h"
#include "parity/engines/remote/caller.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> destinations_of(const RecordJob& job) {
  const std::vector<std::string> inputs = files_in(job.model.input_files);
  if (inputs.size() <= 1 && inputs == job.model.input_files) return {job.output};
  make_folder(job.output);
  std::vector<std::string> paths;
  for (const std::string& input : inputs)
    paths.push_back(fs::path(job.output) / fs::path(input).filename().replace_extension(".safetensors"));
  // No file may replace an input, which each one checks as it is opened, or another of these.
  check_destinations(paths, {});
  // Recordings pair with inputs in order, so one that is left from other inputs would shift them.
  const std::set<fs::path> replaced(paths.begin(), paths.end());
  for (const fs::directory_entry& entry : fs::directory_iterator(job.output)) {
    if (replaced.contains(entry.path()) || entry.path().filename().string().starts_with('.')) continue;
    throw Error::bad_input("the folder {} holds {}, which belongs to none of these inputs", job.output,
                           entry.path().filename().string())
        .add_line("Record into an empty folder.");
  }
  return paths;
}

RecordOutcome record(Engine& engine, const GivenInputs& inputs, const RecordJob& job, const Progress& progress) {
  if (inputs.files.empty() && !engine.subject().inputs.empty())
    throw Error::bad_input("a recording is of real inputs, so give them with --inputs");
  const std::unique_ptr<Instance> instance = engine.start(std::nullopt);
  RecordOutcome outcome{engine.name(), destinations_of(job)};
  for (int i = 0; i < std::ssize(outcome.written); ++i) {
    const GivenTensors example = inputs.files.empty() ? GivenTensors() : inputs.all->read(i);
    if (progress) progress(i, static_cast<int>(outcome.written.size()), "recording");
    OutputFile file(outcome.written[i]);
    try {
      const Recording recording =
          record_call(*instance, match_inputs(example.tensors, engine.subject().inputs), job.seed);
      write_recording(file, recording);
      if (i == 0) {
        outcome.outputs = std::ssize(recording.result.outputs);
        outcome.intermediates = std::ssize(recording.intermediates);
      }
    } catch (Error& error) {
      if (error.code() == ExitCode::BadInput && !example.path.empty())
        error.add_line("with the inputs of " + example.path);
      throw;
    }
    file.commit();
  }
  return outcome;
}

}  // namespace

RecordOutcome run_job(const RecordJob& job, const Progress& progress) {
  const GivenInputs inputs(job.model);
  if (!job.caller.empty()) {
    const LiveModel live = meet_caller(job.caller).reference.value();
    return record(*live.open({live.label, live.inputs}), inputs, job, progress);
  }
  if (is_lks_file(job.model.path)) {
    throw Error::bad_input("{} is a converted model, which cannot be the reference", job.model.path)
        .add_line("Record its source, or use `lockstep run`.");
  }
  const SourceModel source(read_source(job.model), inputs);
  const EngineRequest request{.subject = source.subject(),
                              .program = &source.program,
                              .signature = &source.signature,
                              .role = Role::Reference,
                              .device = job.device,
                              .threads = job.threads};
  return record(*open_engine(source.own_engine(), request), inputs, job, progress);
}

}  // namespace lockstep

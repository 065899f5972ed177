#include "app/verify.h"

#include <filesystem>

#include "app/job_setup.h"
#include "converter/read.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

/// Whether the file is of a format that only this engine may know. ONNX has no signature, so it takes a reading to
/// tell.
bool is_for_engine_alone(const std::string& path, const std::string& engine) {
  if (is_built_in_engine(engine) || !std::filesystem::exists(path)) return false;
  try {
    if (!is_lks_file(path)) read_program(path);
    return false;
  } catch (const Error& error) {
    if (error.code() == ExitCode::Internal) throw;
    return true;
  }
}

void check_sides(const VerifyJob& job, const Caller& caller) {
  if (!job.engine_options.empty() && is_built_in_engine(job.engine))
    throw Error::bad_input("the engine {} takes no --engine-option", job.engine);
  if (!job.actual_files.empty() && (!job.other.empty() || !job.expect_files.empty() || job.engine != kNativeEngine))
    throw Error::bad_input("--actual is the other side, so give one model with it, and no --expect or --engine");
  if (!job.other.empty() && !job.expect_files.empty()) {
    throw Error::bad_input("--expect takes the place of the reference, so give one model with it, not two");
  }
  if (!caller.reference && job.expect_files.empty() && is_lks_file(job.model.path)) {
    throw Error::bad_input("{} is a converted model, which cannot be the reference", job.model.path)
        .add_line(format_text("Try `lockstep verify SOURCE {}`, or add --inputs and --expect.", job.model.path));
  }
  if (job.engine != kNativeEngine && job.other.empty() && job.expect_files.empty()) {
    throw Error::bad_input("--engine {} runs the other side, but there is none", job.engine)
        .add_line(format_text("Try `lockstep verify net.pt net.onnx --engine {}`.", job.engine));
  }
}

JobResult verify_alone(const VerifyJob& job, const JobSetup& setup) {
  if (is_for_engine_alone(job.model.path, job.engine)) {
    ModelInputs inputs;
    for (const auto& [name, tensor] : setup.inputs().files.at(0).tensors) inputs.push_back({name, type_of(tensor)});
    inputs = as_specified(std::move(inputs), setup.inputs().specs);
    return {.report = setup.check_recorded(*setup.open_unread(job.engine, job.model.path, inputs))};
  }
  if (!setup.caller().reference && is_lks_file(job.model.path)) {
    const Subject stored{.label = job.model.path, .graph = shared(read_lks(job.model.path))};
    return {.report = setup.check_recorded(*setup.open_converted(job.engine, stored))};
  }
  const SourceModel source = setup.source(job.model);
  if (job.engine != kNativeEngine)
    return {.report = setup.check_recorded(*setup.open_other(job.engine, source, setup.graph_of(source)))};
  return convert_and_check(setup, source, [](const Model& model) { return Stored{shared(as_stored(model))}; });
}

JobResult verify_pair(const VerifyJob& job, const JobSetup& setup) {
  const auto against = [&](const Reference& reference, const std::unique_ptr<Engine>& other) {
    return JobResult{.report = setup.check(*reference.engine, *other)};
  };
  if (const std::optional<LiveModel>& live = setup.caller().other) {
    const Reference reference = setup.open_reference(job.model, ModelInputs());
    const ModelInputs inputs = in_dtypes_of(live->inputs, reference.inputs());
    return against(reference, setup.open_live(*live, inputs, reference.described));
  }
  if (is_for_engine_alone(job.other, job.engine)) {
    const Reference reference = setup.open_reference(job.model, ModelInputs());
    return against(reference, setup.open_unread(job.engine, job.other, reference.inputs()));
  }
  if (is_lks_file(job.other)) {
    const Subject stored{.label = job.other, .graph = shared(read_lks(job.other))};
    return against(setup.open_reference(job.model, stored.graph->inputs), setup.open_converted(job.engine, stored));
  }
  ModelOptions other_options = job.model;
  other_options.path = job.other;
  if (detect_format(job.other) != SourceFormat::TorchScript) other_options.method = ModelOptions().method;
  const Program other_program = setup.read(other_options);
  const Reference reference = setup.open_reference(job.model, other_program.stated_inputs);
  const SourceModel other = bind_beside(other_program, reference.described, reference.inputs());
  if (job.engine != kNativeEngine)
    return against(reference, setup.open_other(job.engine, other, setup.graph_of(other)));
  const Conversion conversion = setup.convert(other);
  if (!conversion.model) return {.unsupported = conversion.unsupported};
  return against(reference, setup.open_other(job.engine, other, shared(as_stored(*conversion.model))));
}

}  // namespace

JobResult run_job(const VerifyJob& job, const Progress& progress) {
  const JobSetup setup(job, progress);
  check_sides(job, setup.caller());
  if (!job.actual_files.empty()) {
    const TensorFiles dumps(job.actual_files);
    return {.report = setup.check_dumps(*setup.open_reference(job.model, ModelInputs()).engine, dumps)};
  }
  return job.other.empty() ? verify_alone(job, setup) : verify_pair(job, setup);
}

}  // namespace lockstep

#include <algorithm>
#include <filesystem>

#include "app/job_setup.h"
#include "app/verification_record.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

JobResult convert_to_onnx(const ConvertJob& job, const JobSetup& setup) {
  std::optional<OnnxOutput> onnx;
  const auto store = [&](const Model& model) { return Stored{shared(model), &onnx.emplace(job, model)}; };
  std::optional<SourceModel> source;
  if (setup.caller().reference || !is_lks_file(job.model.path)) source.emplace(setup.source(job.model));
  const auto names_a_size = [](const InputSpec& spec) {
    return spec.tensor() && !is_constant(spec.tensor()->type.shape);
  };
  if (!source && std::ranges::any_of(setup.inputs().specs, names_a_size)) {
    throw Error::bad_input("the dynamic sizes of {} were chosen at its conversion", job.model.path)
        .add_line("Leave them out to keep those, or write ONNX from its source.");
  }
  JobResult result;
  if (!source || job.skip_verify) {
    const Conversion conversion = source ? setup.convert(*source) : Conversion{read_lks(job.model.path)};
    if (!conversion.model) return {.unsupported = conversion.unsupported};
    const Stored stored = store(*conversion.model);
    result = {.unsupported = onnx->unsupported(), .warnings = setup.warnings()};
    if (result.unsupported.empty() && !job.skip_verify) result.report = setup.check_conversion(job.model.path, stored);
  } else {
    result = convert_and_check(setup, *source, store);
  }
  if (result.exit_code() == ExitCode::Done) onnx.value().commit(result);
  return result;
}

}  // namespace

std::string ConvertJob::destination() const {
  if (!output.empty()) return output;
  const char* const extension = writes_onnx() ? ".onnx" : ".lks";
  if (is_pretrained(model.path)) return pretrained_stem(model.path) + extension;
  return std::filesystem::path(model.path).replace_extension(extension);
}

JobResult run_job(const ConvertJob& job, const Progress& progress) {
  const JobSetup setup(job, progress);
  if (job.writes_onnx()) return convert_to_onnx(job, setup);
  if (!setup.caller().reference && is_lks_file(job.model.path))
    throw Error::bad_input("{} is a converted model already", job.model.path);
  const SourceModel source = setup.source(job.model);
  std::optional<OutputFile> file;
  JobResult result;
  if (job.skip_verify) {
    const Conversion conversion = setup.convert(source);
    if (!conversion.model) return {.unsupported = conversion.unsupported};
    write_lks(file.emplace(job.destination()), *conversion.model, setup.generation_settings());
    result.warnings = setup.warnings();
  } else {
    result = convert_and_check(setup, source, [&](const Model& model) {
      write_lks(file.emplace(job.destination()), model, setup.generation_settings());
      return Stored{shared(read_lks(file->temporary_path()))};
    });
    if (!result.report || !passes(result.report->verdict)) return result;
    record_verification(file.value(), verification_record(*result.report, job.runtime.device));
  }
  result.written = job.destination();
  result.written_bytes = static_cast<int64_t>(std::filesystem::file_size(file.value().temporary_path()));
  file.value().commit();
  return result;
}

}  // namespace lockstep

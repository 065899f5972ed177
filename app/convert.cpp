#include <algorithm>
#include <filesystem>

#include "app/job_setup.h"
#include "app/own_files.h"
#include "app/precision_job.h"
#include "app/verification_record.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

/// For a `.lks` file, whose reference is Lockstep's own run of it.
JobResult convert_again(const ConvertJob& job, const JobSetup& setup, const Store& store) {
  if (!job.writes_onnx() && !job.precision) throw Error::bad_input("{} is a converted model already", job.model.path);
  const auto names_a_size = [](const InputSpec& spec) {
    return spec.tensor() && !is_constant(spec.tensor()->type.shape);
  };
  if (std::ranges::any_of(setup.inputs().specs, names_a_size)) {
    throw Error::bad_input("the dynamic sizes of {} were chosen at its conversion", job.model.path)
        .add_line("Leave them out to keep those, or convert its source.");
  }
  const Stored stored = store(read_lks(job.model.path));
  JobResult result = {.unsupported = stored.unsupported()};
  if (result.unsupported.empty() && !job.skip_verify) result.report = setup.check_conversion(job.model.path, stored);
  return result;
}

bool starts_from_lks(const ConvertJob& job, const JobSetup& setup) {
  return !setup.caller().reference && is_lks_file(job.model.path);
}

std::string generation_settings(const ConvertJob& job, const JobSetup& setup) {
  if (!starts_from_lks(job, setup)) return setup.generation_settings();
  return read_generation(MappedFile(job.model.path)).value_or("");
}

JobResult convert_into(const ConvertJob& job, const JobSetup& setup, const Store& store) {
  if (starts_from_lks(job, setup)) return convert_again(job, setup, store);
  const SourceModel source = setup.source(job.model);
  if (!job.skip_verify) return convert_and_check(setup, source, store);
  const Conversion conversion = setup.convert(source);
  if (!conversion.model) return {.unsupported = conversion.unsupported};
  return {.unsupported = store(*conversion.model).unsupported(), .warnings = setup.warnings()};
}

void commit(OutputFile& file, const ConvertJob& job, JobResult& result) {
  if (result.report) record_verification(file, verification_record(*result.report, job.runtime.device));
  result.written = job.destination();
  result.written_bytes = static_cast<int64_t>(std::filesystem::file_size(file.temporary_path()));
  file.commit();
}

/// Beside a model often lies PyTorch's own export, under the very name that ours would get.
void require_own_or_absent(const std::string& path) {
  if (is_own_onnx(path)) return;
  throw Error::bad_input("{} exists, and Lockstep did not write it", path)
      .add_line("Name another file with -o, or this one to replace it.");
}

}  // namespace

std::string ConvertJob::destination() const {
  if (!output.empty()) return output;
  const char* const extension = writes_onnx() ? ".onnx" : ".lks";
  if (is_pretrained(model.path)) return pretrained_stem(model.path) + extension;
  return std::filesystem::path(model.path).replace_extension(extension);
}

JobResult run_job(const ConvertJob& job, const Progress& progress) {
  if (job.output.empty() && job.writes_onnx()) require_own_or_absent(job.destination());
  JobSetup setup(job, progress);
  std::optional<OnnxOutput> onnx;
  std::optional<OutputFile> lks;
  const Store store = [&](const Model& model) {
    if (job.writes_onnx()) return Stored{shared(model), &onnx.emplace(job, model)};
    write_lks(lks.emplace(job.destination()), model, generation_settings(job, setup));
    return job.skip_verify ? Stored() : Stored{shared(read_lks(lks->temporary_path()))};
  };
  const auto convert = [&](const Store& into) { return convert_into(job, setup, into); };
  JobResult result = job.precision ? convert_to_fewer_bits(job, setup, progress, store, convert) : convert(store);
  if (result.exit_code() == ExitCode::Done) onnx ? onnx->commit(result) : commit(lks.value(), job, result);
  return result;
}

}  // namespace lockstep

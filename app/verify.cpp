#include "app/verify.h"

#include <filesystem>

#include "app/source_model.h"
#include "converter/read.h"
#include "runtime/lks_file.h"

namespace lockstep {
namespace {

/// Reading and converting come before the steps that the parity engine counts.
constexpr int kOwnSteps = 2;
constexpr int kLikelySteps = 6;

/// A job's files and device, opened before the slow work so that a wrong argument fails at once.
class Setup {
 public:
  Setup(const CheckedJob& job, const Progress& progress)
      : inputs_(job.model), recorded_(read_tensor_files(job.expect_files)), options_(job.verify), progress_(progress) {
    options_.session = open_runtime(job.runtime);
    options_.seed = job.runtime.seed;
    options_.stream = job.runtime.stream;
    options_.threads = job.runtime.device_options.threads;
    options_.inputs = inputs_.files;
    if (!job.cotangents_file.empty()) options_.cotangents = read_any_tensor_file(job.cotangents_file);
    if (progress) {
      options_.on_progress = [progress](int done, int total, const std::string& step) {
        progress(kOwnSteps + done, kOwnSteps + total, step);
      };
    }
  }

  const GivenInputs& inputs() const { return inputs_; }
  const VerifyOptions& options() const { return options_; }
  const std::vector<GivenTensors>& recorded() const { return recorded_; }

  Program read(const ModelOptions& model) const {
    if (progress_) progress_(0, kLikelySteps, "reading " + model.path);
    return read_source(model);
  }

  Conversion convert(const SourceModel& source) const {
    if (progress_) progress_(1, kLikelySteps, "converting " + source.program.path);
    return lockstep::convert(source.program, source.signature);
  }

  /// Against the recorded outputs where there are some, and else against the source.
  Report check(const SourceModel& source, const NativeSide& native) const {
    return recorded_.empty() ? verify(source.side(), native, options_) : verify(recorded_, native, options_);
  }

 private:
  GivenInputs inputs_;
  std::vector<GivenTensors> recorded_;
  VerifyOptions options_;
  Progress progress_;
};

/// Binds one of two models that are to take the same tensors. The user's description may fit only `peer`,
/// the other one, whose inputs may have other names; and without one, only `peer` may state its inputs.
SourceModel bind_beside(const Program& program, const GivenInputs& inputs, const std::vector<ModelInput>& peer) {
  GivenInputs by_position = inputs;
  by_position.files.clear();
  by_position.specs.clear();
  for (const ModelInput& input : peer) by_position.specs.push_back({.value = TensorSpec{input.type, input.range}});

  const bool user_first = !inputs.specs.empty() || peer.empty();
  try {
    return {program, user_first ? inputs : by_position};
  } catch (const Error& first) {
    if (first.code() != ExitCode::BadInput || peer.empty()) throw;
    try {
      return {program, user_first ? by_position : inputs};
    } catch (const Error&) {
      throw first;
    }
  }
}

/// The reference goes by its own file and the user's words. Only where both are silent does the other side count.
SourceModel bind_reference(Program program, const GivenInputs& inputs, const std::vector<ModelInput>& other) {
  const bool is_described = !inputs.empty() || !program.stated_inputs.empty();
  return is_described ? SourceModel(std::move(program), inputs) : bind_beside(program, inputs, other);
}

void check_sides(const VerifyJob& job) {
  if (!job.other.empty() && !job.expect_files.empty()) {
    throw Error::bad_input("--expect takes the place of the reference, so give one model with it, not two");
  }
  if (is_lks_file(job.model.path) && job.expect_files.empty()) {
    throw Error::bad_input("{} is a converted model, which cannot be the reference", job.model.path)
        .add_line(format_text("Try `lockstep verify SOURCE {}`, or add --inputs and --expect.", job.model.path));
  }
  if (!job.use_onnxruntime) return;
  if (job.other.empty() && job.expect_files.empty()) {
    throw Error::bad_input("--engine onnxruntime runs the other side, but there is none")
        .add_line("Try `lockstep verify net.pt net.onnx --engine onnxruntime`.");
  }
  const std::string& path = job.other.empty() ? job.model.path : job.other;
  if (const SourceFormat format = detect_format(path); format != SourceFormat::Onnx) {
    throw Error::bad_input("--engine onnxruntime needs an ONNX model, but {} is a {} model", path, format);
  }
}

Outcome verify_alone(const VerifyJob& job, const Setup& setup) {
  if (is_lks_file(job.model.path)) {
    return {.report = verify(setup.recorded(), NativeSide{read_lks(job.model.path), job.model.path}, setup.options())};
  }
  const SourceModel source(setup.read(job.model), setup.inputs());
  if (job.use_onnxruntime) return {.report = verify(setup.recorded(), source.side(), setup.options())};
  const Conversion conversion = setup.convert(source);
  if (!conversion.model) return {.unsupported = conversion.unsupported};
  const std::string label = job.expect_files.empty() ? "" : job.model.path;
  return {.report = setup.check(source, {as_stored(*conversion.model), label})};
}

Outcome verify_pair(const VerifyJob& job, const Setup& setup) {
  if (is_lks_file(job.other)) {
    const NativeSide native{read_lks(job.other), job.other};
    const SourceModel reference = bind_reference(setup.read(job.model), setup.inputs(), native.model.inputs);
    return {.report = setup.check(reference, native)};
  }
  ModelOptions other_options = job.model;
  other_options.path = job.other;
  if (detect_format(job.other) != SourceFormat::TorchScript) other_options.method = ModelOptions().method;
  const Program other_program = setup.read(other_options);
  const SourceModel reference = bind_reference(setup.read(job.model), setup.inputs(), other_program.stated_inputs);
  const SourceModel other = bind_beside(other_program, setup.inputs(), reference.signature.inputs);
  if (job.use_onnxruntime) return {.report = verify(reference.side(), other.side(), setup.options())};
  const Conversion conversion = setup.convert(other);
  if (!conversion.model) return {.unsupported = conversion.unsupported};
  return {.report = setup.check(reference, {as_stored(*conversion.model), job.other})};
}

}  // namespace

std::string ConvertJob::destination() const {
  return output.empty() ? std::filesystem::path(model.path).replace_extension(".lks").string() : output;
}

ExitCode Outcome::exit_code() const {
  if (!unsupported.empty()) return ExitCode::Unsupported;
  return report ? lockstep::exit_code(report->verdict) : ExitCode::Done;
}

Outcome run_job(const ConvertJob& job, const Progress& progress) {
  const Setup setup(job, progress);
  if (is_lks_file(job.model.path)) throw Error::bad_input("{} is a converted model already", job.model.path);
  const SourceModel source(setup.read(job.model), setup.inputs());
  Conversion conversion = setup.convert(source);
  if (!conversion.model) return {.unsupported = conversion.unsupported};

  OutputFile file(job.destination());
  write_lks(file, *conversion.model);
  conversion.model.reset();
  Outcome outcome;
  if (!job.skip_verify) {
    const std::string label = job.expect_files.empty() ? "" : job.model.path;
    outcome.report = setup.check(source, {read_lks(file.temporary_path()), label});
    if (!passes(outcome.report->verdict)) return outcome;
  }
  outcome.written = job.destination();
  outcome.written_bytes = static_cast<int64_t>(std::filesystem::file_size(file.temporary_path()));
  file.commit();
  return outcome;
}

Outcome run_job(const VerifyJob& job, const Progress& progress) {
  const Setup setup(job, progress);
  check_sides(job);
  return job.other.empty() ? verify_alone(job, setup) : verify_pair(job, setup);
}

}  // namespace lockstep

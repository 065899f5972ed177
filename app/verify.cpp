#include "app/verify.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "app/source_model.h"
#include "app/verification_record.h"
#include "converter/read.h"
#include "converter/training_mode.h"
#include "parity/engines/recorded/recorded_engine.h"
#include "runtime/lks_file.h"

namespace lockstep {
namespace {

/// Reading and converting come before the steps that the parity engine counts.
constexpr int kOwnSteps = 2;
constexpr int kLikelySteps = 6;

using SharedModel = std::shared_ptr<const Model>;

SharedModel shared(Model model) { return std::make_shared<const Model>(std::move(model)); }

/// A job's files and device, opened before the slow work so that a wrong argument fails at once.
class Setup {
 public:
  Setup(const CheckedJob& job, const Progress& progress)
      : inputs_(job.model),
        recorded_(read_tensor_files(job.expect_files)),
        options_(job.verify),
        progress_(progress),
        request_{.threads = job.runtime.device_options.threads,
                 .session = open_runtime(job.runtime),
                 .stream = job.runtime.stream},
        reference_device_(job.reference_device) {
    options_.seed = job.runtime.seed;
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

  Program read(const ModelOptions& model) const {
    if (progress_) progress_(0, kLikelySteps, "reading " + model.path);
    Program program = read_source(model);
    if (const std::optional<std::string> warning = training_mode_warning(program)) warnings_.insert(*warning);
    return program;
  }

  /// About the models that have been read.
  std::vector<std::string> warnings() const { return {warnings_.begin(), warnings_.end()}; }

  Conversion convert(const SourceModel& source) const {
    if (progress_) progress_(1, kLikelySteps, "converting " + source.program.path);
    return lockstep::convert(source.program, source.signature);
  }

  /// The graph that steers the trials of a model which another engine runs. It may be null.
  SharedModel graph_of(const SourceModel& source) const {
    try {
      std::optional<Model> model = convert(source).model;
      return model ? shared(std::move(*model)) : nullptr;
    } catch (const Error& error) {
      if (error.code() == ExitCode::Internal) throw;
      return nullptr;
    }
  }

  std::unique_ptr<Engine> open_reference(const SourceModel& source, SharedModel graph) const {
    EngineRequest request = request_for(source, std::move(graph));
    request.role = Role::Reference;
    request.device = reference_device_;
    return open_engine(source.own_engine(), request);
  }

  std::unique_ptr<Engine> open_other(const std::string& engine, const SourceModel& source, SharedModel graph) const {
    return open_engine(engine, request_for(source, std::move(graph)));
  }

  std::unique_ptr<Engine> open_converted(const std::string& engine, Subject subject) const {
    EngineRequest request = request_;
    request.subject = std::move(subject);
    request.subject.inputs = request.subject.graph->inputs;
    return open_engine(engine, request);
  }

  Report check(Engine& reference, Engine& other) const {
    Report report = verify(reference, other, options_);
    report.warnings.insert(report.warnings.begin(), warnings_.begin(), warnings_.end());
    return report;
  }

  Report check_recorded(Engine& other) const { return check(*open_recording(recorded_, other, options_), other); }

  /// Against the recorded outputs where there are some, and else against the source.
  Report check_conversion(const SourceModel& source, const SharedModel& graph) const {
    if (!recorded_.empty()) return check_recorded(*open_other(kNativeEngine, source, graph));
    const std::unique_ptr<Engine> reference = open_reference(source, graph);
    return check(*reference, *open_converted(kNativeEngine, {.graph = graph, .source = reference.get()}));
  }

 private:
  EngineRequest request_for(const SourceModel& source, SharedModel graph) const {
    EngineRequest request = request_;
    request.subject = source.subject();
    request.subject.graph = std::move(graph);
    request.program = &source.program;
    request.signature = &source.signature;
    return request;
  }

  GivenInputs inputs_;
  std::vector<GivenTensors> recorded_;
  VerifyOptions options_;
  Progress progress_;
  EngineRequest request_;
  std::string reference_device_;
  mutable std::set<std::string> warnings_;
};

/// Binds one of two models that are to take the same tensors. The user's description may fit only `peer`,
/// the other one, whose inputs may have other names; and without one, only `peer` may state its inputs.
SourceModel bind_beside(const Program& program, const GivenInputs& inputs, const std::vector<ModelInput>& peer) {
  GivenInputs by_position = inputs;
  by_position.files.clear();
  by_position.specs.clear();
  for (size_t i = 0; i < peer.size(); ++i) {
    TensorType type = peer[i].type;
    // A port may hold its floats in another width.
    const std::vector<ModelInput>& stated = program.stated_inputs;
    if (stated.size() == peer.size() && is_floating(type.dtype) && is_floating(stated[i].type.dtype))
      type.dtype = stated[i].type.dtype;
    by_position.specs.push_back({.value = TensorSpec{type, peer[i].range}});
  }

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

/// A trace states no dynamic sizes, so it takes those that the other side claims, with its own sizes as examples.
SourceModel with_dynamic_axes_of(const std::vector<ModelInput>& other, SourceModel trace, const GivenInputs& inputs) {
  GivenInputs described = inputs;
  std::map<std::string, Expr> symbols;
  const std::vector<ModelInput>& own = trace.signature.inputs;
  for (size_t i = 0; i < own.size(); ++i) {
    TensorType type = own[i].type;
    auto peer = std::ranges::find(other, own[i].name, &ModelInput::name);
    if (peer == other.end() && own.size() == other.size()) peer = other.begin() + static_cast<int64_t>(i);
    for (int64_t axis = 0; peer != other.end() && peer->type.rank() == type.rank() && axis < type.rank(); ++axis) {
      const std::string* name = peer->type.shape[axis].symbol_name();
      if (name == nullptr || !type.shape[axis].is_constant()) continue;
      const int64_t size = type.shape[axis].integer();
      const Expr& symbol = symbols.try_emplace(*name, Expr::size_symbol(*name, size)).first->second;
      if (symbol.example().value().is(size)) type.shape[axis] = symbol;
    }
    described.specs.push_back({own[i].name, TensorSpec{type, own[i].range}});
  }
  return symbols.empty() ? std::move(trace) : SourceModel(std::move(trace.program), described);
}

/// The reference goes by its own file and the user's words. Only where both are silent does the other side count.
SourceModel bind_reference(Program program, const GivenInputs& inputs, const std::vector<ModelInput>& other) {
  if (inputs.empty() && program.stated_inputs.empty()) return bind_beside(program, inputs, other);
  const bool states_no_axes = inputs.specs.empty() && (program.traced || program.stated_inputs.empty());
  SourceModel reference(std::move(program), inputs);
  return states_no_axes ? with_dynamic_axes_of(other, std::move(reference), inputs) : std::move(reference);
}

void check_sides(const VerifyJob& job) {
  if (!job.other.empty() && !job.expect_files.empty()) {
    throw Error::bad_input("--expect takes the place of the reference, so give one model with it, not two");
  }
  if (is_lks_file(job.model.path) && job.expect_files.empty()) {
    throw Error::bad_input("{} is a converted model, which cannot be the reference", job.model.path)
        .add_line(format_text("Try `lockstep verify SOURCE {}`, or add --inputs and --expect.", job.model.path));
  }
  if (job.engine != kNativeEngine && job.other.empty() && job.expect_files.empty()) {
    throw Error::bad_input("--engine {} runs the other side, but there is none", job.engine)
        .add_line(format_text("Try `lockstep verify net.pt net.onnx --engine {}`.", job.engine));
  }
}

Outcome verify_alone(const VerifyJob& job, const Setup& setup) {
  if (is_lks_file(job.model.path)) {
    const Subject stored{.label = job.model.path, .graph = shared(read_lks(job.model.path))};
    return {.report = setup.check_recorded(*setup.open_converted(job.engine, stored))};
  }
  const SourceModel source(setup.read(job.model), setup.inputs());
  if (job.engine != kNativeEngine)
    return {.report = setup.check_recorded(*setup.open_other(job.engine, source, setup.graph_of(source)))};
  const Conversion conversion = setup.convert(source);
  if (!conversion.model) return {.unsupported = conversion.unsupported};
  return {.report = setup.check_conversion(source, shared(as_stored(*conversion.model)))};
}

Outcome verify_pair(const VerifyJob& job, const Setup& setup) {
  const auto against = [&](const SourceModel& reference, const std::unique_ptr<Engine>& other) {
    return Outcome{.report = setup.check(*setup.open_reference(reference, setup.graph_of(reference)), *other)};
  };
  if (is_lks_file(job.other)) {
    const Subject stored{.label = job.other, .graph = shared(read_lks(job.other))};
    return against(bind_reference(setup.read(job.model), setup.inputs(), stored.graph->inputs),
                   setup.open_converted(job.engine, stored));
  }
  ModelOptions other_options = job.model;
  other_options.path = job.other;
  if (detect_format(job.other) != SourceFormat::TorchScript) other_options.method = ModelOptions().method;
  const Program other_program = setup.read(other_options);
  const SourceModel reference = bind_reference(setup.read(job.model), setup.inputs(), other_program.stated_inputs);
  const SourceModel other = bind_beside(other_program, setup.inputs(), reference.signature.inputs);
  if (job.engine != kNativeEngine)
    return against(reference, setup.open_other(job.engine, other, setup.graph_of(other)));
  const Conversion conversion = setup.convert(other);
  if (!conversion.model) return {.unsupported = conversion.unsupported};
  return against(reference, setup.open_other(job.engine, other, shared(as_stored(*conversion.model))));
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
    outcome.report = setup.check_conversion(source, shared(read_lks(file.temporary_path())));
    if (!passes(outcome.report->verdict)) return outcome;
    record_verification(file, verification_record(*outcome.report, job.runtime.device));
  } else {
    outcome.warnings = setup.warnings();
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

#include "app/verify.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "app/onnx_output.h"
#include "app/shared_inputs.h"
#include "app/verification_record.h"
#include "converter/read.h"
#include "converter/training_mode.h"
#include "core/sizes/bindings.h"
#include "ops/build.h"
#include "parity/engines/recorded/recorded_engine.h"
#include "parity/engines/remote/caller.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

/// Reading and converting come before the steps that the parity engine counts.
constexpr int kOwnSteps = 2;
constexpr int kLikelySteps = 6;

using SharedModel = std::shared_ptr<const Model>;

SharedModel shared(Model model) { return std::make_shared<const Model>(std::move(model)); }

/// A conversion as its users will have it.
struct Stored {
  SharedModel graph;
  /// The file that is run in place of the graph, if any.
  const OnnxOutput* onnx = nullptr;
};

/// The reference of a pair.
struct Reference {
  /// The user's description of the inputs, with all that the other side is to follow.
  GivenInputs described;
  /// What the engine reads; null for a live model.
  std::unique_ptr<const SourceModel> source;
  std::unique_ptr<Engine> engine;

  const ModelInputs& inputs() const { return engine->subject().inputs; }
};

/// A job's files and device, opened before the slow work so that a wrong argument fails at once.
class Setup {
 public:
  Setup(const CheckedJob& job, const Progress& progress)
      : inputs_(job.model),
        recorded_(job.expect_files),
        options_(job.verify),
        progress_(progress),
        request_{.threads = job.runtime.device_options.threads,
                 .session = open_runtime(job.runtime),
                 .stream = job.runtime.stream},
        reference_device_(job.reference_device),
        caller_(job.caller.empty() ? Caller() : meet_caller(job.caller)) {
    options_.seed = job.runtime.seed;
    options_.threads = job.runtime.device_options.threads;
    options_.inputs = inputs_.files;
    options_.example_count = caller_.next_example ? caller_.example_count : static_cast<int>(inputs_.all->size());
    if (!job.cotangents_file.empty()) options_.cotangents = read_any_tensor_file(job.cotangents_file);
    if (progress) {
      options_.on_progress = [progress](int done, int total, const std::string& step) {
        progress(kOwnSteps + done, kOwnSteps + total, step);
      };
    }
  }

  Setup(const VerifyJob& job, const Progress& progress) : Setup(static_cast<const CheckedJob&>(job), progress) {
    request_.options = job.engine_options;
    request_.timeout_seconds = job.timeout_seconds;
  }

  const GivenInputs& inputs() const { return inputs_; }
  const Caller& caller() const { return caller_; }

  /// The model to convert, which for a live one is its capture.
  SourceModel source(ModelOptions model) const {
    if (caller_.reference) model.path = caller_.reference->capture;
    return {read(model), inputs_};
  }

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

  std::unique_ptr<Engine> open_reference(const SourceModel& source, SharedModel graph, Engine* live = nullptr) const {
    EngineRequest request = request_for(source, std::move(graph));
    request.subject.source = live;
    request.role = Role::Reference;
    request.device = reference_device_;
    return open_engine(source.own_engine(), request);
  }

  /// `other` are the inputs that the other side states.
  Reference open_reference(const ModelOptions& model, const ModelInputs& other) const {
    if (!caller_.reference) {
      GivenInputs described = inputs_;
      auto source = std::make_unique<const SourceModel>(bind_reference(read(model), described, other));
      std::unique_ptr<Engine> engine = open_reference(*source, graph_of(*source));
      return {std::move(described), std::move(source), std::move(engine)};
    }
    ModelInputs inputs = as_specified(caller_.reference->inputs, inputs_.specs);
    if (caller_.leaves_axes_open) inputs = with_dynamic_axes_of(other, inputs);
    const GivenInputs described = caller_.leaves_axes_open ? with_types_of(inputs, inputs_) : inputs_;
    return {described, nullptr, open_live(*caller_.reference, inputs, described)};
  }

  std::unique_ptr<Engine> open_live(const LiveModel& live, const ModelInputs& inputs,
                                    const GivenInputs& described) const {
    Subject subject{live.label, inputs};
    try {
      if (!live.capture.empty()) {
        const SourceModel capture = bind_beside(read({.path = live.capture}), described, inputs);
        subject.graph = graph_of(capture);
        subject.graph_may_lack_branches = capture.program.traced;
      }
    } catch (const Error& error) {
      if (error.code() == ExitCode::Internal) throw;
    }
    if (subject.graph && !are_same_inputs(inputs, subject.graph->inputs)) subject.graph = nullptr;
    return live.open(std::move(subject));
  }

  /// For a file that the engine alone reads.
  std::unique_ptr<Engine> open_unread(const std::string& engine, const std::string& path, ModelInputs inputs) const {
    EngineRequest request = request_;
    request.subject = {path, std::move(inputs)};
    return open_engine(engine, request);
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
    VerifyOptions options = options_;
    if (inputs_.all->size() > 1 || caller_.next_example) {
      options.examples = [this, next = inputs_.files.size()]() mutable -> std::optional<GivenTensors> {
        if (next < inputs_.all->size()) return inputs_.all->read(next++);
        return caller_.next_example ? caller_.next_example() : std::nullopt;
      };
    }
    Report report = verify(reference, other, options);
    report.warnings.insert(report.warnings.begin(), warnings_.begin(), warnings_.end());
    return report;
  }

  Report check_recorded(Engine& other) const {
    return check(*open_recording(recorded_, Role::Reference, other, options_), other);
  }

  Report check_dumps(Engine& reference, const TensorFiles& dumps) const {
    return check(reference, *open_recording(dumps, Role::Other, reference, options_));
  }

  /// Against the recorded outputs where there are some, and else against the source or the live model behind it.
  Report check_conversion(const SourceModel& source, const Stored& stored, const std::vector<Expr>& refused) const {
    const SharedModel& graph = stored.graph;
    if (recorded_.size() > 0)
      return check_recorded(stored.onnx ? *open_stored(stored, {}) : *open_other(kNativeEngine, source, graph));
    if (caller_.reference) return check_capture(*caller_.reference, source, stored, refused);
    const std::unique_ptr<Engine> reference = open_reference(source, graph);
    // The values of an ONNX file are not those of the source, instruction for instruction.
    return check(*reference, *open_stored(stored, {.source = stored.onnx ? nullptr : reference.get()}));
  }

  /// The same for what was written from the `.lks` file at `path`.
  Report check_conversion(const std::string& path, const Stored& stored) const {
    const std::unique_ptr<Engine> other = open_stored(stored, {});
    if (recorded_.size() > 0) return check_recorded(*other);
    return check(*open_converted(kNativeEngine, {.label = path, .graph = stored.graph}), *other);
  }

 private:
  std::unique_ptr<Engine> open_stored(const Stored& stored, Subject subject) const {
    subject.graph = stored.graph;
    if (stored.onnx == nullptr) return open_converted(kNativeEngine, std::move(subject));
    return stored.onnx->open({.subject = std::move(subject), .threads = request_.threads});
  }

  Report check_capture(const LiveModel& live, const SourceModel& capture, const Stored& stored,
                       const std::vector<Expr>& refused) const {
    const SharedModel& graph = stored.graph;
    const std::unique_ptr<Engine> module = live.open({.label = live.label, .inputs = graph->inputs, .graph = graph});
    const std::unique_ptr<Engine> captured = open_reference(capture, graph, module.get());
    Subject converted{.size_conditions = capture.signature.size_conditions, .source = captured.get()};
    for (const Expr& sizes : refused) converted.size_conditions.push_back(!sizes);
    return check(*module, *open_stored(stored, converted));
  }

  EngineRequest request_for(const SourceModel& source, SharedModel graph) const {
    EngineRequest request = request_;
    request.subject = source.subject();
    request.subject.graph = std::move(graph);
    request.program = &source.program;
    request.signature = &source.signature;
    return request;
  }

  GivenInputs inputs_;
  TensorFiles recorded_;
  VerifyOptions options_;
  Progress progress_;
  EngineRequest request_;
  std::string reference_device_;
  Caller caller_;
  mutable std::set<std::string> warnings_;
};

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

using Store = std::function<Stored(const Model&)>;

/// `sizes` less what holds at the example too. That is not why two models part there, so a guard must not rely on it.
Expr apart_from_example(Expr sizes, const ModelInputs& inputs) {
  for (const ModelInput& input : inputs) {
    for (const Expr& symbol : symbols_in(product(input.type.shape))) {
      Bindings example;
      example.set(*symbol.symbol_name(), symbol.example().value());
      if (const Expr rest = example.substitute(sizes); !provably(!rest)) sizes = rest;
    }
  }
  return sizes;
}

/// Where a live module and its capture part at a size of 0 or 1, a guard keeps the conversion from that size.
JobResult convert_and_check(const Setup& setup, const SourceModel& source, const Store& store) {
  for (std::vector<Expr> refused;;) {
    Conversion conversion = setup.convert(source);
    if (!conversion.model) return {.unsupported = conversion.unsupported};
    for (const Expr& sizes : refused)
      ops::decide(*conversion.model->graph, !sizes, "the module does something else than its capture there", true);
    const Stored stored = store(*std::exchange(conversion.model, std::nullopt));
    if (stored.onnx && !stored.onnx->unsupported().empty()) return {.unsupported = stored.onnx->unsupported()};
    Report report = setup.check_conversion(source, stored, refused);

    const Expr parting = apart_from_example(report.parting_sizes.value_or(false), source.signature.inputs);
    const auto is_parting = [&](const Expr& sizes) { return identical(sizes, parting); };
    if (parting.is_constant() || std::ranges::any_of(refused, is_parting)) {
      for (const Expr& sizes : refused) {
        report.warnings.push_back(
            format_text("The module and its capture part where {}, so the conversion refuses such sizes.", sizes));
      }
      return {.report = std::move(report)};
    }
    refused.push_back(parting);
    setup.caller().rewind();
  }
}

JobResult verify_alone(const VerifyJob& job, const Setup& setup) {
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

JobResult verify_pair(const VerifyJob& job, const Setup& setup) {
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

JobResult convert_to_onnx(const ConvertJob& job, const Setup& setup) {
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
  JobResult outcome;
  if (!source || job.skip_verify) {
    const Conversion conversion = source ? setup.convert(*source) : Conversion{read_lks(job.model.path)};
    if (!conversion.model) return {.unsupported = conversion.unsupported};
    const Stored stored = store(*conversion.model);
    outcome = {.unsupported = onnx->unsupported(), .warnings = setup.warnings()};
    if (outcome.unsupported.empty() && !job.skip_verify)
      outcome.report = setup.check_conversion(job.model.path, stored);
  } else {
    outcome = convert_and_check(setup, *source, store);
  }
  if (outcome.exit_code() == ExitCode::Done) onnx.value().commit(outcome);
  return outcome;
}

}  // namespace

std::string ConvertJob::destination() const {
  return output.empty() ? std::filesystem::path(model.path).replace_extension(writes_onnx() ? ".onnx" : ".lks").string()
                        : output;
}

ExitCode JobResult::exit_code() const {
  if (!unsupported.empty()) return ExitCode::Unsupported;
  return report ? lockstep::exit_code(report->verdict) : ExitCode::Done;
}

JobResult run_job(const ConvertJob& job, const Progress& progress) {
  const Setup setup(job, progress);
  if (job.writes_onnx()) return convert_to_onnx(job, setup);
  if (!setup.caller().reference && is_lks_file(job.model.path))
    throw Error::bad_input("{} is a converted model already", job.model.path);
  const SourceModel source = setup.source(job.model);
  std::optional<OutputFile> file;
  JobResult outcome;
  if (job.skip_verify) {
    const Conversion conversion = setup.convert(source);
    if (!conversion.model) return {.unsupported = conversion.unsupported};
    write_lks(file.emplace(job.destination()), *conversion.model);
    outcome.warnings = setup.warnings();
  } else {
    outcome = convert_and_check(setup, source, [&](const Model& model) {
      write_lks(file.emplace(job.destination()), model);
      return Stored{shared(read_lks(file->temporary_path()))};
    });
    if (!outcome.report || !passes(outcome.report->verdict)) return outcome;
    record_verification(file.value(), verification_record(*outcome.report, job.runtime.device));
  }
  outcome.written = job.destination();
  outcome.written_bytes = static_cast<int64_t>(std::filesystem::file_size(file.value().temporary_path()));
  file.value().commit();
  return outcome;
}

JobResult run_job(const VerifyJob& job, const Progress& progress) {
  const Setup setup(job, progress);
  check_sides(job, setup.caller());
  if (!job.actual_files.empty()) {
    const TensorFiles dumps(job.actual_files);
    return {.report = setup.check_dumps(*setup.open_reference(job.model, ModelInputs()).engine, dumps)};
  }
  return job.other.empty() ? verify_alone(job, setup) : verify_pair(job, setup);
}

}  // namespace lockstep

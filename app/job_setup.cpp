#include "app/job_setup.h"

#include <algorithm>

#include "app/generation_check.h"
#include "app/size_limits.h"
#include "converter/read.h"
#include "converter/training_mode.h"
#include "core/sizes/bindings.h"
#include "ops/build.h"
#include "parity/engines/recorded/recorded_engine.h"
#include "runtime/generation/step.h"

namespace lockstep {
namespace {

/// Reading and converting come before the steps that the parity engine counts.
constexpr int kOwnSteps = 2;
constexpr int kLikelySteps = 6;
/// The examples that follow from a model's configuration, unlike a user's, say nothing of the sizes that it will meet.
constexpr int kTrialsAtOtherSizes = 2;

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

GivenTensors completed(const Model* graph, GivenTensors given) {
  if (graph != nullptr) given.tensors = with_step_defaults(*graph, std::move(given.tensors));
  return given;
}

Caller find_caller(const CheckedJob& job, const Progress& progress, const std::string& other, bool converts) {
  const bool loads = is_pretrained(job.model.path) || is_pretrained(other);
  if (!loads && (!job.pretrained.dtype.empty() || job.pretrained.trust_remote_code))
    throw Error::bad_input("--dtype and --trust-remote-code are for a model's folder or hf:NAME, not for {}",
                           job.model.path);
  if (!job.caller.empty()) return meet_caller(job.caller);
  if (!loads) return {};
  if (progress) progress(0, kLikelySteps, "loading " + job.model.path);
  return load_pretrained(job, other, converts);
}

}  // namespace

JobSetup::JobSetup(const CheckedJob& job, const Progress& progress) : JobSetup(job, progress, "", true) {}

JobSetup::JobSetup(const CheckedJob& job, const Progress& progress, const std::string& other, bool converts)
    : inputs_(job.model),
      recorded_(job.expect_files),
      options_(job.verify),
      progress_(progress),
      request_{.threads = job.runtime.device_options.threads,
               .session = open_runtime(job.runtime),
               .stream = job.runtime.stream},
      reference_device_(job.reference_device),
      caller_(find_caller(job, progress, other, converts)),
      warnings_(caller_.warnings.begin(), caller_.warnings.end()) {
  if (inputs_.specs.empty()) inputs_.specs = parse_input_specs(caller_.specs);
  if (!caller_.specs.empty() && caller_.next_example && !options_.trials)
    options_.trials = caller_.example_count + kTrialsAtOtherSizes;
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

JobSetup::JobSetup(const VerifyJob& job, const Progress& progress)
    : JobSetup(job, progress, job.other, job.other.empty() && job.actual_files.empty()) {
  request_.options = job.engine_options;
  request_.timeout_seconds = job.timeout_seconds;
}

SourceModel JobSetup::source(ModelOptions model) const {
  if (caller_.reference) model.path = caller_.reference->capture;
  return {read(model), inputs_};
}

Program JobSetup::read(const ModelOptions& model) const {
  if (progress_) progress_(0, kLikelySteps, "reading " + model.path);
  Program program = read_source(model);
  if (const std::optional<std::string> warning = training_mode_warning(program)) warnings_.insert(*warning);
  return program;
}

Conversion JobSetup::convert(const SourceModel& source) const {
  if (progress_) progress_(1, kLikelySteps, "converting " + source.program.path);
  return lockstep::convert(source.program, source.signature);
}

SharedModel JobSetup::graph_of(const SourceModel& source) const {
  try {
    std::optional<Model> model = convert(source).model;
    return model ? shared(std::move(*model)) : nullptr;
  } catch (const Error& error) {
    if (error.code() == ExitCode::Internal) throw;
    return nullptr;
  }
}

std::unique_ptr<Engine> JobSetup::open_reference(const SourceModel& source, SharedModel graph, Engine* live) const {
  EngineRequest request = request_for(source, std::move(graph));
  request.subject.source = live;
  request.role = Role::Reference;
  request.device = reference_device_;
  return open_engine(source.own_engine(), request);
}

Reference JobSetup::open_reference(const ModelOptions& model, const ModelInputs& other) const {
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

std::unique_ptr<Engine> JobSetup::open_live(const LiveModel& live, const ModelInputs& inputs,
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

std::unique_ptr<Engine> JobSetup::open_unread(const std::string& engine, const std::string& path,
                                              ModelInputs inputs) const {
  EngineRequest request = request_;
  request.subject = {path, std::move(inputs)};
  return open_engine(engine, request);
}

std::unique_ptr<Engine> JobSetup::open_other(const std::string& engine, const SourceModel& source,
                                             SharedModel graph) const {
  return open_engine(engine, request_for(source, std::move(graph)));
}

std::unique_ptr<Engine> JobSetup::open_converted(const std::string& engine, Subject subject) const {
  EngineRequest request = request_;
  request.subject = std::move(subject);
  request.subject.inputs = request.subject.graph->inputs;
  return open_engine(engine, request);
}

ExampleStream JobSetup::examples(const Model* graph, size_t first_file) const {
  return [this, graph, next = first_file]() mutable -> std::optional<GivenTensors> {
    if (next < inputs_.all->size()) return completed(graph, inputs_.all->read(next++));
    return caller_.next_example ? caller_.next_example() : std::nullopt;
  };
}

Report JobSetup::check(Engine& reference, Engine& other) const {
  VerifyOptions options = options_;
  const SharedModel& graph = other.subject().graph ? other.subject().graph : reference.subject().graph;
  if (chosen_) {
    options.inputs.clear();
    std::tie(options.examples, options.example_count) = *chosen_;
  } else if (inputs_.all->size() > 1 || caller_.next_example) {
    options.examples = examples(graph.get(), inputs_.files.size());
  }
  for (GivenTensors& given : options.inputs) given = completed(graph.get(), std::move(given));
  Report report = caller_.generation && reference.abilities().computes
                      ? verify_decoder(reference, other, *caller_.generation, request_.session, options)
                      : verify(reference, other, options);
  if (const auto limit = graph && !caller_.specs.empty() ? size_limit_warning(*graph) : std::nullopt)
    report.warnings.push_back(*limit);
  report.warnings.insert(report.warnings.begin(), warnings_.begin(), warnings_.end());
  return report;
}

Report JobSetup::check_recorded(Engine& other) const {
  return check(*open_recording(recorded_, Role::Reference, other, options_), other);
}

Report JobSetup::check_dumps(Engine& reference, const TensorFiles& dumps) const {
  return check(reference, *open_recording(dumps, Role::Other, reference, options_));
}

Report JobSetup::check_conversion(const SourceModel& source, const Stored& stored,
                                  const std::vector<Expr>& refused) const {
  const SharedModel& graph = stored.faithful();
  if (recorded_.size() > 0)
    return check_recorded(stored.onnx ? *open_stored(stored, {}) : *open_other(kNativeEngine, source, graph));
  if (caller_.reference) return check_capture(*caller_.reference, source, stored, refused);
  const std::unique_ptr<Engine> reference = open_reference(source, graph);
  // The values of an ONNX file, or in fewer bits, are not those of the source, instruction for instruction.
  const bool is_port = stored.onnx != nullptr || stored.wide;
  return check(*reference, *open_stored(stored, {.source = is_port ? nullptr : reference.get()}));
}

Report JobSetup::check_conversion(const std::string& path, const Stored& stored) const {
  const std::unique_ptr<Engine> other = open_stored(stored, {});
  if (recorded_.size() > 0) return check_recorded(*other);
  return check(*open_converted(kNativeEngine, {.label = path, .graph = stored.faithful()}), *other);
}

std::unique_ptr<Engine> JobSetup::open_stored(const Stored& stored, Subject subject) const {
  subject.graph = stored.graph;
  if (stored.onnx == nullptr) return open_converted(kNativeEngine, std::move(subject));
  return stored.onnx->open({.subject = std::move(subject), .threads = request_.threads});
}

Report JobSetup::check_capture(const LiveModel& live, const SourceModel& capture, const Stored& stored,
                               const std::vector<Expr>& refused) const {
  const SharedModel& graph = stored.faithful();
  const std::unique_ptr<Engine> module = live.open({.label = live.label, .inputs = graph->inputs, .graph = graph});
  const std::unique_ptr<Engine> captured = open_reference(capture, graph, module.get());
  Subject converted{.size_conditions = capture.signature.size_conditions, .source = captured.get()};
  for (const Expr& sizes : refused) converted.size_conditions.push_back(!sizes);
  return check(*module, *open_stored(stored, converted));
}

EngineRequest JobSetup::request_for(const SourceModel& source, SharedModel graph) const {
  EngineRequest request = request_;
  request.subject = source.subject();
  request.subject.graph = std::move(graph);
  request.program = &source.program;
  request.signature = &source.signature;
  return request;
}

JobResult convert_and_check(const JobSetup& setup, const SourceModel& source, const Store& store) {
  for (std::vector<Expr> refused;;) {
    Conversion conversion = setup.convert(source);
    if (!conversion.model) return {.unsupported = conversion.unsupported};
    for (const Expr& sizes : refused)
      ops::decide(*conversion.model->graph, !sizes, "the module does something else than its capture there", true);
    const Stored stored = store(*std::exchange(conversion.model, std::nullopt));
    if (!stored.unsupported().empty()) return {.unsupported = stored.unsupported()};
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

ExitCode JobResult::exit_code() const {
  if (!unsupported.empty()) return ExitCode::Unsupported;
  return report ? lockstep::exit_code(report->verdict) : ExitCode::Done;
}

}  // namespace lockstep

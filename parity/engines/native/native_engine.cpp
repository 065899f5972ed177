#include "parity/engines/native/native_engine.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>
#include <utility>

#include "core/graph/named_attributes.h"
#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/movement/ops.h"
#include "ops/quantization/ops.h"
#include "ops/structure/ops.h"
#include "runtime/execution/devices.h"
#include "runtime/passes/passes.h"
#include "runtime/storage/lks_file.h"
#include "runtime/transforms/transforms.h"

namespace lockstep::parity {
namespace {

NearSteps near_steps_of(const Node& node, const std::vector<Tensor>& inputs) {
  constexpr double kNear = 0.005;
  if (&node.op() != &ops::quantize_op() || inputs[0].dtype() != DType::F32 || inputs[1].count() != 1) return {};
  const double scale = inputs[1].reals().front();
  const float* const values = inputs[0].data<float>();
  std::map<int64_t, double> found;
  for (int64_t i = 0, count = inputs[0].count(); i < count; ++i) {
    const double steps = values[i] / scale;
    if (const double apart = std::abs(steps - std::floor(steps) - 0.5); apart < kNear)
      found.emplace_hint(found.end(), i, apart);
  }
  return found;
}

/// An exposed value leaves the model as integers, so that it takes no part in a gradient.
DType same_width_integer(DType dtype) {
  if (!is_floating(dtype)) return dtype;
  return dtype == DType::F64 ? DType::I64 : dtype == DType::F32 ? DType::I32 : DType::I16;
}

std::unordered_set<const Node*> outermost_nodes(const Model& model) {
  const std::vector<const Node*>& nodes = model.graph->main().nodes;
  return {nodes.begin(), nodes.end()};
}

/// The model with the exposed probes as further outputs, and perhaps a probe's square in the place of its own.
Model with_probes_as_outputs(const Model& model, const std::vector<int64_t>& exposed, std::optional<int64_t> from) {
  Model variant = model;
  variant.graph = std::make_shared<Graph>();
  variant.probes.clear();
  Rewriter rewriter(*model.graph, *variant.graph);
  rewriter.run();

  const std::unordered_set<const Node*> outermost = outermost_nodes(model);
  const auto value_of = [&](int64_t handle) {
    const Probe& probe = model.probes.at(handle);
    if (!outermost.contains(probe.value.producer())) {
      throw Error::unsupported("a value inside a branch or a loop cannot be an output")
          .add_place(to_string(*probe.origin));
    }
    return rewriter.mapped(probe.value);
  };

  Values& results = variant.graph->main().results;
  const Values state(results.begin() + std::ssize(model.outputs), results.end());
  results.resize(model.outputs.size());
  if (from) {
    results = {value_of(*from) * value_of(*from)};
    variant.outputs = {"square"};
  }
  for (const int64_t handle : exposed) {
    const Value value = value_of(handle);
    const DType bits = same_width_integer(value.dtype());
    results.push_back(bits == value.dtype() ? value : ops::bitcast(value, {.dtype = bits}));
    variant.outputs.push_back(format_text("exposed.{}", variant.outputs.size()));
  }
  results.insert(results.end(), state.begin(), state.end());
  return variant;
}

std::vector<Tensor> cast_cotangents(const Model& model, std::vector<Tensor> cotangents) {
  size_t next = 0;
  for (size_t i = 0; i < model.outputs.size() && next < cotangents.size(); ++i) {
    const DType dtype = model.graph->main().results[i].dtype();
    if (!is_floating(dtype)) continue;
    cotangents[next] = cotangents[next].to(dtype);
    ++next;
  }
  return cotangents;
}

Subject with_graphs_signature(Subject subject) {
  if (!subject.graph) throw Error::internal("the native engine needs a converted model");
  subject.inputs = subject.graph->inputs;
  subject.size_conditions.clear();
  for (const Node* node : subject.graph->graph->main().nodes) {
    if (!node->is("check")) continue;
    const auto check = ops::CheckAttributes::of(*node);
    if (check.guard) subject.size_conditions.push_back(check.condition);
  }
  return subject;
}

/// For each value of a run, the last intermediates on the way to it.
struct Trail {
  explicit Trail(size_t values) : sources(values) {}

  std::vector<int64_t> read_by(const Node& node) const {
    std::set<int64_t> read;
    for (const Value input : node.inputs()) {
      if (input) read.insert(sources[input.id()].begin(), sources[input.id()].end());
    }
    return {read.begin(), read.end()};
  }

  std::vector<std::vector<int64_t>> sources;
  int64_t shown = 0;
};

class NativeInstance : public Instance {
 public:
  NativeInstance(const Session& session, SessionOptions options, RandomStream stream)
      : session_(session), model_(session.model()), options_(std::move(options)), stream_(stream) {
    for (const StateVariable& variable : model_.state) state_.push_back(variable.initial);
  }

  EngineResult call(const EngineCall& call) override {
    const std::optional<int64_t> from = call.gradients ? call.gradients->from : std::nullopt;
    const bool as_it_is = call.exposed.empty() && !from;
    const Model variant = as_it_is ? Model() : with_probes_as_outputs(model_, call.exposed, from);
    const Model& model = as_it_is ? model_ : variant;
    const std::vector<Tensor> inputs = cast_inputs(model, call.inputs);
    TapeDraws draws(call.draws, stream_);

    RunResult run;
    std::vector<std::string> names = model.outputs;
    if (call.observer) {
      run = interpret(model, inputs, state_, {options_.device, &draws, watch_probes(model, call.observer)});
    } else if (call.gradients) {
      const GradientSession session(model, call.gradients->options, options_);
      run = session.run(inputs, cast_cotangents(model, call.gradients->cotangents), state_, {.draws = &draws});
      names = session.output_names();
    } else if (as_it_is) {
      run = session_.run(inputs, state_, {.draws = &draws});
    } else {
      run = Session(model, options_).run(inputs, state_, {.draws = &draws});
    }
    state_ = std::move(run.state);

    EngineResult result;
    for (size_t i = 0; i < state_.size(); ++i) result.state.push_back({model.state[i].name, state_[i]});
    for (size_t i = 0; i < run.written.size(); ++i) {
      result.written.resize(inputs.size());
      result.written[model.written[i]] = run.written[i];
    }
    const size_t own_outputs = model.outputs.size() - call.exposed.size();
    for (size_t i = 0; i < run.outputs.size(); ++i) {
      const Tensor& tensor = run.outputs[i];
      if (i < own_outputs) {
        result.outputs.push_back({names[i], tensor});
      } else if (i < model.outputs.size()) {
        const DType dtype = model_.probes[call.exposed[i - own_outputs]].value.dtype();
        result.exposed.emplace_back(dtype, tensor.dims(), tensor.data(), tensor.owner());
      } else {
        result.gradients.push_back({names[i], tensor});
      }
    }
    return result;
  }

  Tensor state(const std::string& name) const override {
    const auto found = std::ranges::find(model_.state, name, &StateVariable::name);
    return found == model_.state.end() ? Tensor() : state_[found - model_.state.begin()];
  }

 private:
  const Session& session_;
  const Model& model_;
  SessionOptions options_;
  RandomStream stream_;
  std::vector<Tensor> state_;
};

}  // namespace

NativeEngine::NativeEngine(const EngineRequest& request)
    : Engine(with_graphs_signature(request.subject)), options_(request.session), stream_(request.stream) {
  if (!options_.device) options_.device = open_device("cpu");
}

std::string NativeEngine::name() const {
  return format_text("Lockstep on {}: {}", options_.device->name(), options_.device->description());
}

SessionOptions NativeEngine::session_options(std::optional<DType> widen_to) const {
  SessionOptions options = options_;
  if (widen_to == DType::F64 && !options.device->is_host()) options.device = open_device("cpu");
  return options;
}

const Session& NativeEngine::session(std::optional<DType> widen_to) {
  std::unique_ptr<Session>& session = sessions_[widen_to];
  const Model& model = *subject().graph;
  if (!session)
    session = std::make_unique<Session>(widen_to ? widened(model, *widen_to) : model, session_options(widen_to));
  return *session;
}

std::unique_ptr<Instance> NativeEngine::start(std::optional<DType> widen_to) {
  return std::make_unique<NativeInstance>(session(widen_to), session_options(widen_to), stream_);
}

std::vector<std::string> NativeEngine::optimizations() const {
  std::vector<std::string> names;
  for (const Pass& pass : optimization_passes()) names.push_back(pass.name);
  return names;
}

std::unique_ptr<Engine> NativeEngine::without(const std::string& optimization) const {
  EngineRequest request{.subject = subject(), .session = options_, .stream = stream_};
  request.session.disabled_passes.push_back(optimization);
  return std::make_unique<NativeEngine>(request);
}

std::vector<std::string> NativeEngine::host_ops() const {
  const auto session = sessions_.find(std::nullopt);
  return session == sessions_.end() ? std::vector<std::string>() : session->second->host_ops();
}

std::vector<std::string> NativeEngine::save(const std::string& folder, const Model* piece) const {
  write_lks(folder + "/piece.lks", piece != nullptr ? *piece : *subject().graph);
  if (options_.device->is_host()) return {"piece.lks"};
  return {"piece.lks", "--device", options_.device->name()};
}

void TapeDraws::draw(const Node& node, const std::vector<Tensor>& inputs, const Tensor& output) {
  Draw draw{.site = *node.origin(), .values = output};
  for (const auto& [name, attribute] : name_attributes(node.op(), node.attributes())) {
    if (name == "distribution") draw.distribution = attribute.text;
    if (name != "parameters") continue;
    for (const Expr& parameter : attribute.items) draw.parameters.push_back(to_real(parameter).real());
  }
  for (const Tensor& input : inputs) {
    if (input) draw.operands.push_back(input.clone());
  }

  if (!tape_.replays()) {
    seeded_->draw(node, inputs, output);
    draw.values = output.clone();
    tape_.record(std::move(draw));
  } else if (const Tensor recorded = tape_.replay(draw)) {
    std::copy_n(recorded.data(), recorded.byte_size(), output.data());
  } else {
    seeded_->draw(node, inputs, output);
  }
}

NodeCallback watch_probes(const Model& model, const Observer& observer) {
  std::vector<std::vector<int64_t>> probes_of(model.graph->value_count());
  for (int64_t i = 0; i < std::ssize(model.probes); ++i) probes_of[model.probes[i].value.id()].push_back(i);
  return [&model, &observer, probes_of = std::move(probes_of), outermost = outermost_nodes(model),
          trail = std::make_shared<Trail>(model.graph->value_count())](
             const Node& node, const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
    const std::vector<int64_t> read = trail->read_by(node);
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::vector<int64_t>& sources = trail->sources[node.output(i).id()] = read;
      for (const int64_t handle : probes_of[node.output(i).id()]) {
        const Probe& probe = model.probes[handle];
        observer({.origin = *probe.origin,
                  .result = probe.result,
                  .sources = std::exchange(sources, {trail->shown++}),
                  .handle = handle,
                  .nested = !outermost.contains(&node),
                  .near_steps = near_steps_of(node, inputs)},
                 outputs[i]);
      }
    }
  };
}

std::vector<Tensor> cast_inputs(const Model& model, std::vector<Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = model.inputs.at(i).type.dtype;
    if (size_of(dtype) > size_of(inputs[i].dtype())) inputs[i] = inputs[i].to(dtype);
  }
  return inputs;
}

}  // namespace lockstep::parity

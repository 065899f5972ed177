#include "app/written_engine.h"

#include <algorithm>

#include "converter/program.h"
#include "writer/translate.h"

namespace lockstep {
namespace {

/// What each of the file's outputs is, in their order.
struct Layout {
  std::vector<std::string> outputs;
  std::vector<std::string> gradients;
  std::vector<StateVariable> state;
  std::vector<size_t> written;
};

void require_unit_weights(const GradientRequest& request) {
  const auto is_all_ones = [](const Tensor& weights) {
    return std::ranges::count(weights.reals(), 1) == weights.count();
  };
  if (request.from || !std::ranges::all_of(request.cotangents, is_all_ones)) {
    throw Error::internal("an ONNX file computes the gradients of the plain sum of its outputs, and of nothing else");
  }
}

class WrittenInstance final : public Instance {
 public:
  WrittenInstance(std::unique_ptr<Instance> file, const Layout& layout) : file_(std::move(file)), layout_(layout) {
    for (const auto& [name, initial] : layout.state) state_.push_back({name, initial});
  }

  EngineResult call(const EngineCall& call) override {
    if (call.gradients) require_unit_weights(*call.gradients);
    EngineCall plain = call;
    plain.gradients.reset();
    for (const NamedTensor& variable : state_) plain.inputs.push_back(variable.tensor);
    const NamedTensors all = run(plain);

    EngineResult result;
    size_t next = 0;
    for (const std::string& name : layout_.outputs) result.outputs.push_back({name, all.at(next++).tensor});
    for (const std::string& name : layout_.gradients) result.gradients.push_back({name, all.at(next++).tensor});
    for (NamedTensor& variable : state_) variable.tensor = all.at(next++).tensor;
    result.state = state_;
    for (const size_t position : layout_.written) {
      result.written.resize(call.inputs.size());
      result.written[position] = all.at(next++).tensor;
    }
    if (!call.gradients) result.gradients.clear();
    return result;
  }

  Tensor state(const std::string& name) const override {
    const auto found = std::ranges::find(state_, name, &NamedTensor::name);
    return found == state_.end() ? Tensor() : found->tensor;
  }

 private:
  NamedTensors run(const EngineCall& call) {
    try {
      return file_->call(call).outputs;
    } catch (const Error& error) {
      // ONNX Runtime names the node that failed.
      if (std::string_view(error.what()).find(writer::kGuardLabel) == std::string_view::npos) throw;
      throw Error::broken_guard("this run breaks a guard").add_line(error.what());
    }
  }

  std::unique_ptr<Instance> file_;
  const Layout& layout_;
  NamedTensors state_;
};

class WrittenEngine final : public Engine {
 public:
  WrittenEngine(const std::string& path, const Model& written, EngineRequest request)
      : Engine(request.subject),
        layout_{.outputs = subject().graph->outputs, .state = written.state, .written = written.written} {
    layout_.gradients.assign(written.outputs.begin() + std::ssize(layout_.outputs), written.outputs.end());
    program_.format = SourceFormat::Onnx;
    program_.path = path;
    request.program = &program_;
    request.subject = {.label = subject().label};
    const Values& parameters = written.graph->main().parameters;
    for (const std::string& name : writer::input_names(written)) {
      request.subject.inputs.push_back({name, parameters.at(request.subject.inputs.size()).type()});
    }
    runtime_ = open_engine("onnxruntime", request);
  }

  std::string name() const override { return runtime_->name(); }

  Abilities abilities() const override {
    Abilities abilities = runtime_->abilities();
    abilities.differentiates = !layout_.gradients.empty();
    return abilities;
  }

  std::unique_ptr<Instance> start(std::optional<DType> widen_to) override {
    return std::make_unique<WrittenInstance>(runtime_->start(widen_to), layout_);
  }

  std::vector<std::string> save(const std::string& folder, const Model* piece) const override {
    const bool is_plain = layout_.gradients.empty() && layout_.state.empty() && layout_.written.empty();
    return is_plain ? runtime_->save(folder, piece) : std::vector<std::string>();
  }

 private:
  Layout layout_;
  Program program_;
  std::unique_ptr<Engine> runtime_;
};

}  // namespace

std::unique_ptr<Engine> open_written_onnx(const std::string& path, const Model& written, EngineRequest request) {
  request.subject.inputs = written.inputs;
  return std::make_unique<WrittenEngine>(path, written, std::move(request));
}

}  // namespace lockstep

// Faults that no pair of model files can hold: in a kernel, in a fusion, in a gradient. A device with one broken
// kernel plays the other side, and the plain kernels the reference.
#include <gtest/gtest.h>

#include <utility>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "parity/engines/native/native_engine.h"
#include "parity/verify.h"
#include "tests/support/native_models.h"

namespace lockstep::parity {
namespace {

using NodeTest = std::function<bool(const Node&)>;

/// The CPU, except that the chosen nodes' results are a little too large.
class BrokenDevice : public Device {
 public:
  explicit BrokenDevice(NodeTest is_broken) : is_broken_(std::move(is_broken)) {}

  std::string name() const override { return "broken"; }
  std::string description() const override { return "for tests"; }
  bool is_host() const override { return true; }
  DTypeSet dtypes(const OpDef& op) const override { return cpu_->dtypes(op); }
  std::shared_ptr<void> allocate(int64_t bytes) override { return cpu_->allocate(bytes); }
  void upload(const void* host, void* device, int64_t bytes) override { cpu_->upload(host, device, bytes); }
  void download(const void* device, void* host, int64_t bytes) override { cpu_->download(device, host, bytes); }
  void copy(const void* source, void* target, int64_t bytes) override { cpu_->copy(source, target, bytes); }

  Kernel prepare(const KernelSetup& setup) override {
    Kernel kernel = cpu_->prepare(setup);
    if (!kernel || setup.node.output().dtype() != DType::F32 || !is_broken_(setup.node)) return kernel;
    kernel.run = [sound = kernel.run](const KernelCall& call) {
      sound(call);
      for (int64_t i = 0; i < call.output().count(); ++i) call.output().data<float>()[i] *= 1.001F;
    };
    return kernel;
  }

 private:
  std::shared_ptr<Device> cpu_ = make_cpu_device({.threads = 1});
  NodeTest is_broken_;
};

/// As a reference, a native model has to say what each value is computed from. Here that is the one before.
class ChainReference : public NativeEngine {
 public:
  explicit ChainReference(const Model& model)
      : NativeEngine({.subject = {.graph = std::make_shared<const Model>(model)},
                      .session = {.device = make_plain_device(), .disabled_passes = {"all"}}}) {}

  std::unique_ptr<Instance> start(std::optional<DType> widen_to) override {
    return std::make_unique<Chained>(NativeEngine::start(widen_to));
  }

 private:
  struct Chained : Instance {
    explicit Chained(std::unique_ptr<Instance> wrapped) : inner(std::move(wrapped)) {}

    EngineResult call(const EngineCall& call) override {
      EngineCall chained = call;
      if (call.gradients) chained.observer = nullptr;
      if (!chained.observer) return inner->call(chained);
      chained.observer = [&](Intermediate intermediate, Tensor& value) {
        if (intermediate.handle > 0) intermediate.sources = {intermediate.handle - 1};
        call.observer(intermediate, value);
      };
      return inner->call(chained);
    }

    std::unique_ptr<Instance> inner;
  };
};

/// A chain of layers, each in a module of its own.
Model chain() {
  const std::vector<std::pair<std::string, std::function<Value(Value)>>> layers = {
      {"first", [](Value x) { return ops::tanh(x); }},
      {"turn", [](Value x) { return ops::transposed(x); }},
      {"wave", [](Value x) { return ops::sin(x); }},
      {"grow", [](Value x) { return ops::exp(x); }},
      {"back", [](Value x) { return ops::transposed(x); }}};
  std::vector<Probe> probes;
  Model model = native_model({{DType::F32, {8, 8}}}, [&](Graph& graph, const Values& inputs) {
    Value x = inputs[0];
    for (const auto& [name, layer] : layers) {
      const auto origin = std::make_shared<const Origin>(Origin{"test::" + name, name, "", std::ssize(probes)});
      const Graph::OriginScope scope(graph, origin);
      x = layer(x);
      probes.push_back({x, origin});
    }
    return Values{x};
  });
  model.probes = probes;
  return model;
}

Report verify_on(const NodeTest& is_broken, const std::vector<std::string>& disabled_passes,
                 const VerifyOptions& options = {}) {
  const Model model = chain();
  ChainReference reference(model);
  NativeEngine other(
      {.subject = {.graph = reference.subject().graph, .source = &reference},
       .session = {.device = std::make_shared<BrokenDevice>(is_broken), .disabled_passes = disabled_passes}});
  return verify(reference, other, options);
}

TEST(NativeFaults, ASoundDevicePasses) {
  EXPECT_TRUE(passes(verify_on([](const Node&) { return false; }, {}).verdict));
}

TEST(NativeFaults, AWrongKernelIsToldFromAWrongMappingAndFromWhatInherits) {
  const Report report = verify_on([](const Node& node) { return node.is("sin"); }, {"all"});
  ASSERT_EQ(report.verdict, Verdict::Mismatch);
  EXPECT_EQ(report.first_divergence.value().origin.module, "wave");
  EXPECT_EQ(report.first_divergence->cause, Cause::Kernel);
  std::vector<std::string> statuses;
  for (const Layer& layer : report.layers) statuses.push_back(to_string(layer.status));
  EXPECT_EQ(join(statuses, ", "), "agrees, agrees, at fault, inherits, inherits");
}

TEST(NativeFaults, AWrongFusionIsToldFromAWrongOp) {
  const Report report = verify_on([](const Node& node) { return node.op().internal; }, {});
  ASSERT_EQ(report.verdict, Verdict::Mismatch);
  EXPECT_EQ(report.first_divergence.value().cause, Cause::Optimization);
  EXPECT_EQ(report.first_divergence->origin.module, "grow");
  EXPECT_NE(report.first_divergence->detail.find("without the pass"), std::string::npos);
}

TEST(NativeFaults, AWrongGradientIsLocatedThoughTheOutputsAgree) {
  // Only the gradient of `sin` uses `cos`.
  const Report report =
      verify_on([](const Node& node) { return node.is("cos"); }, {"all"}, {.gradients = GradientOptions()});
  EXPECT_TRUE(passes(report.outputs.at(0).verdict));
  EXPECT_EQ(report.outputs.at(1).verdict, Verdict::Mismatch);
  EXPECT_EQ(report.first_divergence.value().cause, Cause::Gradient);
  EXPECT_EQ(report.first_divergence->origin.module, "wave");
}

}  // namespace
}  // namespace lockstep::parity

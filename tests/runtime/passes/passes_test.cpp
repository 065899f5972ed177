#include "runtime/passes/passes.h"

#include <cmath>
#include <random>
#include <set>

#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "runtime/execution/interpreter.h"
#include "tests/runtime/passes/pass_case.h"
#include "tests/support/native_models.h"

namespace lockstep::pass_cases {
namespace {

using namespace ops;

/// The CPU's kernels on a device that asks for every pass, whatever this build has.
class EagerDevice final : public Device {
 public:
  std::string name() const override { return "eager"; }
  std::string description() const override { return name(); }
  bool is_host() const override { return false; }
  DTypeSet dtypes(const OpDef& op) const override { return cpu_->dtypes(op); }
  Kernel prepare(const KernelSetup& setup) override { return cpu_->prepare(setup); }
  bool prefers_channels_last(DType /*dtype*/) const override { return true; }
  std::shared_ptr<void> allocate(int64_t bytes) override { return cpu_->allocate(bytes); }
  void upload(const void* host, void* device, int64_t bytes) override { copy(host, device, bytes); }
  void download(const void* device, void* host, int64_t bytes) override { copy(device, host, bytes); }
  void copy(const void* source, void* target, int64_t bytes) override { cpu_->copy(source, target, bytes); }

 private:
  std::shared_ptr<Device> cpu_ = make_cpu_device({});
};

struct PlannedRun {
  std::vector<Tensor> outputs;
  std::string steps;
  std::string kernels;
};

PlannedRun run(const Model& model, const Tensor& input, const SessionOptions& options) {
  std::vector<std::string> steps;
  std::vector<std::string> kernels;
  const auto record = [&](const StepRecord& step) {
    steps.push_back(step.node.op().name);
    kernels.push_back(step.kernel);
  };
  return {Session(model, options).run({input}, {}, {.on_step = record}).outputs, join(steps, " "), join(kernels, " ")};
}

testing::AssertionResult agree(const std::vector<Tensor>& got, const std::vector<Tensor>& wanted) {
  for (size_t output = 0; output < wanted.size(); ++output) {
    if (got[output].dims() != wanted[output].dims()) return testing::AssertionFailure() << to_string(got[output]);
    const std::vector<double> a = got[output].reals();
    const std::vector<double> b = wanted[output].reals();
    double largest = 0;
    for (const double value : b) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] == b[i] || std::abs(a[i] - b[i]) <= 2e-6 * largest || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
      return testing::AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
    }
  }
  return testing::AssertionSuccess();
}

Tensor random_input(const Dims& dims) {
  std::mt19937 random(1);
  return random_tensor(DType::F32, dims, random);
}

std::vector<PassCase> all_cases() {
  std::vector<PassCase> all;
  for (const std::vector<PassCase>& cases : {of_fusion(), of_quantization(), of_sequence_models()})
    all.insert(all.end(), cases.begin(), cases.end());
  return all;
}

class Passes : public testing::TestWithParam<PassCase> {};

TEST_P(Passes, GiveThePlanAndKeepTheValues) {
  const PassCase& row = GetParam();
  const Tensor input = random_input(row.input);
  const Model model =
      native_model({type_of(input)}, [&](Graph&, const Values& inputs) { return row.build(inputs[0]); });
  const std::vector<Tensor> unfused = interpret(model, {input}).outputs;
  const auto device = std::make_shared<EagerDevice>();

  const PlannedRun with = run(model, input, {.device = device});
  EXPECT_EQ(with.steps, row.steps);
  EXPECT_TRUE(agree(with.outputs, unfused));
  const PlannedRun without = run(model, input, {.device = device, .disabled_passes = {row.pass}});
  EXPECT_EQ(without.steps != with.steps, row.applies) << without.steps;
  EXPECT_TRUE(agree(without.outputs, unfused));
}

INSTANTIATE_TEST_SUITE_P(All, Passes, testing::ValuesIn(all_cases()),
                         [](const auto& info) { return info.param.pass + "_" + info.param.name; });

TEST(Winograd, CanBeTurnedOffAndKeepsInfinities) {
  if (!make_cpu_device({})->prefers_channels_last(DType::F32)) GTEST_SKIP() << "this build has no vector kernels";
  const Tensor input = random_input({1, 32, 12, 12});
  const Model model =
      native_model({type_of(input)}, [](Graph&, const Values& inputs) { return Values{same_conv(inputs[0], 32)}; });
  EXPECT_EQ(run(model, input, {}).kernels, "copy winograd copy");
  EXPECT_EQ(run(model, input, {.disabled_passes = {"winograd"}}).kernels, "copy direct copy");
  for (const double odd : {1.0, kInfinity, std::nan("")}) {
    input.data<float>()[77] = static_cast<float>(odd);
    EXPECT_TRUE(agree(run(model, input, {}).outputs, interpret(model, {input}).outputs)) << odd;
  }
}

TEST(HalfPrecision, ADeviceOtherThanTheHostFusesBatchNorm) {
  const Tensor input = random_input(kImage).to(DType::F16);
  const Model model = native_model({type_of(input)}, [](Graph&, const Values& inputs) {
    const auto half = [&](const Dims& dims) { return to_dtype(exp(weight(inputs[0], dims) / 4), DType::F16); };
    const auto layer = [&](Value x) {
      const Dims channels = {x.dims()[1]};
      return relu(batch_norm(x, half(channels), half(channels), half(channels), half(channels)));
    };
    const Value first = layer(conv(inputs[0], half({8, 8, 1, 1}), Value()));
    const Value second = conv(first, half({8, 8, 1, 1}), Value());
    return Values{conv(layer(concatenated({first, second}, 1)), half({4, 16, 1, 1}), Value())};
  });
  const PlannedRun planned = run(model, input, {.device = std::make_shared<EagerDevice>()});
  EXPECT_EQ(planned.steps, "permute fused_conv fused_conv prologue fused_conv permute");
  const std::vector<double> got = planned.outputs[0].reals();
  const std::vector<double> wanted = interpret(model, {input}).outputs[0].reals();
  for (size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], wanted[i], 1e-2 * (wanted[i] + 1)) << i;
  EXPECT_NE(run(model, input, {}).steps.find("batch_norm"), std::string::npos);
}

TEST(HalfPrecision, ADeviceOtherThanTheHostGivesProductsOfATokenTheirNorm) {
  const Tensor input = random_input({1, 1, 64}).to(DType::F16);
  const Model model = native_model({type_of(input)}, [](Graph&, const Values& inputs) {
    const auto normed = [&](double epsilon) {
      const Value wide = rms_norm(to_dtype(inputs[0], DType::F32), Value(), {.epsilon = epsilon});
      return to_dtype(wide, DType::F16) * to_dtype(weight(wide, {64}) / 8, DType::F16);
    };
    const Value first = normed(1);
    const Value second = normed(0.5);
    return Values{projected(first, 8), projected(first, 4), projected(first, 6),
                  silu(projected(second, 5)) * projected(second, 5)};
  });
  const PlannedRun planned = run(model, input, {.device = std::make_shared<EagerDevice>()});
  EXPECT_EQ(planned.steps, "three_linears gated_linear");
  const std::vector<Tensor> unfused = interpret(model, {input}).outputs;
  for (size_t output = 0; output < unfused.size(); ++output) {
    const std::vector<double> got = planned.outputs[output].reals();
    const std::vector<double> wanted = unfused[output].reals();
    for (size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], wanted[i], 4e-3 * (std::abs(wanted[i]) + 1)) << output;
  }
}

TEST(PassList, EachHasCases) {
  std::set<std::string> tested = {"winograd"};
  for (const PassCase& row : all_cases()) tested.insert(row.pass);
  for (const Pass& pass : optimization_passes()) EXPECT_TRUE(tested.contains(pass.name)) << pass.name;
}

}  // namespace
}  // namespace lockstep::pass_cases

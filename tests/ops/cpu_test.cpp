// What the tables of cases are too lenient or too small to show of the CPU's kernels.
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "app/selftest/cases.h"
#include "ops/convolution/ops.h"
#include "ops/cpu/threads.h"
#include "ops/fused/ops.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"
#include "ops/recurrent/ops.h"
#include "ops/reduction/ops.h"
#include "ops/registry.h"
#include "ops/scan/ops.h"
#include "runtime/execution/interpreter.h"
#include "tests/support/native_models.h"

namespace lockstep {
namespace {

Tensor run_on_cpu(const OpDef& op, const std::vector<Tensor>& inputs, const Attributes& attributes = {},
                  int threads = 0) {
  return run_op(op, inputs, attributes, *make_cpu_device({.threads = threads}))[0];
}

std::vector<double> exact(const OpDef& op, std::vector<Tensor> inputs, const Attributes& attributes = {}) {
  for (Tensor& input : inputs) input = input ? input.to(DType::F64) : input;
  return run_op(op, inputs, attributes, *make_plain_device())[0].reals();
}

Tensor normal(const Dims& dims) {
  std::mt19937 random(element_count(dims));
  return random_tensor(DType::F32, dims, random);
}

/// Floats of every sign and exponent, NaN among them.
Tensor floats_of_all_sizes() {
  constexpr uint32_t kStep = 20011;
  Tensor x(DType::F32, {std::numeric_limits<uint32_t>::max() / kStep});
  for (uint32_t i = 0; i < x.count(); ++i) x.data<float>()[i] = std::bit_cast<float>(i * kStep);
  return x;
}

struct Accuracy {
  std::string op;
  /// In units in the last place of the result, or of `floor` where the result is smaller.
  double units;
  double floor = std::numeric_limits<float>::min();
};

TEST(CpuKernels, FormulasHoldTheirAccuracyOverAllOfFloat32) {
  const Tensor x = floats_of_all_sizes();
  // The gated activations fade out for negative inputs, where only their absolute error is small.
  for (const auto& [name, units, floor] : std::vector<Accuracy>{{"exp", 1.5},
                                                                {"log", 1.5},
                                                                {"tanh", 2},
                                                                {"erf", 2.5},
                                                                {"sigmoid", 3, 1e-30},
                                                                {"silu", 3, 1},
                                                                {"gelu", 3, 1},
                                                                {"gelu_tanh", 3, 1},
                                                                {"hardswish", 3, 1}}) {
    const OpDef& op = *ops::find_op(name);
    const std::vector<double> got = run_on_cpu(op, {x}).reals();
    const std::vector<double> wanted = exact(op, {x});
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] == static_cast<float>(wanted[i]) || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      const double unit = std::ldexp(1.0, std::ilogb(std::max(std::abs(wanted[i]), floor)) - 23);
      ASSERT_LE(std::abs(got[i] - wanted[i]) / unit, units) << name << " of " << x.data<float>()[i];
    }
  }
}

TEST(CpuKernels, CastsToHalvesRoundAsThePlainKernelDoes) {
  const Tensor x = floats_of_all_sizes();
  for (const DType half : {DType::F16, DType::BF16}) {
    const std::vector<double> got = run_on_cpu(ops::cast_op(), {x}, ops::CastAttributes{half}.encode()).reals();
    const std::vector<double> wanted = x.to(half).reals();
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_TRUE(got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) << x.data<float>()[i];
    }
  }
}

TEST(CpuKernels, LongSumsKeepTheirDigits) {
  // One running sum in float32 would be off in the fourth digit.
  constexpr int64_t kLength = 1 << 17;
  const Tensor tenths = Tensor::from_reals(DType::F32, {2, kLength}, std::vector(2 * kLength, 0.1));
  const auto error = [](const Tensor& got, double wanted) { return std::abs(got.reals().back() / wanted - 1); };
  EXPECT_LT(error(run_on_cpu(ops::sum_op(), {tenths}, ops::SumAttributes{{1}}.encode()), 0.1 * kLength), 1e-6);
  EXPECT_LT(error(run_on_cpu(ops::sum_op(), {tenths.reshaped({kLength, 2})}, ops::SumAttributes{{0}}.encode()),
                  0.1 * kLength),
            1e-6);
  EXPECT_LT(error(run_on_cpu(ops::matmul_op(), {tenths, tenths}, ops::MatmulAttributes{false, true}.encode()),
                  0.01 * kLength),
            2e-5);
  EXPECT_LT(error(run_on_cpu(ops::logcumsumexp_op(), {tenths}, ops::LogcumsumexpAttributes().encode()),
                  0.1 + std::log(kLength)),
            2e-7);
}

TEST(CpuKernels, LogcumsumexpDoesNotDriftWhereEachElementIsANewPeak) {
  std::vector<double> rising(1 << 17);
  for (size_t i = 0; i < rising.size(); ++i) rising[i] = -12 + 1e-5 * static_cast<double>(i);
  const Tensor x = Tensor::from_reals(DType::F32, {16, std::ssize(rising) / 16}, rising);
  const Attributes along_rows = ops::LogcumsumexpAttributes().encode();
  const std::vector<double> got = run_on_cpu(ops::logcumsumexp_op(), {x}, along_rows).reals();
  const std::vector<double> wanted = exact(ops::logcumsumexp_op(), {x}, along_rows);
  for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], wanted[i], 2e-7 * std::abs(wanted[i])) << i;
}

TEST(CpuKernels, TheNumberOfThreadsChangesNoBit) {
  struct Call {
    const OpDef& op;
    std::vector<Tensor> inputs;
    Attributes attributes;
  };
  const Tensor image = normal({3, 24, 20, 20});
  const Attributes winograd = ops::FusedConvAttributes{{1, 1}, {1, 1}, {1, 1}, {1, 1}, 1, true, true}.encode();
  const Attributes lstm = ops::FusedRecurrentAttributes{ops::FusedRecurrentAttributes::Cell::Lstm}.encode();
  for (const auto& [op, inputs, attributes] : std::vector<Call>{
           {ops::matmul_op(), {normal({70, 600}), normal({600, 130})}, ops::MatmulAttributes().encode()},
           {ops::conv_op(), {image, normal({40, 24, 3, 3}), Tensor()}, ops::ConvAttributes().encode()},
           {ops::conv_weight_gradient_op(),
            {image, normal({3, 40, 18, 18})},
            ops::ConvWeightGradientAttributes{{3, 3}}.encode()},
           {ops::fused_conv_op(), {normal({1, 14, 14, 40}), normal({150, 40, 3, 3}), {}, {}, {}}, winograd},
           {ops::fused_linear_op(),
            {normal({70, 600}).to(DType::BF16), normal({600, 130}).to(DType::BF16), {}, {}, {}},
            ops::FusedLinearAttributes().encode()},
           {ops::fused_recurrent_op(), {normal({4, 3, 1200}), normal({2, 3, 300}), normal({1200, 300}), {}}, lstm},
           {ops::fused_recurrent_op(), {normal({4, 7, 200}), normal({2, 7, 50}), normal({200, 50}), {}}, lstm},
           {ops::sum_op(), {image}, ops::SumAttributes{{0, 1, 2, 3}}.encode()},
           {ops::logcumsumexp_op(), {image}, ops::LogcumsumexpAttributes{.flatten = true}.encode()}}) {
    const std::vector<double> alone = run_on_cpu(op, inputs, attributes, 1).reals();
    for (const int threads : {2, 5})
      EXPECT_TRUE(run_on_cpu(op, inputs, attributes, threads).reals() == alone) << op.name << " on " << threads;
  }
}

TEST(Threads, RunEachTaskOnceAndThrowTheEarliestError) {
  std::vector<std::atomic<int>> runs(101);
  const auto task = [&](int64_t index, int /*thread*/) {
    ++runs[index];
    if (index % 40 == 39) throw Error::bad_input("task {} failed", index);
  };
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "task 39 failed", [&] { cpu::Threads(3).run(std::ssize(runs), task); }));
  for (const std::atomic<int>& count : runs) EXPECT_EQ(count, 1);
}

}  // namespace
}  // namespace lockstep

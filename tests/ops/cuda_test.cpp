#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "app/selftest.h"
#include "app/selftest/cases.h"
#include "core/system/shared_library.h"
#include "ops/attention/ops.h"
#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "ops/registry.h"
#include "ops/scan/ops.h"
#include "runtime/execution/devices.h"
#include "runtime/execution/session.h"

namespace lockstep {
namespace {

template <typename Work>
Error error_of(Work work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  return {ExitCode::Done, "nothing was thrown"};
}

void expect_error(const Error& error, ExitCode code, std::string_view words) {
  EXPECT_EQ(error.code(), code) << error.what();
  EXPECT_NE(std::string_view(error.what()).find(words), std::string_view::npos) << error.what();
}

TEST(CudaModule, HasAKernelForExactlyTheOpsThatDeclareOne) {
  if (!SharedLibrary::has_module("cuda")) GTEST_SKIP() << "this build has no CUDA module";
  const auto has_kernel = SharedLibrary::module("cuda").function<bool(const OpDef&)>("lockstep_has_cuda_kernel");
  for (const OpDef* op : ops::all_ops()) {
    if (op->plugin.empty()) {
      EXPECT_EQ(has_kernel(*op), !op->cuda_dtypes.empty()) << op->name;
    }
  }
}

TEST(CudaModule, RefusesAnAbsentCardWithTheReason) {
  if (!SharedLibrary::has_module("cuda")) GTEST_SKIP() << "this build has no CUDA module";
  expect_error(error_of([] { open_device("cuda:999"); }), ExitCode::BadInput, "there is no");
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  return a.byte_size() == b.byte_size() && std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

using Compute = std::function<Values(const Values&)>;

class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    const Error error = error_of([&] { device_ = open_device("cuda"); });
    if (error.code() == ExitCode::BadInput) GTEST_SKIP() << error.what();
    ASSERT_TRUE(device_) << error.what();
  }

  /// The optimisations would fold away what some tests are after.
  Session session_of(const TensorTypes& inputs, const Compute& compute) const {
    return Session(model_of(inputs, compute), {.device = device_, .disabled_passes = {"all"}});
  }

  /// For sizes that the plain kernels would take too long over. The CPU computes in float32 from the same inputs.
  void expect_like_the_cpu(const std::vector<Dims>& sizes, const Compute& compute) const {
    std::mt19937 random(1);
    std::vector<Tensor> halves;
    std::vector<Tensor> floats;
    for (const Dims& dims : sizes) {
      halves.push_back(random_tensor(DType::F16, dims, random));
      floats.push_back(halves.back().to(DType::F32));
    }
    const auto model_for = [&](const std::vector<Tensor>& inputs) {
      TensorTypes types;
      for (const Tensor& input : inputs) types.push_back(type_of(input));
      return model_of(types, compute);
    };
    const Session session(model_for(halves), {.device = device_});
    const Tensor first = session.run(halves).outputs[0];
    for (int run = 0; run < 3; ++run) EXPECT_TRUE(same_bytes(session.run(halves).outputs[0], first));
    const std::vector<double> got = first.reals();
    const std::vector<double> wanted = Session(model_for(floats)).run(floats).outputs[0].reals();
    for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], wanted[i], 2e-3 * (std::abs(wanted[i]) + 1)) << i;
  }

  static Model model_of(const TensorTypes& inputs, const Compute& compute) {
    Model model{.graph = std::make_shared<Graph>()};
    for (const TensorType& type : inputs) {
      model.graph->parameter(type);
      model.inputs.push_back({to_string(model.inputs.size()), type});
    }
    model.graph->main().results = compute(model.graph->main().parameters);
    while (model.outputs.size() < model.graph->main().results.size()) {
      model.outputs.push_back(to_string(model.outputs.size()));
    }
    return model;
  }

  Session lookup_session() const {
    return session_of({{DType::I64, {3}}, {DType::I64, {1}}},
                      [](const Values& x) { return Values{ops::take(x[0] * 2, x[1])}; });
  }

  static int64_t look_up(const Session& session, int64_t first, int64_t index) {
    const Tensor table = Tensor::from_integers(DType::I64, {3}, {first, first + 1, first + 2});
    return session.run({table, Tensor::from_integers(DType::I64, {1}, {index})}).outputs[0].integers()[0];
  }

  std::shared_ptr<Device> device_;
};

Tensor uneven_reals(int64_t count) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<double>(i * 7919 % 1009) / 97 - 5;
  return Tensor::from_reals(DType::F32, {count}, values);
}

TEST_F(OnGpu, EveryOpTableHolds) {
  const SelftestReport report = selftest({.device = device_});
  EXPECT_GT(report.checks, 0);
  for (const auto& [op, name, dtype, message] : report.failures) {
    ADD_FAILURE() << format_text("{} {} in {}: {}", op, name, dtype, message);
  }
}

TEST_F(OnGpu, AReplayedGraphReadsEachRunsInputs) {
  const Session session = lookup_session();
  for (int64_t run = 0; run < 5; ++run) EXPECT_EQ(look_up(session, 10 * run, run % 3), 2 * (10 * run + run % 3));
  EXPECT_TRUE(session.host_ops().empty());
}

TEST_F(OnGpu, ABadIndexFailsItsOwnRunAndNoOther) {
  const Session session = lookup_session();
  for (int64_t run = 0; run < 3; ++run) {
    for (int repeat = 0; repeat <= run; ++repeat) EXPECT_EQ(look_up(session, 5, 1), 12);
    expect_error(error_of([&] { look_up(session, 5, 7 + run); }), ExitCode::BadInput,
                 format_text("index {} is out of range", 7 + run));
  }
}

TEST_F(OnGpu, ThreadsShareASession) {
  const Session session = lookup_session();
  std::vector<std::jthread> threads;
  for (int64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int64_t run = 0; run < 20; ++run)
        EXPECT_EQ(look_up(session, 100 * thread + run, 0), 2 * (100 * thread + run));
    });
  }
}

TEST_F(OnGpu, RunningOutOfMemorySaysHowMuchAndLeavesTheCardUsable) {
  expect_error(error_of([&] { device_->allocate(int64_t{1} << 44); }), ExitCode::Internal, "MiB are free");
  EXPECT_EQ(look_up(lookup_session(), 1, 2), 6);
}

TEST_F(OnGpu, CopiesOfAnySizeComeBackWhole) {
  for (const int64_t count : {1, 40'000, 1 << 20, (3 << 20) + 5}) {
    const Tensor tensor = uneven_reals(count);
    EXPECT_TRUE(same_bytes(device_->to_host(device_->to_device(tensor)), tensor)) << count;
  }
}

TEST_F(OnGpu, SumsScansAndCollidingUpdatesRepeatBitForBit) {
  constexpr int64_t kCount = 1'000'003;
  const Session session = session_of({{DType::F32, {kCount}}}, [](const Values& x) {
    const Value places = ops::to_dtype(x[0] + 5, DType::I64);
    const Value bins = ops::filled(x[0].graph(), {16}, 0, DType::F32);
    return Values{ops::sum(x[0], {.axes = {0}}), ops::logcumsumexp(x[0]),
                  ops::put(bins, places, x[0], {.accumulate = true})};
  });
  const Tensor x = uneven_reals(kCount);
  const std::vector<Tensor> first = session.run({x}).outputs;
  for (int run = 0; run < 3; ++run) {
    const std::vector<Tensor> again = session.run({x}).outputs;
    for (size_t i = 0; i < first.size(); ++i) EXPECT_TRUE(same_bytes(first[i], again[i])) << i;
  }
}

TEST_F(OnGpu, ABlockConvolvesManyTilesInTurn) {
  for (const int64_t channels : {3, 16, 96, 128}) {
    expect_like_the_cpu({{24, channels, 45, 47}, {136, channels, 3, 3}, {24, 136, 45, 47}}, [](const Values& x) {
      return Values{ops::relu(ops::conv(x[0], x[1] / 64, Value(), {.pads_before = {1}, .pads_after = {1}}) + x[2])};
    });
  }
}

TEST_F(OnGpu, AttentionLeavesOutOnlyTheTilesThatAMaskHides) {
  constexpr int64_t kTokens = 900;
  for (const int64_t depth : {64, 128}) {
    const Dims grouped{3, 2, kTokens, depth};
    expect_like_the_cpu({{3, 16, kTokens, depth}, grouped, grouped}, [&](const Values& x) {
      const Value keys = ops::indices(x[0].graph(), kTokens);
      const Value distance = ops::unsqueezed(keys, 1) - keys;
      const Value window =
          ops::where(ops::less(distance, 400), ops::greater_equal(distance, 0), ops::less(distance, 0));
      return Values{ops::attention(x[0], x[1], x[2], ops::reshaped(window, {1, 1, kTokens, kTokens}))};
    });
  }
}

TEST_F(OnGpu, AProductSurvivesAStretchThatOverflowsByItself) {
  std::vector<double> factors(200, 1);
  factors[0] = 1e-300;
  factors[100] = factors[101] = 1e200;
  const Session session = session_of({{DType::F64, {200}}}, [](const Values& x) { return Values{ops::cumprod(x[0])}; });
  EXPECT_DOUBLE_EQ(session.run({Tensor::from_reals(DType::F64, {200}, factors)}).outputs[0].reals().back(), 1e100);
}

TEST_F(OnGpu, IndexesBeyond32Bits) {
  constexpr int64_t kRows = 65'537;
  constexpr int64_t kColumns = 65'539;
  if (error_of([&] { device_->allocate(3 * kRows * kColumns); }).code() != ExitCode::Done) {
    GTEST_SKIP() << "the card has less than 13 GB free";
  }
  const Session session = session_of({{DType::U8, {kRows, 1}}, {DType::U8, {kColumns}}}, [&](const Values& x) {
    const Value flat = ops::flattened(ops::transposed(x[0] + x[1]));
    const Value last = ops::vector_of(flat.graph(), {kRows * kColumns - 1});
    return Values{ops::arg_max(flat), ops::take(flat, last), ops::take(ops::cumsum(flat), last)};
  });
  const Tensor rows = Tensor::zeros(DType::U8, {kRows, 1});
  const Tensor columns = Tensor::zeros(DType::U8, {kColumns});
  rows.data<uint8_t>()[kRows - 1] = 3;
  columns.data<uint8_t>()[kColumns - 1] = 4;
  const std::vector<Tensor> outputs = session.run({rows, columns}).outputs;
  EXPECT_EQ(outputs[0].integers()[0], kRows * kColumns - 1);
  EXPECT_EQ(outputs[1].integers()[0], 7);
  EXPECT_EQ(outputs[2].integers()[0], (3 * kColumns + 4 * kRows) % 256);
}

}  // namespace
}  // namespace lockstep

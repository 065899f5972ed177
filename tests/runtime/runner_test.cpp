#include "runtime/api/runner.h"

#include <lockstep/lockstep.h>

#include <cstring>
#include <thread>

#include "ops/build.h"
#include "runtime/storage/lks_file.h"
#include "tests/support/native_models.h"
#include "tests/support/scratch_folder.h"

namespace lockstep {
namespace {

using Reals = std::vector<double>;

const TensorType kPair = {DType::F32, {2}};

/// A model of one input and one state variable, whose output is its next state.
Model with_state(Value (*next)(Value x, Value state)) {
  Model model = native_model({kPair, kPair}, [&](Graph&, const Values& in) { return Values(2, next(in[0], in[1])); });
  model.inputs.pop_back();
  model.outputs.pop_back();
  model.state = {{"total", floats({10, 20})}};
  return model;
}

Model accumulator() {
  return with_state([](Value x, Value total) { return total + x; });
}

TEST(Runner, KeepsForksSetsAndResetsState) {
  Runner runner(accumulator());
  EXPECT_EQ(runner.run({floats({1, 2})})[0].reals(), (Reals{11, 22}));
  Runner fork = runner.fork();
  EXPECT_EQ(fork.run_named({{"x0", floats({5, 5})}})[0].tensor.reals(), (Reals{16, 27}));
  EXPECT_EQ(runner.state()[0].tensor.reals(), (Reals{11, 22}));
  runner.set_state({{"total", floats({0, 1})}});
  EXPECT_EQ(runner.run({floats({1, 1})})[0].reals(), (Reals{1, 2}));
  runner.reset();
  EXPECT_EQ(runner.state()[0].tensor.reals(), (Reals{10, 20}));
}

TEST(Runner, KeepsItsStateWhenACallFails) {
  Runner runner(accumulator());
  runner.run({floats({1, 1})});
  EXPECT_THROW(runner.run({floats({1})}), Error);
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "given as i64[2]",
                           [&] { runner.set_state({{"total", floats({1, 2}).to(DType::I64)}}); }));
  EXPECT_EQ(runner.state()[0].tensor.reals(), (Reals{11, 21}));
}

TEST(Runner, SharesNoMemoryWithItsCaller) {
  Runner runner(with_state([](Value x, Value) { return x; }));
  float input[] = {1, 2};
  const Tensor output = runner.run({Tensor(DType::F32, {2}, input)})[0];
  input[0] = output.data<float>()[1] = 99;
  EXPECT_EQ(output.reals(), (Reals{1, 99}));
  EXPECT_EQ(runner.state()[0].tensor.reals(), (Reals{1, 2}));
}

TEST(Runner, LosesNoCallAmongThreads) {
  Runner runner(accumulator(), {.threads = 1});
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&] {
        for (int call = 0; call < 50; ++call) runner.run({floats({1, 2})});
      });
    }
  }
  EXPECT_EQ(runner.state()[0].tensor.reals(), (Reals{210, 420}));
}

/// Adds its first input to its state and to its second input, whose old elements are its output.
Model writer() {
  Model model = native_model({kPair, kPair, kPair},
                             [](Graph&, const Values& in) { return Values{in[1], in[2] + in[0], in[1] + in[0]}; });
  model.inputs.pop_back();
  model.outputs.resize(1);
  model.state = {{"total", floats({0, 0})}};
  model.written = {1};
  return model;
}

TEST(Runner, WritesInputsInPlace) {
  Runner runner(as_stored(writer()));
  const Tensor cache = floats({10, 20});
  EXPECT_EQ(runner.run({floats({1, 2}), cache})[0].reals(), (Reals{10, 20}));
  runner.run_named({{"x1", cache}, {"x0", floats({1, 2})}});
  EXPECT_EQ(cache.reals(), (Reals{12, 24}));
  EXPECT_EQ(runner.state()[0].tensor.reals(), (Reals{2, 4}));
}

TEST(Runner, RefusesToWriteMemoryThatIsSharedOrReadOnly) {
  Runner runner(writer());
  float both[] = {1, 2, 3};
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "'x1', but it shares memory with the input 'x0'",
                           [&] { runner.run({Tensor(DType::F32, {2}, both), Tensor(DType::F32, {2}, both + 1)}); }));
  static constexpr float kConstant[] = {1, 2};
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "read-only",
                           [&] { runner.run({floats({1, 2}), Tensor(DType::F32, {2}, kConstant)}); }));
  EXPECT_EQ(both[2], 3);
  EXPECT_EQ(runner.state()[0].tensor.reals(), (Reals{0, 0}));
}

TEST(CApi, WritesAnInputThatIsNotAligned) {
  const ScratchFolder folder;
  write_lks(folder / "m.lks", writer());
  lockstep_runner* runner = nullptr;
  ASSERT_EQ(lockstep_load((folder / "m.lks").c_str(), nullptr, 0, &runner), LOCKSTEP_OK);
  EXPECT_EQ(lockstep_input_is_written(runner, 0), 0);
  EXPECT_EQ(lockstep_input_is_written(runner, 1), 1);
  float values[] = {1, 2};
  alignas(float) char bytes[1 + sizeof(values)];
  std::memcpy(bytes + 1, values, sizeof(values));
  const int64_t size = 2;
  const lockstep_tensor inputs[] = {{LOCKSTEP_F32, 1, &size, values}, {LOCKSTEP_F32, 1, &size, bytes + 1}};
  lockstep_outputs* outputs = nullptr;
  ASSERT_EQ(lockstep_run(runner, inputs, 2, &outputs), LOCKSTEP_OK);
  std::memcpy(values, bytes + 1, sizeof(values));
  EXPECT_EQ(values[1], 4);
  lockstep_free_outputs(outputs);
  lockstep_free_runner(runner);
}

TEST(CApi, CarriesAnOutputToTheNextCall) {
  const ScratchFolder folder;
  write_lks(folder / "m.lks",
            native_model({kPair}, [](Graph&, const Values& in) { return Values{in[0] * 2, -in[0]}; }));
  lockstep_runner* runner = nullptr;
  lockstep_runner* fork = nullptr;
  ASSERT_EQ(lockstep_load((folder / "m.lks").c_str(), nullptr, 0, &runner), LOCKSTEP_OK);
  const lockstep_feedback feedback = {"0", "x0"};
  ASSERT_EQ(lockstep_carry(runner, &feedback, 1, 0, &fork), LOCKSTEP_OK);
  const float values[] = {1, 2};
  const int64_t size = 2;
  float expected = -2;
  for (const lockstep_tensor input : {lockstep_tensor{LOCKSTEP_F32, 1, &size, values}, {}, {}}) {
    lockstep_outputs* outputs = nullptr;
    ASSERT_EQ(lockstep_run(fork, &input, 1, &outputs), LOCKSTEP_OK);
    EXPECT_EQ(lockstep_output(outputs, 0), nullptr);
    EXPECT_EQ(static_cast<const float*>(lockstep_output(outputs, 1)->data)[1], expected);
    expected *= 2;
    lockstep_free_outputs(outputs);
  }
  lockstep_free_runner(fork);
  lockstep_free_runner(runner);
}

TEST(CApi, RunsAModelAndReportsFaultsByStatus) {
  const ScratchFolder folder;
  write_lks(folder / "m.lks", accumulator());
  lockstep_runner* runner = nullptr;
  EXPECT_EQ(lockstep_load((folder / "none.lks").c_str(), nullptr, 0, &runner), LOCKSTEP_BAD_INPUT);
  EXPECT_NE(std::string(lockstep_last_error()).find("none.lks"), std::string::npos);
  EXPECT_EQ(lockstep_load(nullptr, nullptr, 0, &runner), LOCKSTEP_BAD_INPUT);
  ASSERT_EQ(lockstep_load((folder / "m.lks").c_str(), nullptr, 0, &runner), LOCKSTEP_OK);
  EXPECT_STREQ(lockstep_input_name(runner, 0), "x0");
  EXPECT_STREQ(lockstep_input_type(runner, 0), "f32[2]");
  EXPECT_EQ(lockstep_input_name(runner, 1), nullptr);

  const float values[] = {1, 2};
  const int64_t dims[] = {2, -1};
  lockstep_outputs* outputs = nullptr;
  for (const lockstep_tensor bad : {lockstep_tensor{LOCKSTEP_I32, 1, dims, values},
                                    {LOCKSTEP_F32, 2, dims, values},
                                    {LOCKSTEP_F32, 1, nullptr, values},
                                    {LOCKSTEP_F32, 1, dims, nullptr}}) {
    EXPECT_EQ(lockstep_run(runner, &bad, 1, &outputs), LOCKSTEP_BAD_INPUT);
    EXPECT_EQ(outputs, nullptr);
  }
  const lockstep_tensor input = {LOCKSTEP_F32, 1, dims, values};
  ASSERT_EQ(lockstep_run(runner, &input, 1, &outputs), LOCKSTEP_OK);
  lockstep_free_runner(runner);
  EXPECT_EQ(static_cast<const float*>(lockstep_output(outputs, 0)->data)[1], 22);
  EXPECT_EQ(lockstep_output(outputs, 1), nullptr);
  lockstep_free_outputs(outputs);
}

}  // namespace
}  // namespace lockstep

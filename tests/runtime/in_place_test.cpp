// Loops and decoders: what changes in place, what a plan for a range computes, and what a failed call leaves.

#include <cmath>
#include <cstring>
#include <random>

#include "app/selftest/cases.h"
#include "ops/attention/compose.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"
#include "runtime/api/runner.h"
#include "runtime/execution/interpreter.h"
#include "tests/support/native_models.h"

namespace lockstep {
namespace {

using namespace ops;

/// The CPU's kernels, as the host or behind copies. Fresh memory holds NaN, and all that is copied is counted.
class WatchedDevice final : public Device {
 public:
  explicit WatchedDevice(bool is_host) : is_host_(is_host) {}

  /// What copies and kernels have written.
  int64_t bytes = 0;
  int downloads = 0;
  /// The size of each.
  std::vector<int64_t> uploads;

  std::string name() const override { return "watched"; }
  std::string description() const override { return name(); }
  bool is_host() const override { return is_host_; }
  DTypeSet dtypes(const OpDef& op) const override { return cpu_->dtypes(op); }
  Kernel prepare(const KernelSetup& setup) override {
    Kernel kernel = cpu_->prepare(setup);
    kernel.run = [this, run = kernel.run](const KernelCall& call) {
      const bool in_place = call.node().is("overwrite") && call.output().data() == call.input().data();
      bytes += (in_place ? call.input(2) : call.output()).byte_size();
      run(call);
    };
    return kernel;
  }
  std::shared_ptr<void> allocate(int64_t count) override {
    std::shared_ptr<void> memory = cpu_->allocate(count);
    std::memset(memory.get(), 0xFF, count);
    return memory;
  }
  void upload(const void* host, void* device, int64_t count) override {
    uploads.push_back(count);
    copy(host, device, count);
  }
  void download(const void* device, void* host, int64_t count) override {
    ++downloads;
    copy(device, host, count);
  }
  void copy(const void* source, void* target, int64_t count) override {
    bytes += count;
    std::memcpy(target, source, count);
  }

 private:
  bool is_host_;
  std::shared_ptr<Device> cpu_ = make_cpu_device({.threads = 1});
};

testing::AssertionResult near(const Tensor& got, const Tensor& wanted) {
  if (got.dims() != wanted.dims())
    return testing::AssertionFailure() << to_string(got) << ", not " << to_string(wanted);
  const std::vector<double> a = got.reals();
  const std::vector<double> b = wanted.reals();
  for (size_t i = 0; i < a.size(); ++i) {
    if (!(std::abs(a[i] - b[i]) <= 2e-5 * (1 + std::abs(b[i]))))
      return testing::AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
  }
  return testing::AssertionSuccess();
}

Tensor integer(int64_t value) { return Tensor::from_integers(DType::I64, {1}, {value}); }

Value with_part(Value x, int64_t axis, const Expr& start, Value part) {
  Shape starts(x.rank(), 0);
  starts[axis] = start;
  return splice(x, part, {.starts = starts, .steps = Shape(x.rank(), 1)});
}

/// The last inputs and outputs become state.
Model with_state(Model model, const std::vector<Tensor>& initial) {
  for (const Tensor& tensor : initial) model.state.push_back({format_text("s{}", model.state.size()), tensor});
  model.inputs.resize(model.inputs.size() - initial.size());
  model.outputs.resize(model.outputs.size() - initial.size());
  return model;
}

class OnBothSides {
 protected:
  void open(Model model, bool is_host) {
    device = std::make_shared<WatchedDevice>(is_host);
    session = std::make_shared<const Session>(std::move(model), SessionOptions{.device = device});
  }
  Tensor noise(const Dims& dims) { return random_tensor(DType::F32, dims, random_); }

  std::shared_ptr<WatchedDevice> device;
  std::shared_ptr<const Session> session;

 private:
  std::mt19937 random_{7};
};

const Expr kCount = Expr::size_symbol("count", 4);
constexpr int64_t kWidth = 128;

struct LoopCase {
  std::string name;
  /// Whether the carried tensor starts as two rows of the input and grows along axis 1, or has the input's sizes.
  bool grows;
  /// `x` is [2, count, width].
  Value (*next)(Value carried, Value x, const Expr& i);
  bool is_linear = true;
};

Value row(Value x, const Expr& i) { return narrowed(x, 1, i, 1); }
Value last_row(Value x) { return row(x, x.size(1) - 1); }

Value in_branch(Value condition, const std::function<Value()>& change, Value otherwise) {
  Graph& graph = condition.graph();
  Block& taken = graph.new_block();
  Block& skipped = graph.new_block();
  {
    const Graph::BlockScope scope(graph, taken);
    taken.results = {change()};
  }
  skipped.results = {otherwise};
  return if_else(condition, taken, skipped)[0];
}

Value is_rising(Value x, const Expr& i) { return greater(sum(row(x, i), {.axes = {0, 1, 2}}), -10); }

const std::vector<LoopCase> kLoops = {
    {"writes_rows", false,
     [](Value out, Value x, const Expr& i) {
       return with_part(out, 1, i, tanh(row(out, max_of(i - 1, 0)) + row(x, i)));
     }},
    {"writes_through_a_view", false,
     [](Value out, Value x, const Expr& i) {
       const Value changed = with_part(selected(out, 0, 1), 0, i, narrowed(selected(x, 0, 0), 0, i, 1));
       return with_part(out, 0, 1, unsqueezed(changed, 0));
     }},
    {"writes_in_a_branch", false,
     [](Value out, Value x, const Expr& i) {
       return in_branch(is_rising(x, i), [&] { return with_part(out, 1, i, -row(x, i)); }, out);
     }},
    {"puts", false,
     [](Value out, Value x, const Expr& i) { return put(out, vector_of(x.graph(), {i}), -row(x, i), {.axis = 1}); }},
    {"reads_the_old_rows_afterwards", false,
     [](Value out, Value x, const Expr& i) {
       const Value written = with_part(out, 1, i, -row(x, i));
       return with_part(written, 1, 0, row(out, i) + row(written, 0));
     },
     false},
    {"appends", true,
     [](Value out, Value x, const Expr& i) { return concatenated({out, tanh(last_row(out) + row(x, i))}, 1); }},
    {"appends_a_clamped_slice", true,
     [](Value out, Value x, const Expr& i) {
       const Expr start = max_of(out.size(1) - 1, 0);
       return concatenated({out, tanh(narrowed(out, 1, start, out.size(1) - start) + row(x, i))}, 1);
     }},
    {"appends_in_a_branch", true,
     [](Value out, Value x, const Expr& i) {
       const auto longer = [&] { return concatenated({out, last_row(out) * 0.5, row(x, i)}, 1); };
       return in_branch(is_rising(x, i), longer, out);
     }},
    {"appends_its_mean", true,
     [](Value out, Value x, const Expr& i) {
       return concatenated({out, mean(cos(out), {.axes = {1}, .keep_dims = true}) * 0.1 + row(x, i)}, 1);
     },
     false},
    {"appends_twice", true,
     [](Value out, Value x, const Expr& i) {
       const Value one = concatenated({out, row(x, i)}, 1);
       const Value other = concatenated({out, -row(x, i)}, 1);
       return with_part(one, 1, 0, last_row(one) * last_row(other));
     },
     false},
};

Model loop_model(const LoopCase& loop) {
  return native_model({{DType::F32, {2, kCount, kWidth}}}, [&](Graph& graph, const Values& inputs) {
    const Value x = inputs[0];
    Block& body = graph.new_block();
    {
      const Graph::BlockScope scope(graph, body);
      const Value carried = graph.parameter({DType::F32, {2, loop.grows ? graph.fresh_size("rows") : kCount, kWidth}});
      const Value round = graph.parameter({DType::I64, {}});
      const Value next = loop.next(carried, x, read_size(round, "round"));
      body.results = {less(round + 1, kCount), next, round + 1};
    }
    const Values start = {loop.grows ? narrowed(x, 1, 0, 2) : x, scalar(graph, 0, DType::I64)};
    return Values{while_loop(scalar(graph, true, DType::Bool), start, body)[0]};
  });
}

class Loops : public testing::TestWithParam<std::tuple<LoopCase, bool>>, public OnBothSides {};

TEST_P(Loops, NeedFewPlansAndCopyLittle) {
  const auto& [loop, is_host] = GetParam();
  open(loop_model(loop), is_host);
  for (const int64_t count : {2, 40, 270}) {
    const Tensor x = noise({2, count, kWidth});
    const Tensor before = x.clone();
    EXPECT_TRUE(near(session->run({x}).outputs[0], interpret(session->model(), {x}).outputs[0])) << count;
    EXPECT_EQ(x.reals(), before.reals());
  }
  EXPECT_LT(session->plan_count(), 45);
  if (!loop.is_linear) return;
  const auto bytes_for = [&](int64_t count) {
    const int64_t before = device->bytes;
    session->run({noise({2, count, kWidth})});
    return device->bytes - before;
  };
  EXPECT_LT(bytes_for(4000), 12 * bytes_for(400));
}

INSTANTIATE_TEST_SUITE_P(All, Loops, testing::Combine(testing::ValuesIn(kLoops), testing::Bool()),
                         [](const auto& info) {
                           return std::get<0>(info.param).name +
                                  (std::get<1>(info.param) ? "_on_the_host" : "_on_a_device");
                         });

class LongLoops : public testing::Test, public OnBothSides {};

TEST_F(LongLoops, NeedOnePlanForEachRoomAndStopCopyingOnTheHost) {
  const Model model = loop_model(*std::ranges::find(kLoops, "appends", &LoopCase::name));
  const Tensor x = noise({2, 9000, kWidth});
  open(model, /*is_host=*/false);
  const Tensor copied = session->run({x}).outputs[0];
  const int64_t bytes_with_copies = device->bytes;

  open(model, /*is_host=*/true);
  session->run({x});
  const int64_t plans = session->plan_count();
  device->bytes = 0;
  EXPECT_EQ(session->run({x}).outputs[0].reals(), copied.reals());
  // The input's upload, the result's download, and then the rooms of 4,096 and 8,192 rows and the result.
  EXPECT_LT(device->bytes, bytes_with_copies - 4 * x.byte_size());
  // Seven rooms from 256 to 16,384, and the pieces before and around the append.
  EXPECT_LE(plans, 7 + 3);
}

const Expr kPast = Expr::size_symbol("past", 5);
const Expr kNew = Expr::size_symbol("new", 2);
constexpr int64_t kHead = 32;

/// Takes `x` [2, 2, new, head], a mask [2, total] and a cache, and gives a result and the next cache.
Model growing_decoder(bool spelled, int64_t window = INT64_MAX) {
  const Expr total = Expr::size_symbol("total", 7);
  const TensorTypes types = {
      {DType::F32, {2, 2, kNew, kHead}}, {DType::I64, {2, total}}, {DType::F32, {2, 2, kPast, kHead}}};
  return native_model(types, [&](Graph& graph, const Values& in) {
    const Value positions = narrowed(cumsum(in[1], {.axis = 1}), 1, total - kNew, kNew);
    const Value x = in[0] + sin(to_dtype(reshaped(positions, {2, 1, kNew, 1}), DType::F32));
    const Value cache = concatenated({in[2], x}, 2);
    const Expr keys = kPast + kNew;
    const Value padding = reshaped(to_dtype(narrowed(in[1], 1, total - keys, keys), DType::Bool), {2, 1, 1, keys});
    const Value mask =
        logical_and(padding, less_equal(indices(graph, keys), unsqueezed(indices(graph, kNew) + kPast, 1)));
    const Value heads = repeated_for_heads(cache, 4);
    const Value query = repeated_for_heads(x, 4) * 0.5;
    const Value bias = where(mask, scalar(graph, 0, DType::F32), -1e30);
    const Value y = spelled ? matmul(softmax(matmul(query, transposed(heads)) * 0.2 + bias), heads)
                            : attention(query, heads, heads, mask);
    const Expr kept = window == INT64_MAX ? keys : min_of(keys, window);
    return Values{y, narrowed(cache, 2, keys - kept, kept)};
  });
}

class Decoders : public testing::TestWithParam<bool>, public OnBothSides {
 protected:
  /// The first row has one token of padding.
  static Tensor mask_of(int64_t total) {
    std::vector<int64_t> flags(2 * total, 1);
    flags[1] = 0;
    return Tensor::from_integers(DType::I64, {2, total}, flags);
  }

  /// Holds `steps` calls of `runner` to the interpreter, from an empty cache on.
  void generate(Runner& runner, int64_t steps) {
    Tensor cache(DType::F32, {2, 2, 0, kHead});
    for (int64_t step = 0, total = 0; step < steps; ++step) {
      const Tensor x = noise({2, 2, step == 0 || step == 9 ? 3 : 1, kHead});
      const Tensor mask = mask_of(total += x.dim(2));
      const std::vector<Tensor> wanted = interpret(session->model(), {x, mask, cache}).outputs;
      const bool is_carried = runner.carries("x2");
      const std::vector<Tensor> got = runner.run({x, mask, is_carried ? Tensor() : cache});
      ASSERT_TRUE(near(got[0], wanted[0])) << step;
      ASSERT_TRUE(near(got[1] ? got[1] : runner.carried()[0].tensor, cache = wanted[1])) << step;
    }
  }
};

TEST_P(Decoders, ServeARangeOfLengthsWithOnePlan) {
  for (const bool spelled : {false, true}) {
    open(growing_decoder(spelled), GetParam());
    Runner plain(session);
    Runner carrying = plain.carrying({{"1", "x2"}});
    generate(carrying, 270);
    generate(plain, 20);
    // The prompt, three tokens at once, and one token in each of two rooms.
    EXPECT_EQ(session->plan_count(), 4);

    const int64_t cache_bytes = carrying.carried()[0].tensor.byte_size();
    const int64_t before = device->bytes;
    carrying.run({noise({2, 2, 1, kHead}), mask_of(275), Tensor()});
    EXPECT_LT(device->bytes - before, cache_bytes / 8);
  }
}

class Layers : public testing::Test, public OnBothSides {};

TEST_F(Layers, ShareAMaskAndOneUploadOfAllSmallInputs) {
  const auto uploads_with = [&](int layers) {
    open(native_model({{DType::F32, {1, 2, 1, kHead}}, {DType::F32, {1, 2, kPast, kHead}}},
                      [&](Graph& graph, const Values& in) {
                        const Value cache = concatenated({in[1], in[0]}, 2);
                        const auto mask = [&](int64_t first) {
                          return reshaped(less(indices(graph, kPast + 1), indices(graph, kPast + 1) * 2 - first),
                                          {1, 1, 1, kPast + 1});
                        };
                        Value y = attention(in[0], cache, cache, mask(2));
                        for (int layer = 0; layer < layers; ++layer) y = attention(y, cache, cache, mask(1));
                        return Values{y, cache};
                      }),
         /*is_host=*/false);
    Runner runner = Runner(session).carrying({{"1", "x1"}});
    runner.run({noise({1, 2, 1, kHead}), noise({1, 2, 5, kHead})});
    const Tensor x = noise({1, 2, 1, kHead});
    const Tensor wanted = interpret(session->model(), {x, runner.carried()[0].tensor}).outputs[0];
    device->uploads.clear();
    EXPECT_TRUE(near(runner.run({x, Tensor()})[0], wanted));
    return device->uploads;
  };
  const std::vector<int64_t> for_one = uploads_with(1);
  EXPECT_EQ(for_one.size(), 1U);
  EXPECT_EQ(uploads_with(6), for_one);
}

TEST_P(Decoders, SlideAWindow) {
  open(growing_decoder(false, 12), GetParam());
  Runner runner = Runner(session).carrying({{"1", "x2"}});
  generate(runner, 60);
  EXPECT_LT(session->plan_count(), 10);
}

TEST_P(Decoders, RefuseWrongSizesAsTheFirstPlanWould) {
  open(growing_decoder(false), GetParam());
  Runner runner = Runner(session).carrying({{"1", "x2"}});
  const Tensor x = noise({2, 2, 1, kHead});
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "'x2' is missing", [&] { runner.run({x, mask_of(2), Tensor()}); }));
  generate(runner, 5);
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "out of range", [&] { runner.run({x, mask_of(7), Tensor()}); }));
  EXPECT_EQ(runner.carried()[0].tensor.dim(2), 7);
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "carried twice", [&] { runner.carrying({{"0", "x2"}}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "cannot come back", [&] { runner.carrying({{"0", "x1"}}); }));
}

TEST_P(Decoders, LetForksGoTheirOwnWays) {
  open(growing_decoder(false), GetParam());
  Runner runner = Runner(session).carrying({{"1", "x2"}});
  generate(runner, 5);
  Runner fork = runner.fork();
  const Tensor cache = runner.carried()[0].tensor;
  const std::vector<Tensor> tokens = {noise({2, 2, 1, kHead}), noise({2, 2, 1, kHead})};
  runner.run({tokens[0], mask_of(8), Tensor()});
  fork.run({tokens[1], mask_of(8), Tensor()});
  EXPECT_TRUE(near(runner.carried()[0].tensor, session->run({tokens[0], mask_of(8), cache}).outputs[1]));
  EXPECT_TRUE(near(fork.carried()[0].tensor, session->run({tokens[1], mask_of(8), cache}).outputs[1]));
}

const Dims kTable = {256, kWidth};

/// Writes its first input to a row of its last, twice and in two pieces, and then fails unless `proof` is 0.
Model table_writer() {
  const TensorType number = {DType::I64, {1}};
  const TensorTypes types = {{DType::F32, {1, kWidth}}, number, number, {DType::F32, to_shape(kTable)}};
  return native_model(types, [](Graph&, const Values& in) {
    const Value once = put(in[3], in[1], in[0]);
    const Expr place = read_number(in[1] + to_dtype(less(sum(take(once, in[1]), {.axes = {1}}), -1e9), DType::I64));
    const Value twice = with_part(once, 0, place, narrowed(once, 0, place, 1) * 2);
    return Values{take(take(twice, in[1]), in[2]), twice};
  });
}

TEST_P(Decoders, ChangeStateInPlaceUnlessTheCallFails) {
  Tensor table = noise(kTable);
  open(with_state(table_writer(), {table}), GetParam());
  Runner runner(session);
  for (int64_t call = 0; call < 8; ++call) {
    std::vector<Tensor> inputs = {noise({1, kWidth}), integer(call), integer(1)};
    EXPECT_TRUE(throws_error(ExitCode::BadInput, "out of range", [&] { runner.run(inputs); }));
    EXPECT_THROW(runner.run({inputs[0], integer(kTable[0]), integer(0)}), Error);
    ASSERT_EQ(runner.state()[0].tensor.reals(), table.reals());

    inputs[2] = integer(0);
    const int64_t before = device->bytes;
    runner.run(inputs);
    if (call > 0) {
      EXPECT_LT(device->bytes - before, table.byte_size() / 8);
    }
    table = interpret(session->model(), inputs, {table}).state[0];
  }
}

TEST_P(Decoders, WriteAnInputInPlaceUnlessTheCallFails) {
  Model model = table_writer();
  model.outputs.pop_back();
  model.written = {3};
  open(model, GetParam());
  Runner runner(session);
  const Tensor table = noise(kTable);
  const Tensor before = table.clone();
  std::vector<Tensor> inputs = {noise({1, kWidth}), integer(5), integer(1), table};
  EXPECT_THROW(runner.run(inputs), Error);
  EXPECT_EQ(table.reals(), before.reals());

  inputs[2] = integer(0);
  const Tensor wanted = session->run(inputs).written[0];
  Runner keeping = runner.carrying({{"x3", "x3"}});
  keeping.run(inputs);
  EXPECT_EQ(keeping.carried()[0].tensor.reals(), wanted.reals());
  EXPECT_EQ(table.reals(), before.reals());

  const int64_t bytes = device->bytes;
  runner.run(inputs);
  EXPECT_EQ(table.reals(), wanted.reals());
  EXPECT_EQ(device->bytes - bytes < table.byte_size(), GetParam());
}

TEST_P(Decoders, KeepTheRowsThatAFailedCallCutOff) {
  const TensorTypes types = {{DType::F32, {1, kWidth}}, {DType::I64, {1}}, {DType::F32, {kPast, kWidth}}};
  const Model model = native_model(types, [](Graph&, const Values& in) {
    const Value longer = concatenated({narrowed(in[2], 0, 0, kPast - 1), in[0], in[0]}, 0);
    return Values{take(narrowed(longer, 0, kPast, 1), in[1]), longer};
  });
  open(with_state(model, {noise({140, kWidth})}), GetParam());
  Runner runner(session);
  runner.run({noise({1, kWidth}), integer(0)});
  const Tensor before = runner.state()[0].tensor;
  EXPECT_THROW(runner.run({noise({1, kWidth}), integer(1)}), Error);
  EXPECT_EQ(runner.state()[0].tensor.reals(), before.reals());
}

TEST_P(Decoders, KeepInputsAndOutputsInTheDevicesMemory) {
  const Model model =
      native_model({{DType::F32, {1, kWidth}}, {DType::F32, {kPast, kWidth}}}, [](Graph& graph, const Values& in) {
        const Value longer = concatenated({in[1], in[0] * 2}, 0);
        return Values{longer, in[0], scalar(graph, 3, DType::F32)};
      });
  open(model, GetParam());
  Runner runner(session);
  // The row starts where no tensor of the device's own would.
  const Tensor buffer = noise({kWidth + 1});
  const Tensor x(DType::F32, {1, kWidth}, buffer.data<float>() + 1);
  Tensor cache = noise({2, kWidth});
  for (int step = 0; step < 4; ++step) {
    const std::vector<Tensor> wanted = interpret(model, {x.clone(), cache}).outputs;
    const std::vector<Tensor> got = runner.run_on_device({x, cache});
    for (size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(near(got[i], wanted[i])) << step;
    EXPECT_NE(got[1].data(), x.data());
    cache = got[0];
  }
  EXPECT_EQ(device->downloads, 0);
}

INSTANTIATE_TEST_SUITE_P(All, Decoders, testing::Bool(),
                         [](const auto& info) { return info.param ? "on_the_host" : "on_a_device"; });

}  // namespace
}  // namespace lockstep

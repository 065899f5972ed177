#include "runtime/execution/session.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <thread>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "runtime/execution/interpreter.h"
#include "runtime/planning/arena.h"
#include "runtime/storage/model_json.h"
#include "runtime/transforms/differentiate.h"
#include "runtime/transforms/transforms.h"
#include "tests/support/native_models.h"

namespace lockstep {
namespace {

using Reals = std::vector<double>;

const Expr n = Expr::size_symbol("n", 3);
const TensorType kVector = {DType::F32, {n}};

Value total(Value x) { return ops::sum(x, {.axes = {0}}); }

/// The positive elements where they sum to more than zero; else twice the first element.
Model gate() {
  return native_model({kVector}, [](Graph& graph, const Values& x) {
    Block& positive = graph.new_block();
    Block& other = graph.new_block();
    {
      const Graph::BlockScope scope(graph, positive);
      positive.results = {ops::take(x[0], ops::flattened(ops::nonzero_positions(ops::greater(x[0], 0))))};
    }
    {
      const Graph::BlockScope scope(graph, other);
      other.results = {ops::narrowed(x[0], 0, 0, 1) * 2};
    }
    const Value chosen = ops::if_else(ops::greater(total(x[0]), 0), positive, other)[0];
    return Values{chosen * chosen.size(0)};
  });
}

/// Appends its own square until the sum reaches 20.
Model growing_loop() {
  return native_model({kVector}, [](Graph& graph, const Values& x) {
    Block& body = graph.new_block();
    {
      const Graph::BlockScope scope(graph, body);
      const Value list = graph.parameter({DType::F32, {graph.fresh_size("length")}});
      const Value longer = ops::concatenated({list, list * list}, 0);
      body.results = {ops::less(total(longer), 20), longer};
    }
    return ops::while_loop(ops::less(total(x[0]), 20), {x[0]}, body);
  });
}

/// A device with memory of its own, and no kernel for sums or for ops without inputs.
class RemoteDevice final : public Device {
 public:
  std::string name() const override { return "remote"; }
  std::string description() const override { return name(); }
  bool is_host() const override { return false; }
  DTypeSet dtypes(const OpDef& op) const override { return is_missing(op) ? DTypeSet() : op.cpu_dtypes; }
  Kernel prepare(const KernelSetup& setup) override {
    return is_missing(setup.node.op()) ? Kernel() : Kernel{.run = setup.node.op().plain_kernel};
  }
  std::shared_ptr<void> allocate(int64_t bytes) override { return allocate_host(bytes); }
  void upload(const void* host, void* device, int64_t bytes) override { std::memcpy(device, host, bytes); }
  void download(const void* device, void* host, int64_t bytes) override { std::memcpy(host, device, bytes); }
  void copy(const void* source, void* target, int64_t bytes) override { std::memcpy(target, source, bytes); }

 private:
  static bool is_missing(const OpDef& op) { return op.name == "sum" || op.inputs.empty(); }
};

/// Every way to run a model must give `expected`.
void expect_everywhere(const Model& model, const Reals& input, const Reals& expected) {
  const std::vector<Tensor> inputs = {floats(input)};
  EXPECT_EQ(interpret(model, inputs).outputs[0].reals(), expected);
  EXPECT_EQ(Session(model, {.disabled_passes = {"all"}}).run(inputs).outputs[0].reals(), expected);
  EXPECT_EQ(Session(restore_model(store_model(pruned(model)))).run(inputs).outputs[0].reals(), expected);
  EXPECT_EQ(Session(widened(model, DType::F64)).run({inputs[0].to(DType::F64)}).outputs[0].reals(), expected);
  const Session remote(model, {.device = std::make_shared<RemoteDevice>()});
  for (int run = 0; run < 3; ++run) EXPECT_EQ(remote.run(inputs).outputs[0].reals(), expected);
}

TEST(Session, TakesTheBranchThatTheDataChooses) {
  expect_everywhere(gate(), {3, -1, 2, 0}, {6, 4});
  expect_everywhere(gate(), {-3, 1}, {-6});
}

TEST(Session, CarriesGrowingTensorsThroughLoops) {
  expect_everywhere(growing_loop(), {2}, {2, 4, 4, 16});
  expect_everywhere(growing_loop(), {15, 15}, {15, 15});
}

TEST(Session, ReadsNumbersFromData) {
  const Model model = native_model(
      {kVector}, [](Graph&, const Values& x) { return Values{x[0] * (ops::read_number(total(x[0])) + n)}; });
  expect_everywhere(model, {1, 2}, {5, 10});
  expect_everywhere(model, {}, {});
}

TEST(Session, NamesTheOpsThatRanOnTheHost) {
  const Session session(gate(), {.device = std::make_shared<RemoteDevice>()});
  session.run({floats({1, 2})});
  EXPECT_EQ(session.host_ops(), std::vector<std::string>{"sum"});

  const Model straight = native_model({kVector}, [](Graph&, const Values& x) { return Values{total(x[0])}; });
  const GradientSession gradients(straight, {}, {.device = std::make_shared<RemoteDevice>()});
  gradients.run({floats({1, 2})});
  EXPECT_EQ(gradients.host_ops(), std::vector<std::string>{"sum"});
}

TEST(Session, RefusesARunThatBreaksAGuard) {
  const Model model = native_model({kVector}, [](Graph& graph, const Values& x) {
    const Graph::OriginScope origin(graph, std::make_shared<Origin>(Origin{"aten::squeeze", "head", "net.py:4"}));
    return Values{ops::decide(graph, gt(n, 1), "a squeeze keeps the axis") ? x[0] : -x[0]};
  });
  const Session session(restore_model(store_model(model)));
  EXPECT_EQ(session.run({floats({1, 2})}).outputs[0].reals(), (Reals{1, 2}));
  for (const char* words : {"converted for 1 < n, but here n = 1", "a squeeze keeps the axis", "in module head"}) {
    EXPECT_TRUE(throws_error(ExitCode::BadInput, words, [&] { session.run({floats({1})}); }));
  }
}

TEST(Session, HoldsInputsToTheSignature) {
  const Session session(native_model({kVector, kVector}, [](Graph&, const Values& x) { return Values{x[0] + x[1]}; }));
  const Tensor two = floats({1, 2});
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "takes 2 inputs", [&] { session.run({two}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "n = 2", [&] { session.run({two, floats({1})}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "dtype", [&] { session.run({two, two.to(DType::F64)}); }));
}

TEST(Session, GivesResultsThatShareNoMemory) {
  const Session session(native_model({kVector}, [](Graph&, const Values& x) { return Values{x[0], -x[0], -x[0]}; }));
  const Tensor input = floats({1, 2});
  const std::vector<Tensor> outputs = session.run({input}).outputs;
  EXPECT_NE(outputs[0].data(), input.data());
  EXPECT_NE(outputs[1].data(), outputs[2].data());
}

TEST(Session, ServesThreadsWhilePlansComeAndGo) {
  const Session session(native_model({kVector}, [](Graph&, const Values& x) { return Values{total(x[0] * 2) + 1}; }),
                        {.plan_cache_size = 2});
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&session, thread] {
      for (int run = 0; run < 40; ++run) {
        const int size = (run + thread) % 5 * 100;
        EXPECT_EQ(session.run({floats(Reals(size, thread))}).outputs[0].reals(), Reals{2.0 * size * thread + 1});
      }
    });
  }
}

TEST(GradientSession, FollowsTheWayThatACallTook) {
  // The loop gives x, x^2, x^2 and x^4. So the gradient g is 1 + 4x + 4x^3, and that of g^2 is 2g(4 + 12x^2).
  const GradientSession session(growing_loop(), {.order = 2});
  EXPECT_EQ(session.output_names(), (std::vector<std::string>{"0", "grad.x0", "grad2.x0"}));
  const std::vector<Tensor> outputs = session.run({floats({2})}).outputs;
  EXPECT_EQ(outputs[1].reals(), Reals{41});
  EXPECT_EQ(outputs[2].reals(), Reals{2 * 41 * 52});
  EXPECT_EQ(GradientSession(gate(), {}).run({floats({3, -1, 2})}, {floats({1, 10})}).outputs[1].reals(),
            (Reals{2, 0, 20}));
}

TEST(GradientSession, DifferentiatesByParameters) {
  Model model = native_model(
      {kVector}, [](Graph& graph, const Values& x) { return Values{x[0] * graph.constant(floats({5}), "scale")}; });
  model.parameters = {"scale"};
  const GradientSession session(model, {.wrt = WithRespectTo::Parameters});
  EXPECT_EQ(session.output_names().back(), "grad.scale");
  EXPECT_EQ(session.run({floats({1, 2, 4})}).outputs.back().reals(), Reals{7});
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "cotangent", [&] { session.run({floats({1, 2})}, {floats({1})}); }));
}

TEST(GradientSession, RefusesAnOpWithoutARule) {
  static OpDef opaque = ops::neg_op();
  opaque.name = "opaque";
  opaque.elementwise = false;
  opaque.shape_rule = [](const Node& node) { return TensorTypes{node.input().type()}; };
  opaque.gradient_kind = GradientKind::Missing;
  opaque.gradient = nullptr;
  const Model model =
      native_model({kVector}, [](Graph& graph, const Values& x) { return graph.add(opaque, x, {}).outputs(); });
  EXPECT_TRUE(throws_error(ExitCode::Unsupported, "opaque has no gradient",
                           [&] { GradientSession(model, {}).run({floats({1})}); }));
}

TEST(StoredModel, ReadsBackToTheSameText) {
  for (const Model& model : {gate(), growing_loop()}) {
    const StoredModel stored = store_model(model);
    EXPECT_EQ(store_model(restore_model(stored)).json, stored.json);
  }
}

TEST(StoredModel, SurvivesAnyChangedDigit) {
  const StoredModel stored = store_model(gate());
  int refused = 0;
  for (size_t i = 0; i < stored.json.size(); ++i) {
    if (std::isdigit(stored.json[i]) == 0) continue;
    StoredModel damaged = stored;
    damaged.json[i] = static_cast<char>('0' + (stored.json[i] - '0' + 3) % 10);
    try {
      Session(restore_model(damaged)).run({floats({3, -1, 2})});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 20);
}

TEST(ArenaLayout, ReusesAndMergesWhatIsReleased) {
  ArenaLayout arena;
  const int64_t a = arena.reserve(1000);
  const int64_t b = arena.reserve(1024);
  const int64_t c = arena.reserve(1);
  arena.release(b, 1024);
  arena.release(a, 1000);
  EXPECT_EQ(arena.reserve(2048), a);
  arena.release(c, 1);
  EXPECT_EQ(arena.reserve(512), c);
  EXPECT_EQ(arena.size(), 2560);
}

}  // namespace
}  // namespace lockstep

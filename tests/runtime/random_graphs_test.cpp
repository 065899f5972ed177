#include <algorithm>
#include <cmath>
#include <random>

#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"
#include "runtime/execution/interpreter.h"
#include "runtime/storage/lks_file.h"
#include "tests/support/native_models.h"

// Whatever the planner fuses, reorders or overlaps in memory, a graph computes what its plain kernels do one by one.
namespace lockstep {
namespace {

constexpr int kGraphs = 150;
constexpr int kOpsPerGraph = 14;

class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) : engine_(seed) {}

  Model make() {
    const TensorType image = {DType::F32,
                              {Expr::size_symbol("batch", 2), one_of({1, 3, 8, 16}), 1 + below(7), 1 + below(9)}};
    return native_model({image}, [&](Graph& graph, const Values& inputs) {
      graph_ = &graph;
      pool_ = inputs;
      for (int step = 0; step < kOpsPerGraph; ++step) pool_.push_back(grow(below(4) == 0 ? any() : pool_.back()));
      // A second output is a value that a fusion must not swallow.
      return Values{pool_.back(), any()};
    });
  }

  Tensor tensor(const Dims& dims, double low = -1, double high = 1) {
    std::vector<double> values(element_count(dims));
    for (double& value : values) value = low + (high - low) * static_cast<double>(below(1 << 20)) / (1 << 20);
    return Tensor::from_reals(DType::F32, dims, values);
  }

 private:
  int64_t below(int64_t end) { return static_cast<int64_t>(engine_() % static_cast<uint64_t>(end)); }
  int64_t one_of(const Dims& choices) { return choices[below(std::ssize(choices))]; }
  Value any() { return pool_[below(std::ssize(pool_))]; }
  Value weight(const Dims& dims, double scale = 1) { return graph_->constant(tensor(dims, -scale, scale)); }
  Value maybe_weight(int64_t size) { return below(2) == 0 ? weight({size}) : Value(); }

  /// The earliest value that `x` can be added to, for a residual connection.
  Value twin_of(Value x) const {
    return *std::find_if(pool_.begin(), pool_.end(), [&](Value other) { return identical(other.shape(), x.shape()); });
  }

  Value convolve(Value x, int64_t channels) {
    const int64_t groups = below(3) == 0 ? channels : 1;
    const int64_t outputs = groups > 1 || below(2) == 0 ? channels : one_of({4, 8, 17});
    const int64_t size = one_of({1, 3});
    const double scale = 1.5 / std::sqrt(channels / groups * size * size);
    const Value kernel = weight({outputs, channels / groups, size, size}, scale);
    const Shape pads(2, size / 2);
    return ops::conv(
        x, kernel, maybe_weight(outputs),
        {.strides = Dims(2, one_of({1, 1, 2})), .pads_before = pads, .pads_after = pads, .groups = groups});
  }

  Value normalize(Value x, int64_t channels) {
    const Value mean = weight({channels});
    const Value variance = graph_->constant(tensor({channels}, 0.5, 2));
    const Value scale = weight({channels});
    return ops::batch_norm(x, mean, variance, scale, weight({channels}), {.epsilon = 1e-5});
  }

  Value project(Value x, int64_t width) {
    const int64_t outputs = below(2) == 0 ? width : 1 + below(20);
    const Value product = ops::matmul(x, weight({outputs, width}, 1.5 / std::sqrt(width)), {.transpose_b = true});
    return below(2) == 0 ? product + weight({outputs}) : product;
  }

  /// The batch stays the first of four axes.
  Value grow(Value x) {
    const int64_t channels = x.size(1).integer();
    const int64_t axis = 1 + below(3);
    const int64_t size = x.size(axis).integer();
    switch (below(18)) {
      case 0:
      case 1:
      case 2: return convolve(x, channels);
      case 3: return normalize(x, channels);
      case 4: return project(x, x.size(3).integer());
      case 5: return ops::relu(x);
      case 6: return ops::gelu(x);
      case 7: return x * ops::sigmoid(x);
      case 8: return ops::hardswish(x) * 0.5 - 0.25;
      case 9: return x + twin_of(x);
      case 10: return ops::maximum(ops::tanh(x), twin_of(x));
      case 11: return x * weight({channels, 1, 1});
      case 12: return x + ops::mean(x, {.axes = {axis}, .keep_dims = true});
      case 13: return ops::softmax(x, {.axis = axis});
      case 14: return ops::move_axis(x, axis, 1 + below(3));
      case 15: return ops::narrowed(x, axis, size / 3, size - size / 3);
      case 16: return size > 16 ? ops::flipped(x, axis) : ops::concatenated({twin_of(x), x}, axis);
      default: return ops::reshaped(x, {x.size(0), x.size(2), x.size(3), channels});
    }
  }

  std::mt19937_64 engine_;
  Graph* graph_ = nullptr;
  Values pool_;
};

testing::AssertionResult agree(const Tensor& got, const Tensor& expected) {
  if (got.dims() != expected.dims())
    return testing::AssertionFailure() << to_string(got) << " for " << to_string(expected);
  const std::vector<double> a = got.reals();
  const std::vector<double> b = expected.reals();
  for (size_t index = 0; index < a.size(); ++index) {
    if (std::abs(a[index] - b[index]) <= 1e-4 * std::max(1.0, std::abs(b[index]))) continue;
    return testing::AssertionFailure() << "element " << index << " is " << a[index] << ", not " << b[index];
  }
  return testing::AssertionSuccess();
}

TEST(RandomGraphs, PlannedAndFusedAgreeWithThePlainKernels) {
  for (int seed = 0; seed < kGraphs; ++seed) {
    RandomGraph random(seed);
    const Model model = random.make();
    SCOPED_TRACE(format_text("seed {}\n{}", seed, *model.graph));
    const Session session(as_stored(model));
    // The last size runs a cached plan on an arena that has been used.
    for (const int64_t batch : {3, 1, 3}) {
      Shape shape = model.inputs[0].type.shape;
      shape[0] = batch;
      const Tensor input = random.tensor(to_dims(shape));
      const std::vector<Tensor> expected = interpret(model, {input}).outputs;
      const std::vector<Tensor> got = session.run({input}).outputs;
      for (size_t output = 0; output < got.size(); ++output) ASSERT_TRUE(agree(got[output], expected[output]));
    }
  }
}

}  // namespace
}  // namespace lockstep

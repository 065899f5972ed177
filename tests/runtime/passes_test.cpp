#include "runtime/passes/passes.h"

#include <cmath>
#include <limits>
#include <random>
#include <set>

#include "app/selftest/cases.h"
#include "ops/attention/compose.h"
#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/pooling/ops.h"
#include "ops/product/ops.h"
#include "ops/quantization/compose.h"
#include "ops/recurrent/compose.h"
#include "ops/reduction/ops.h"
#include "runtime/execution/interpreter.h"
#include "tests/support/native_models.h"

namespace lockstep {
namespace {

using namespace ops;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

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

Value weight(Value near, const Dims& dims) {
  std::mt19937 random(near.graph().value_count());
  return near.graph().constant(random_tensor(DType::F32, dims, random));
}

Value same_conv(Value x, int64_t outputs, int64_t size = 3) {
  const Shape pads = {size / 2};
  return conv(x, weight(x, {outputs, x.dims()[1], size, size}), weight(x, {outputs}),
              {.pads_before = pads, .pads_after = pads});
}

Value normalized(Value x) {
  const Dims channels = {x.dims()[1]};
  return batch_norm(x, weight(x, channels), exp(weight(x, channels)), weight(x, channels), weight(x, channels));
}

Value linear(Value x, int64_t outputs) {
  return matmul(x, transposed(weight(x, {outputs, x.dims().back()}))) + weight(x, {outputs});
}

Value projected(Value x, int64_t outputs) {
  return matmul(x, to_dtype(weight(x, {outputs, x.dims().back()}), x.dtype()), {.transpose_b = true});
}

Value byte_weight(Value near, const Dims& dims) {
  std::mt19937 random(near.graph().value_count());
  return near.graph().constant(random_tensor(DType::I8, dims, random));
}

/// Powers of two for scales keep every sum exact, so no value falls on the other side of a step.
Value coded_weight(Value near, const Dims& dims) {
  const Value scales = 1 / to_dtype(shift_left(8, indices(near.graph(), dims[0]) / 4), DType::F32);
  return dequantize(byte_weight(near, dims), scales, Value());
}

Value coded_conv(Value x) { return conv(x, coded_weight(x, {8, 8, 3, 3}), Value(), {.pads_before = {1}}); }

Value coarse(Value x, DType dtype = DType::U8) {
  const Value scale = scalar_like(x, 0.0625);
  const Value zero_point = scalar(x.graph(), 61, dtype);
  return dequantize(quantize(x, scale, zero_point, {.dtype = dtype}), scale, zero_point);
}

/// [2, 5, 12] as three heads.
Value heads(Value x) { return transposed(reshaped(x, {2, 5, 3, 4}), 1, 2); }
Value joined(Value x) { return flattened(transposed(x, 1, 2), 2, 3); }
Value row_mean(Value x) { return mean(x, {.axes = {-1}, .keep_dims = true}); }

RecurrentResult recurrent(Value x, RecurrentCell cell, bool reverse = false) {
  constexpr int64_t kUnits = 20;
  const bool is_lstm = cell.kind == RecurrentCell::Kind::Lstm;
  const int64_t width = kUnits * (is_lstm ? 4 : cell.kind == RecurrentCell::Kind::Gru ? 3 : 1);
  cell.input_weight = weight(x, {width, x.dims()[2]}) * 0.2;
  cell.hidden_weight = weight(x, {width, kUnits}) * 0.1;
  cell.input_bias = weight(x, {width});
  cell.hidden_bias = weight(x, {width});
  const Dims state = {x.dims()[1], kUnits};
  return recurrent_layer(cell, x, {weight(x, state), is_lstm ? weight(x, state) : Value()}, reverse);
}

struct PassCase {
  std::string pass;
  std::string name;
  Dims input;
  Values (*build)(Value x);
  /// The steps of the plan, with every pass on.
  std::string steps;
  /// Whether the pass is to change the plan. The other cases hold what it must leave alone.
  bool applies = true;
};

const Dims kRows = {2, 5, 12};
const Dims kImage = {2, 8, 6, 7};

Value places(Value near, const std::vector<int64_t>& indices) {
  return near.graph().constant(Tensor::from_integers(DType::I64, {std::ssize(indices)}, indices));
}

/// [2, 2, 6, 8], with one position written.
Value cache(Value x) { return put(x, places(x, {3}), -narrowed(x, 2, 0, 1), {.axis = 2}); }
Value one_query(Value x) { return weight(x, {2, 4, 1, 8}); }
Value first_keys(Value x) { return less(indices(x.graph(), 6), filled(x.graph(), {1, 1, 1, 1}, 4, DType::I64)); }

Value turned(Value x) {
  const int64_t half = x.dims().back() / 2;
  return concatenated({-narrowed(x, -1, half, half), narrowed(x, -1, 0, half)}, -1);
}

const Dims kCache = {2, 2, 6, 8};

const std::vector<PassCase> kCases = {
    {"recurrent",
     "looped_lstm",
     {40, 2, 6},
     [](Value x) {
       const RecurrentResult layer = recurrent(x, {.kind = RecurrentCell::Kind::Lstm}, /*reverse=*/true);
       return Values{layer.outputs, layer.last.hidden, layer.last.cell};
     },
     "fused_linear fused_recurrent slice slice"},
    {"recurrent", "unrolled_gru", kRows,
     [](Value x) {
       const RecurrentResult layer = recurrent(x, {.kind = RecurrentCell::Kind::Gru});
       return Values{layer.outputs, unsqueezed(layer.last.hidden, 0)};
     },
     "fused_linear fused_recurrent"},
    {"recurrent",
     "another_activation",
     {1, 2, 6},
     [](Value x) { return Values{recurrent(x, {.candidate = [](Value y) { return sigmoid(y); }}).outputs}; },
     "fused_linear take chain",
     false},

    {"overwrites", "box", kImage,
     [](Value x) {
       return Values{splice(x, weight(x, {2, 2, 1, 3}), {.starts = {0, 5, 2, 6}, .steps = {1, 2, 1, -2}})};
     },
     "overwrite"},
    {"overwrites", "through_a_view", kCache,
     [](Value x) {
       const Value layer = put(selected(x, 0, 1), places(x, {4, 1}), weight(x, {2, 2, 8}), {.axis = 1});
       return Values{splice(x, unsqueezed(layer, 0), {.starts = {1, 0, 0, 0}, .steps = {1, 1, 1, 1}})};
     },
     "overwrite"},
    {"overwrites", "sums", kRows, [](Value x) { return Values{put(x, places(x, {1, 1}), x, {.accumulate = true})}; },
     "put", false},

    {"caches", "repeated_heads", kCache,
     [](Value x) {
       const Value keys = repeated_for_heads(cache(x), 4);
       return Values{attention(one_query(x), keys, keys, first_keys(x))};
     },
     "slice neg overwrite cached_attention"},
    {"caches", "spelled", kCache,
     [](Value x) {
       const Value keys = repeated_for_heads(cache(x), 4);
       const Value scores = matmul(one_query(x), transposed(keys) * 0.5) * 0.7 + weight(x, {6});
       return Values{matmul(softmax(scores), keys)};
     },
     "slice neg overwrite cached_attention"},
    {"caches",
     "by_position",
     {2, 6, 2, 8},
     [](Value x) { return Values{attention(one_query(x), transposed(x, 1, 2), transposed(x, 1, 2), first_keys(x))}; },
     "cached_attention"},

    {"heads", "rotary", kRows, [](Value x) { return Values{x * weight(x, {5, 12}) + turned(x) * weight(x, {5, 12})}; },
     "rotary"},
    {"heads", "rotary_of_another_tensor", kRows,
     [](Value x) { return Values{x * weight(x, {5, 12}) + turned(exp(x)) * weight(x, {5, 12})}; },
     "exp slice neg slice concat chain", false},
    {"heads", "rotated_and_grouped", kRows,
     [](Value x) {
       const auto rotated = [&](Value y) { return y * weight(x, {5, 4}) + turned(y) * weight(x, {5, 4}); };
       const Value group = transposed(reshaped(linear(x, 8), {2, 5, 2, 4}), 1, 2);
       const Value query = rotated(transposed(reshaped(linear(x, 16), {2, 5, 4, 4}), 1, 2));
       const auto repeated = [](Value y) { return flattened(broadcast_to(unsqueezed(y, 2), {2, 2, 2, 5, 4}), 1, 2); };
       return Values{joined(attention(query, repeated(group), repeated(group), Value(), {.scale = 0.01}))};
     },
     "fused_linear fused_linear rotary fused_attention"},
    {"decoders",
     "gate",
     {1, 2, 64},
     [](Value x) { return Values{matmul(x, weight(x, {64, 20})) * silu(matmul(x, weight(x, {64, 20})))}; },
     "gated_linear"},
    {"decoders", "norm_in_half", kRows,
     [](Value x) {
       const Value half = to_dtype(x, DType::BF16);
       const Value normed = to_dtype(rms_norm(to_dtype(half, DType::F32), Value()), DType::BF16);
       return Values{to_dtype(weight(x, {12}), DType::BF16) * normed};
     },
     "cast scaled_rms_norm"},

    {"idioms", "gelu", kRows, [](Value x) { return Values{x * (erf(x / std::sqrt(2.0)) + 1) * 0.5}; }, "gelu"},
    {"idioms", "gelu_halved_first", kRows, [](Value x) { return Values{(0.5 * x) * (1 + erf(x * std::sqrt(0.5)))}; },
     "gelu"},
    {"idioms", "gelu_tanh", kRows,
     [](Value x) { return Values{0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * pow(x, 3))))}; },
     "gelu_tanh"},
    {"idioms", "not_quite_gelu", kRows, [](Value x) { return Values{x * (erf(x / 1.414) + 1) * 0.5}; }, "chain", false},
    {"idioms", "silu", kRows, [](Value x) { return Values{sigmoid(x) * x}; }, "silu"},
    {"idioms", "hardswish", kRows, [](Value x) { return Values{x * hardtanh(x + 3, 0, 6) / 6}; }, "hardswish"},
    {"idioms", "layer_norm", kRows,
     [](Value x) {
       const Value centered = x - row_mean(x);
       return Values{centered / sqrt(row_mean(pow(centered, 2)) + 1e-5) * weight(x, {12}) + weight(x, {12})};
     },
     "layer_norm"},
    {"idioms", "rms_norm", kRows, [](Value x) { return Values{weight(x, {12}) * (x * rsqrt(row_mean(x * x) + 1e-6))}; },
     "rms_norm"},
    {"idioms", "scale_after_a_bias", kRows,
     [](Value x) { return Values{layer_norm(x, Value(), weight(x, {12})) * weight(x, {12})}; }, "layer_norm mul",
     false},

    {"dequantization", "convolutions", kImage,
     [](Value x) { return Values{coded_conv(coarse(relu(coded_conv(coarse(x, DType::I8)))))}; },
     "quantize permute fused_integer_conv fused_integer_conv permute"},
    {"dequantization", "dynamic_product", kRows,
     [](Value x) {
       const auto [codes, scale, zero_point] = quantize_dynamically(x);
       return Values{matmul(dequantize(codes, scale, zero_point), transposed(coded_weight(x, {7, 12})))};
     },
     "min minimum max chain neg quantize quantize mul fused_integer_matmul"},
    {"dequantization", "product_of_activations", kRows,
     [](Value x) { return Values{matmul(coarse(x), coarse(transposed(coarse(x))))}; },
     "quantize permute fused_integer_matmul"},
    {"dequantization", "scales_along_the_sum", kRows,
     [](Value x) { return Values{matmul(coarse(x), coded_weight(x, {12, 7}))}; }, "quantize dequantize fused_linear",
     false},
    {"dequantization",
     "sums_beyond_i32",
     {1, 40000},
     [](Value x) { return Values{matmul(coarse(x), coded_weight(x, {2, 40000}), {.transpose_b = true})}; },
     "quantize dequantize dequantized_linear"},
    {"dequantization",
     "tied_table_of_four_bits",
     {3, 16},
     [](Value x) {
       const Value table =
           dequantize(byte_weight(x, {9, 8}), weight(x, {9, 2}), Value(), {.axis = 1, .block = 8, .packed = true});
       const Value rows = take(table, to_dtype(abs(selected(x, 1, 0)), DType::I64));
       return Values{matmul(rows, table, {.transpose_b = true}) + weight(x, {9})};
     },
     "slice chain take take dequantize dequantized_linear"},
    {"dequantization",
     "four_bits_in_columns",
     {3, 16},
     [](Value x) {
       return Values{
           matmul(x, dequantize(byte_weight(x, {16, 3}), weight(x, {2, 6}), Value(), {.block = 8, .packed = true}))};
     },
     "dequantized_linear"},
    {"requantization", "scaled_sums", kRows,
     [](Value x) {
       const Value sums =
           integer_matmul(quantize(x, scalar_like(x, 0.01), Value()), byte_weight(x, {12, 7}), Value(), Value());
       return Values{coarse(clamp(to_dtype(sums + 5, DType::F32) * 0.001 + weight(x, {7}), -0.3, 0.4))};
     },
     "quantize fused_integer_matmul dequantize"},
    {"requantization", "sum_of_codes", kRows, [](Value x) { return Values{coarse(relu(coarse(x) + coarse(-x * x)))}; },
     "chain quantize quantize quantized_add dequantize"},

    {"attention", "on_projections", kRows,
     [](Value x) { return Values{joined(attention(heads(x), heads(-x), heads(x), Value(), {.causal = true}))}; },
     "neg fused_attention"},
    {"attention",
     "on_one_projection",
     {2, 5, 36},
     [](Value x) {
       const Value parts = permuted(reshaped(x, {2, 5, 3, 3, 4}), {2, 0, 3, 1, 4});
       return Values{joined(attention(selected(parts, 0, 0), selected(parts, 0, 1), selected(parts, 0, 2), Value()))};
     },
     "fused_attention"},
    {"attention", "spelled", kRows,
     [](Value x) {
       const Value scores = matmul(heads(x), transposed(heads(x))) / 2 + weight(x, {5, 5});
       return Values{joined(matmul(softmax(scores), heads(x)))};
     },
     "fused_attention"},
    {"attention", "as_exported", kRows,
     [](Value x) {
       const Value keys = reshaped(transposed(flattened(heads(x), 0, 1)), {2, 3, 4, 5});
       const Value mask = x.graph().constant(Tensor::from_reals(DType::F32, {5, 1}, {0, -kInfinity, 0, 0, 0}));
       const Value weights = softmax(mask + matmul(heads(x) * 0.7, keys * 0.7));
       return Values{joined(matmul(where(is_nan(weights), 0, weights), heads(x)))};
     },
     "fused_attention"},
    {"attention", "weights_are_an_output", kRows,
     [](Value x) {
       const Value weights = softmax(matmul(x, x, {.transpose_b = true}));
       return Values{matmul(weights, x), weights};
     },
     "matmul softmax matmul", false},

    {"layout", "through_pooling_and_concat", kImage,
     [](Value x) {
       const Value y = max_pool(same_conv(x, 8), {.kernel_size = {2}}).y;
       return Values{mean(same_conv(concatenated({y, narrowed(padded(y, 2, 1, 0), 2, 0, 3)}, 1), 4), {.axes = {2, 3}})};
     },
     "permute fused_conv max_pool pad slice concat fused_conv mean"},
    {"layout", "into_rows", kImage,
     [](Value x) { return Values{softmax(transposed(flattened(same_conv(x, 4), 2, 3)))}; },
     "permute fused_conv softmax"},
    {"layout", "around_a_linear_block", kImage,
     [](Value x) {
       const Value y = same_conv(x, 8);
       return Values{move_axis(linear(move_axis(y, 1, 3), 8), 3, 1) * weight(x, {8, 1, 1}) + y};
     },
     "permute fused_conv fused_linear permute"},

    {"epilogues", "residual_block", kImage,
     [](Value x) { return Values{relu(normalized(same_conv(x, 4)) + normalized(same_conv(x, 4, 1)))}; },
     "permute fused_conv fused_conv permute"},
    {"epilogues", "leaky_relu", kRows,
     [](Value x) {
       const Value y = linear(x, 7);
       return Values{where(greater(y, 0), y, y * 0.1)};
     },
     "fused_linear"},
    {"epilogues", "across_a_reshape", kRows,
     [](Value x) { return Values{clamp(reshaped(linear(flattened(x, 0, 1), 12), x.shape()) + x, -1, 2)}; },
     "fused_linear"},
    {"epilogues",
     "not_per_channel",
     {5, 5, 5},
     [](Value x) { return Values{linear(x, 5) * weight(x, {5, 1})}; },
     "fused_linear mul"},
    {"epilogues", "infinite_scale", kRows, [](Value x) { return Values{linear(x, 3) * kInfinity}; },
     "fused_linear mul"},
    {"epilogues", "sum_after_the_activation", kRows, [](Value x) { return Values{relu(linear(x, 12)) + x}; },
     "fused_linear add"},
    {"epilogues", "result_is_an_output", kRows,
     [](Value x) {
       const Value y = linear(x, 3);
       return Values{y, relu(y)};
     },
     "fused_linear relu"},

    {"projections", "of_one_input", kRows,
     [](Value x) {
       const Value keys = matmul(x, weight(x, {12, 12}));
       return Values{
           joined(attention(heads(linear(x, 12)), heads(keys), heads(linear(x, 12)), Value(), {.scale = 0.05}))};
     },
     "fused_linear fused_attention"},

    {"projections", "merged_already", kRows,
     [](Value x) {
       const Value all = linear(x, 36);
       const auto part = [&](int64_t first) { return heads(narrowed(all, 2, first, 12)); };
       return Values{joined(attention(part(0), part(12), part(24), Value(), {.scale = 0.01}))};
     },
     "fused_linear fused_attention", false},

    {"siblings",
     "of_one_token",
     {1, 1, 16},
     [](Value x) {
       const Value query = sin(projected(x, 12) + weight(x, {12}));
       return Values{query, projected(x, 4), projected(x, 6) + weight(x, {6})};
     },
     "three_linears sin"},
    {"siblings", "of_many_rows", kRows,
     [](Value x) { return Values{projected(x, 3), projected(x, 4), projected(x, 5)}; },
     "fused_linear fused_linear fused_linear", false},

    {"prologues", "dense_block", kImage,
     [](Value x) {
       x = same_conv(x, 8);
       for (int layer = 0; layer < 2; ++layer) x = concatenated({x, same_conv(relu(normalized(x)), 8, 1)}, 1);
       return Values{relu(normalized(x))};
     },
     "permute fused_conv prologue_conv prologue_conv prologue permute"},
    {"prologues", "gate", kImage,
     [](Value x) {
       const Value y = same_conv(x, 8);
       return Values{same_conv(sigmoid(mean(y, {.axes = {2, 3}, .keep_dims = true})) * y, 4, 1)};
     },
     "permute fused_conv mean sigmoid prologue_conv permute"},
    {"prologues", "gate_for_each_pixel", kImage,
     [](Value x) {
       const Value y = same_conv(x, 8);
       return Values{same_conv(mean(y, {.axes = {1}, .keep_dims = true}) * y, 4, 1)};
     },
     "permute fused_conv mean mul fused_conv permute", false},

    {"chains", "with_casts", kRows,
     [](Value x) { return Values{to_dtype(greater(x, 0.5), DType::F32) * exp(x) - weight(x, {12})}; }, "chain"},
    {"chains", "reads_a_broadcast", kRows, [](Value x) { return Values{x * broadcast_to(row_mean(x), x.shape())}; },
     "mean chain"},
    {"chains", "small_operand_is_computed_once", kRows, [](Value x) { return Values{abs(x * exp(row_mean(x)))}; },
     "mean exp chain"},
    {"chains", "longer_than_a_program", kRows,
     [](Value x) {
       for (int i = 0; i < 40; ++i) x = sin(x);
       return Values{x};
     },
     "chain chain"},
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

INSTANTIATE_TEST_SUITE_P(All, Passes, testing::ValuesIn(kCases),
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
  for (const PassCase& row : kCases) tested.insert(row.pass);
  for (const Pass& pass : optimization_passes()) EXPECT_TRUE(tested.contains(pass.name)) << pass.name;
}

}  // namespace
}  // namespace lockstep

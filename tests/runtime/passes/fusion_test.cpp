// The passes that fuse neighbouring ops and choose layouts.
#include <cmath>

#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/pooling/ops.h"
#include "ops/reduction/ops.h"
#include "tests/runtime/passes/pass_case.h"

namespace lockstep::pass_cases {
namespace {

using namespace ops;

Value normalized(Value x) {
  const Dims channels = {x.dims()[1]};
  return batch_norm(x, weight(x, channels), exp(weight(x, channels)), weight(x, channels), weight(x, channels));
}

Value row_mean(Value x) { return mean(x, {.axes = {-1}, .keep_dims = true}); }

}  // namespace

std::vector<PassCase> of_fusion() {
  return {
      {"idioms", "gelu", kRows, [](Value x) { return Values{x * (erf(x / std::sqrt(2.0)) + 1) * 0.5}; }, "gelu"},
      {"idioms", "gelu_halved_first", kRows, [](Value x) { return Values{(0.5 * x) * (1 + erf(x * std::sqrt(0.5)))}; },
       "gelu"},
      {"idioms", "gelu_tanh", kRows,
       [](Value x) { return Values{0.5 * x * (1 + tanh(0.7978845608028654 * (x + 0.044715 * pow(x, 3))))}; },
       "gelu_tanh"},
      {"idioms", "not_quite_gelu", kRows, [](Value x) { return Values{x * (erf(x / 1.414) + 1) * 0.5}; }, "chain",
       false},
      {"idioms", "silu", kRows, [](Value x) { return Values{sigmoid(x) * x}; }, "silu"},
      {"idioms", "hardswish", kRows, [](Value x) { return Values{x * hardtanh(x + 3, 0, 6) / 6}; }, "hardswish"},
      {"idioms", "layer_norm", kRows,
       [](Value x) {
         const Value centered = x - row_mean(x);
         return Values{centered / sqrt(row_mean(pow(centered, 2)) + 1e-5) * weight(x, {12}) + weight(x, {12})};
       },
       "layer_norm"},
      {"idioms", "rms_norm", kRows,
       [](Value x) { return Values{weight(x, {12}) * (x * rsqrt(row_mean(x * x) + 1e-6))}; }, "rms_norm"},
      {"idioms", "scale_after_a_bias", kRows,
       [](Value x) { return Values{layer_norm(x, Value(), weight(x, {12})) * weight(x, {12})}; }, "layer_norm mul",
       false},

      {"layout", "through_pooling_and_concat", kImage,
       [](Value x) {
         const Value y = max_pool(same_conv(x, 8), {.kernel_size = {2}}).y;
         return Values{
             mean(same_conv(concatenated({y, narrowed(padded(y, 2, 1, 0), 2, 0, 3)}, 1), 4), {.axes = {2, 3}})};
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
}

}  // namespace lockstep::pass_cases

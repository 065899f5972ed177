// The passes that make integer kernels.
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/quantization/compose.h"
#include "tests/runtime/passes/pass_case.h"

namespace lockstep::pass_cases {
namespace {

using namespace ops;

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

}  // namespace

std::vector<PassCase> of_quantization() {
  return {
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
      {"requantization", "sum_of_codes", kRows,
       [](Value x) { return Values{coarse(relu(coarse(x) + coarse(-x * x)))}; },
       "chain quantize quantize quantized_add dequantize"},

  };
}

}  // namespace lockstep::pass_cases

// The passes for recurrent layers, attention and caches.
#include "ops/attention/compose.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/recurrent/compose.h"
#include "ops/reduction/ops.h"
#include "tests/runtime/passes/pass_case.h"

namespace lockstep::pass_cases {
namespace {

using namespace ops;

/// [2, 5, 12] as three heads.
Value heads(Value x) { return transposed(reshaped(x, {2, 5, 3, 4}), 1, 2); }
Value joined(Value x) { return flattened(transposed(x, 1, 2), 2, 3); }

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

}  // namespace

std::vector<PassCase> of_sequence_models() {
  const Dims cache_sizes = {2, 2, 6, 8};
  return {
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
      {"overwrites", "through_a_view", cache_sizes,
       [](Value x) {
         const Value layer = put(selected(x, 0, 1), places(x, {4, 1}), weight(x, {2, 2, 8}), {.axis = 1});
         return Values{splice(x, unsqueezed(layer, 0), {.starts = {1, 0, 0, 0}, .steps = {1, 1, 1, 1}})};
       },
       "overwrite"},
      {"overwrites", "sums", kRows, [](Value x) { return Values{put(x, places(x, {1, 1}), x, {.accumulate = true})}; },
       "put", false},

      {"caches", "repeated_heads", cache_sizes,
       [](Value x) {
         const Value keys = repeated_for_heads(cache(x), 4);
         return Values{attention(one_query(x), keys, keys, first_keys(x))};
       },
       "slice neg overwrite cached_attention"},
      {"caches", "spelled", cache_sizes,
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

      {"heads", "rotary", kRows,
       [](Value x) { return Values{x * weight(x, {5, 12}) + turned(x) * weight(x, {5, 12})}; }, "rotary"},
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

  };
}

}  // namespace lockstep::pass_cases

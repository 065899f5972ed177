// A `dequantize` moves toward the ops that compute, and a product then takes the codes in its place.
#include <cmath>
#include <limits>

#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"
#include "runtime/passes/codes.h"

namespace lockstep::passes {
namespace {

constexpr Op cast{ops::cast_op}, conv{ops::conv_op}, matmul{ops::matmul_op}, permute{ops::permute_op},
    reshape{ops::reshape_op}, slice{ops::slice_op}, take{ops::take_op};

/// The movement op on the codes.
Value moved_first(const Node& movement, const Node& values) {
  Values inputs = movement.inputs();
  inputs[0] = values.input();
  const Value codes = movement.graph().add(movement.op(), inputs, movement.attributes()).output();
  return ops::dequantize(codes, values.input(1), values.input(2));
}

/// Only the rows of a table that are read get unpacked.
Value rows_first(const Node& lookup, const Node& table) {
  auto attributes = ops::DequantizeAttributes::of(table);
  const Value scale = table.input(1);
  if (table.output().rank() != 2 || normalize_axis(ops::TakeAttributes::of(lookup).axis, 2) != 0) return {};
  const bool along_rows = scale.rank() > 0 && normalize_axis(attributes.axis, 2) == 0;
  if (along_rows && attributes.block > 0) return {};
  const Value index = ops::reshaped(lookup.input(1), {count_of(lookup.input(1))});
  const auto rows_of = [&](Value x) { return x && (along_rows || x.rank() == 2) ? ops::take(x, index) : x; };
  return ops::reshaped(ops::dequantize(rows_of(table.input()), rows_of(scale), rows_of(table.input(2)), attributes),
                       lookup.output().shape());
}

/// The kernels multiply u8 by i8, and would otherwise convert the codes in each run.
Value through_unsigned(const Node& there, const Node& back) {
  auto attributes = ops::QuantizeAttributes::of(there);
  const std::optional<int64_t> zero = known_zero(there.input(2));
  if (attributes.dtype != DType::I8 || attributes.packed || !zero || zero != known_zero(back.input(2))) return {};
  const auto [low, high] = ops::code_limits(attributes);
  attributes.dtype = DType::U8;
  attributes.low = low + 128;
  attributes.high = high + 128;
  const Value raised = ops::scalar(there.graph(), *zero + 128, DType::U8);
  return ops::dequantize(ops::quantize(there.input(), there.input(1), raised, attributes), back.input(1), raised);
}

/// The codes that were dequantized, where quantizing gives them back.
Value same_codes(const Node& back, const Node& there) {
  const auto [low, high] = ops::code_limits(ops::QuantizeAttributes::of(back));
  const auto [lowest, highest] = integer_limits(there.input().dtype());
  const std::optional<double> scale = number_in(back.input(1));
  const std::optional<int64_t> zero = known_zero(back.input(2));
  const bool same_grid = scale && scale == number_in(there.input(1)) && zero && zero == known_zero(there.input(2));
  const bool is_exact =
      same_grid && std::isnormal(static_cast<float>(*scale)) && std::isfinite(static_cast<float>(*scale * 256));
  return is_exact && low == lowest && high == highest ? there.input() : Value();
}

/// The right operand of a product, as the codes that it is dequantized from.
struct Weight : ops::Quantized {
  ops::DequantizeAttributes grid;
  /// The axis of the codes that runs over the result's channels, counted from the end.
  int64_t channel_axis = -1;

  static Weight of_conv(const Node& values) {
    return {{values.input(0), values.input(1), values.input(2)},
            ops::DequantizeAttributes::of(values),
            -values.input().rank()};
  }

  /// `values` is a `dequantize` or a `cast`. Any transposition around it is left to the kernel, which packs anyway.
  static Weight of_matmul(const Node& product, const Node& values) {
    Weight weight =
        values.is("cast") ? Weight{{values.input(), ops::scalar_like(values.output(), 1)}} : of_conv(values);
    bool transposed = ops::MatmulAttributes::of(product).transpose_b != (product.input(1) != values.output());
    if (weight.scale.rank() == 0 && !weight.grid.packed && is_transposition(weight.codes)) {
      weight.codes = weight.codes.producer()->input();
      transposed = !transposed;
    }
    weight.channel_axis = transposed ? -2 : -1;
    return weight;
  }

  static bool is_transposition(Value value) {
    const Node* node = made_by(value, "permute");
    return node != nullptr && ops::PermuteAttributes::of(*node).order == Dims{1, 0};
  }

  bool varies_along(int64_t axis) const {
    return scale.rank() > 0 && normalize_axis(grid.axis, codes.rank()) == normalize_axis(axis, codes.rank());
  }

  /// Whether a sum of its products with bytes can be scaled at the end, and always fits in i32.
  bool suits_integers(int64_t depth) const {
    constexpr int64_t kLargestProduct = int64_t{255} * 255;
    const bool is_per_channel = scale.rank() == 0 || (grid.block == 0 && varies_along(channel_axis));
    return is_per_channel && depth <= std::numeric_limits<int32_t>::max() / kLargestProduct;
  }

  Value scale_of_sums(const Node& x) const { return ops::broadcast_to(x.input(1) * scale, {codes.size(channel_axis)}); }
};

Value integer_conv(const Node& product, const Node& x, const Weight& weight) {
  if (!weight.suits_integers(count_of(weight.codes) / weight.codes.size(0).integer())) return {};
  return ops::fused_integer_conv(x.input(), weight.codes, x.input(2), weight.zero_point, weight.scale_of_sums(x),
                                 Value(), product.input(2),
                                 ops::same_windows<ops::FusedIntegerConvAttributes>(ops::ConvAttributes::of(product)));
}

Value integer_matmul(const Node& x, const Weight& weight) {
  if (!weight.suits_integers(x.output().size(-1).integer())) return {};
  return ops::fused_integer_matmul(x.input(), weight.codes, x.input(2), weight.zero_point, weight.scale_of_sums(x),
                                   Value(), Value(), {.transpose_b = weight.channel_axis == -2});
}

Value dequantized_linear(Value x, const Weight& weight) {
  if (!weight.codes.constant() || weight.codes.rank() != 2 || !ops::is_byte(weight.codes.dtype())) return {};
  const bool has_rows = weight.channel_axis == -2;
  const bool has_blocks = weight.scale.rank() == 2;
  const int64_t depth = x.size(-1).integer();
  if (weight.scale.rank() > 0 && weight.varies_along(weight.channel_axis) == has_blocks) return {};
  Value codes = weight.codes;
  if (!has_rows) codes = ops::transposed(weight.grid.packed ? ops::unpack_codes(codes) : codes);
  const bool packed = weight.grid.packed && depth % 2 == 0;
  if (!has_rows && packed) codes = ops::pack_codes(codes);
  const auto by_channel = [&](Value parameter) {
    if (!parameter) return parameter;
    parameter = ops::to_dtype(parameter, x.dtype());
    if (has_blocks) return has_rows ? parameter : ops::transposed(parameter);
    return ops::unsqueezed(ops::broadcast_to(parameter, {codes.size(0)}), 1);
  };
  return ops::dequantized_linear(x, codes, by_channel(weight.scale), by_channel(weight.zero_point), Value(),
                                 {.block = has_blocks ? weight.grid.block : depth, .packed = packed});
}

Rewrites dequantization(const Device& device) {
  const Pattern x = any();
  const Pattern values = dequantize();
  const Pattern uniform = values.such_that([](Value value) { return reads_bytes(value) && is_per_tensor(value); });
  const Pattern activation = dequantized_activation();
  const Pattern bytes = values.such_that(reads_bytes);
  const Pattern codes = quantize().such_that(is_per_tensor);
  const Pattern widened = cast(either({any_constant(), permute(any_constant())}));
  const auto product = [](const Pattern& a, const Pattern& b) {
    return matmul(a, either({permute(b).such_that(Weight::is_transposition), b})).such_that([](Value value) {
      return !ops::MatmulAttributes::of(*value.producer()).transpose_a;
    });
  };
  const auto weight = [](const Match& m, const Pattern& b) { return Weight::of_matmul(m.root_node(), m.node(b)); };

  Rewrites rewrites = {
      {either({permute(uniform), reshape(uniform), slice(uniform), take(uniform)}),
       [=](const Match& m) { return moved_first(m.root_node(), m.node(values)); }},
      {take(values), [=](const Match& m) { return rows_first(m.root_node(), m.node(values)); }},
      {quantize(activation).such_that(is_per_tensor),
       [=](const Match& m) { return same_codes(m.root_node(), m.node(activation)); }},
      {conv(activation, bytes),
       [=](const Match& m) {
         return integer_conv(m.root_node(), m.node(activation), Weight::of_conv(m.node(values)));
       }},
      {product(activation, bytes),
       [=](const Match& m) { return integer_matmul(m.node(activation), weight(m, values)); }},
      {product(x, values.such_that(is_narrow_float)),
       [=](const Match& m) { return dequantized_linear(m[x], weight(m, values)); }},
      {product(x, widened.such_that(is_narrow_float)),
       [=](const Match& m) { return dequantized_linear(m[x], weight(m, widened)); }},
  };
  if (!device.dtypes(ops::fused_integer_matmul_op()).empty()) {
    rewrites.push_back({dequantize(codes).such_that(reads_bytes).such_that(is_per_tensor),
                        [=](const Match& m) { return through_unsigned(m.node(codes), m.root_node()); }});
  }
  return rewrites;
}

const Registration kDequantization(rewriting_pass(
    "dequantization", "Lets convolutions and products take the codes of their quantized operands.", dequantization));

}  // namespace
}  // namespace lockstep::passes

// Only float32 is touched: narrower types round at each step, and float64 would show the constants' own rounding.
#include <numbers>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/rewrites.h"

namespace lockstep::passes {
namespace {

constexpr Op clamp{ops::clamp_op}, erf{ops::erf_op}, hardsigmoid{ops::hardsigmoid_op}, hardtanh{ops::hardtanh_op},
    layer_norm{ops::layer_norm_op}, mean{ops::mean_op}, pow{ops::pow_op}, reciprocal{ops::reciprocal_op},
    rms_norm{ops::rms_norm_op}, rsqrt{ops::rsqrt_op}, sigmoid{ops::sigmoid_op}, sqrt{ops::sqrt_op}, tanh{ops::tanh_op};

bool is_float32(Value value) { return value && value.dtype() == DType::F32; }

Pattern exactly(double number) {
  return Pattern([number](Value value) { return number_in(value) == number; });
}

/// `a * b * factor`, however it is bracketed.
Pattern product(const Pattern& a, const Pattern& b, double factor) {
  return either({times(a * b, factor), times(a, factor) * b, a * times(b, factor)});
}

/// The mean over the last axis, which it keeps.
Pattern row_mean(const Pattern& x) {
  return mean(x).such_that([](Value value) {
    const auto attributes = ops::MeanAttributes::of(*value.producer());
    return attributes.keep_dims && normalize_axes(attributes.axes, value.rank()) == Dims{value.rank() - 1};
  });
}

/// `x` over the root of its rows' mean square plus `epsilon`.
Pattern normalized(const Pattern& x, const Pattern& epsilon) {
  const Pattern square = row_mean(x * x) + epsilon;
  return either({x / sqrt(square), x * rsqrt(square), x * reciprocal(sqrt(square))});
}

bool is_norm_of_rows(Value value) {
  const Node& norm = *value.producer();
  const int64_t axis =
      norm.is("rms_norm") ? ops::RmsNormAttributes::of(norm).axis : ops::LayerNormAttributes::of(norm).axis;
  return normalize_axis(axis, value.rank()) == value.rank() - 1;
}

/// The norm with `vector` as its operand at `position`, where that broadcasts along the last axis.
Value with_operand(const Node& norm, size_t position, Value vector) {
  const Expr& size = norm.output().size(-1);
  if (vector.rank() == 0 || !identical(vector.size(-1), size) || !size.is(count_of(vector))) return {};
  Values inputs = norm.inputs();
  inputs[position] = ops::reshaped(vector, {size});
  return norm.graph().add(norm.op(), inputs, norm.attributes()).output();
}

Rewrites idioms(const Device& /*device*/) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Pattern x(is_float32);
  const Pattern vector = any();
  const Pattern epsilon = any_number().such_that([](Value value) { return *number_in(value) >= 0; });
  const Pattern ramp = either({clamp(x + 3, 0, 6), hardtanh(x + 3, 0, 6)});
  const Pattern cubic = times(x + times(x * x * x, 0.044715), sqrt2 * inv_sqrtpi);
  const Pattern unweighted =
      unshared(either({layer_norm(x, absent(), absent()), rms_norm(x, absent())}).such_that(is_norm_of_rows));
  const Pattern unbiased = unshared(layer_norm(x, any_or_absent(), absent()).such_that(is_norm_of_rows));
  return {
      // As PyTorch computes them.
      {pow(x, exactly(2)), [=](const Match& m) { return m[x] * m[x]; }},
      {pow(x, exactly(3)), [=](const Match& m) { return m[x] * m[x] * m[x]; }},

      {x * sigmoid(x), [=](const Match& m) { return ops::silu(m[x]); }},
      {product(x, erf(times(x, 1 / sqrt2)) + 1, 0.5), [=](const Match& m) { return ops::gelu(m[x]); }},
      {product(x, tanh(cubic) + 1, 0.5), [=](const Match& m) { return ops::gelu_tanh(m[x]); }},
      {either({x * hardsigmoid(x), product(x, ramp, 1.0 / 6)}), [=](const Match& m) { return ops::hardswish(m[x]); }},
      {times(ramp, 1.0 / 6), [=](const Match& m) { return ops::hardsigmoid(m[x]); }},

      {normalized(x - row_mean(x), epsilon),
       [=](const Match& m) { return ops::layer_norm(m[x], Value(), Value(), {.epsilon = *number_in(m[epsilon])}); }},
      {normalized(x, epsilon),
       [=](const Match& m) { return ops::rms_norm(m[x], Value(), {.epsilon = *number_in(m[epsilon])}); }},
      {unweighted * vector, [=](const Match& m) { return with_operand(m.node(unweighted), 1, m[vector]); }},
      {unbiased + vector, [=](const Match& m) { return with_operand(m.node(unbiased), 2, m[vector]); }},
  };
}

const Registration kIdioms(rewriting_pass(
    "idioms", "Replaces activations and norms that are spelled out by the one op that they amount to.", idioms));

}  // namespace
}  // namespace lockstep::passes

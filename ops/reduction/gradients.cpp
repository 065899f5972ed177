#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/reduction/rules.h"
#include "ops/scan/ops.h"

namespace lockstep::ops {
namespace {

/// `reduced`, which has the result's shape, with the axes of size 1 that let it broadcast against the input.
Value with_kept_axes(const GradientCall& call, Value reduced, const std::vector<int64_t>& axes) {
  Shape shape = call.input().shape();
  for (const int64_t axis : normalize_axes(axes, call.input().rank())) shape[axis] = 1;
  return reshaped(reduced, shape);
}

Gradients shared_among_ties(const GradientCall& call, const std::vector<int64_t>& axes) {
  const Value x = call.input();
  const Value wins = logical_or(equal(x, with_kept_axes(call, call.output(), axes)), is_nan(x));
  const Value winners = sum(to_dtype(wins, DType::I64), {.axes = axes, .keep_dims = true});
  const Value share = with_kept_axes(call, call.upstream(), axes) / to_dtype(winners, x.dtype());
  // A product, as in PyTorch, so that an upstream NaN reaches the losers too.
  return {share * to_dtype(wins, x.dtype())};
}

}  // namespace

Gradients sum_gradient(const GradientCall& call, const SumAttributes& attributes) {
  return {broadcast_to(with_kept_axes(call, call.upstream(), attributes.axes), call.input().shape())};
}

Gradients mean_gradient(const GradientCall& call, const MeanAttributes& attributes) {
  const Value x = call.input();
  Expr count = 1;
  for (const int64_t axis : attributes.axes) count = count * x.size(axis);
  // The count may be more than a half type holds.
  const Value wide = is_half(x.dtype()) ? to_dtype(call.upstream(), DType::F32) : call.upstream();
  return {broadcast_to(with_kept_axes(call, to_dtype(wide / count, x.dtype()), attributes.axes), x.shape())};
}

/// The product of all other elements, found axis by axis. Dividing the result by each would fail at zeros.
Gradients prod_gradient(const GradientCall& call, const ProdAttributes& attributes) {
  Value gradient = with_kept_axes(call, call.upstream(), attributes.axes);
  Value rest = call.input();
  for (const int64_t axis : attributes.axes) {
    gradient = gradient * (cumprod(rest, {.axis = axis, .exclusive = true}) *
                           cumprod(rest, {.axis = axis, .exclusive = true, .reverse = true}));
    rest = prod(rest, {.axes = {axis}, .keep_dims = true});
  }
  return {gradient};
}

Gradients max_gradient(const GradientCall& call, const MaxAttributes& attributes) {
  return shared_among_ties(call, attributes.axes);
}

Gradients min_gradient(const GradientCall& call, const MinAttributes& attributes) {
  return shared_among_ties(call, attributes.axes);
}

}  // namespace lockstep::ops

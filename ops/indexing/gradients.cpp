#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/rules.h"
#include "ops/movement/ops.h"

namespace lockstep::ops {
namespace {

using Combine = ScatterAttributes::Combine;

/// The operands of a `scatter`, and the two directions between its two shapes.
struct Scatter {
  Value x, index, updates;
  int64_t axis;

  Value read(Value whole) const { return gather(whole, index, {.axis = axis}); }
  Value write(Value whole, Value parts, Combine combine) const {
    return scatter(whole, index, parts, {.axis = axis, .combine = combine});
  }
};

/// An update's gradient is the product of the other factors at its place. Dividing by the update finds that
/// unless it is zero; then the product is made again with a one in its stead.
Gradients product_gradients(const Scatter& op, Value upstream, Value y) {
  const Value is_zero = equal(op.updates, 0);
  const Value zeros_there = op.read(op.write(zeros_like(op.x), to_dtype(is_zero, op.x.dtype()), Combine::Add));
  const Value is_only_zero = logical_and(is_zero, equal(zeros_there, 1));
  const Value without_zero = op.write(op.x, where(is_only_zero, 1, op.updates), Combine::Mul);
  return {upstream * op.write(filled_like(op.x, 1), op.updates, Combine::Mul),
          where(is_only_zero, op.read(upstream * without_zero), op.read(upstream * y) / where(is_zero, 1, op.updates))};
}

/// Ties share the gradient evenly.
Gradients extremum_gradients(const Scatter& op, Value upstream, Value y) {
  const Value x_wins = to_dtype(equal(op.x, y), y.dtype());
  const Value update_wins = to_dtype(equal(op.updates, op.read(y)), y.dtype());
  const Value share = upstream / op.write(x_wins, update_wins, Combine::Add);
  return {x_wins * share, update_wins * op.read(share)};
}

}  // namespace

Gradients take_gradient(const GradientCall& call, const TakeAttributes& attributes) {
  return {put(zeros_like(call.input()), call.input(1), call.upstream(), {.axis = attributes.axis, .accumulate = true})};
}

// Here and in `scatter`, an update that a later one replaces still gets the gradient, as in PyTorch.
Gradients put_gradient(const GradientCall& call, const PutAttributes& attributes) {
  const Value upstream = call.upstream();
  const Value index = call.input(1);
  return {attributes.accumulate ? upstream : put(upstream, index, zeros_like(call.input(2)), attributes),
          {},
          take(upstream, index, {.axis = attributes.axis})};
}

Gradients gather_gradient(const GradientCall& call, const GatherAttributes& attributes) {
  const Value x = call.input();
  const ScatterAttributes adding{.axis = normalize_axis(attributes.axis, x.rank()), .combine = Combine::Add};
  if (!is_complex(x.dtype())) return {scatter(zeros_like(x), call.input(1), call.upstream(), adding)};
  const BitcastAttributes to_parts{.dtype = real_dtype(x.dtype())};
  const Value parts = bitcast(call.upstream(), to_parts);
  const Value index = broadcast_to(unsqueezed(call.input(1), -1), parts.shape());
  return {bitcast(scatter(zeros_like(bitcast(x, to_parts)), index, parts, adding), {.dtype = x.dtype()})};
}

Gradients scatter_gradient(const GradientCall& call, const ScatterAttributes& attributes) {
  const Scatter op{call.input(), call.input(1), call.input(2), attributes.axis};
  const Value upstream = call.upstream();
  Gradients both;
  switch (attributes.combine) {
    case Combine::Replace:
      both = {op.write(upstream, zeros_like(op.updates), Combine::Replace), op.read(upstream)};
      break;
    case Combine::Add: both = {upstream, op.read(upstream)}; break;
    case Combine::Mul: both = product_gradients(op, upstream, call.output()); break;
    case Combine::Min:
    case Combine::Max: both = extremum_gradients(op, upstream, call.output()); break;
  }
  return {both[0], {}, both[1]};
}

}  // namespace lockstep::ops

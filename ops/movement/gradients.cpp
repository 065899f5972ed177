#include "ops/build.h"
#include "ops/movement/rules.h"

namespace lockstep::ops {

Gradients reshape_gradient(const GradientCall& call, const ReshapeAttributes&) {
  return {reshaped(call.upstream(), call.input().shape())};
}

Gradients redirect_gradient(const GradientCall& call) { return {{}, call.upstream()}; }

Gradients bitcast_gradient(const GradientCall& call, const BitcastAttributes& attributes) {
  const DType from = call.input().dtype();
  if (real_dtype(from) != real_dtype(attributes.dtype)) return {};
  return {bitcast(call.upstream(), {.dtype = from})};
}

Gradients cast_gradient(const GradientCall& call, const CastAttributes&) {
  return {to_dtype(call.upstream(), call.input().dtype())};
}

Gradients broadcast_gradient(const GradientCall& call, const BroadcastAttributes&) {
  return {summed_to(call.upstream(), call.input().shape())};
}

Gradients unbroadcast_gradient(const GradientCall& call, const UnbroadcastAttributes&) {
  return {broadcast_to(call.upstream(), call.input().shape())};
}

Gradients permute_gradient(const GradientCall& call, const PermuteAttributes& attributes) {
  std::vector<int64_t> inverse(attributes.order.size());
  for (int64_t axis = 0; axis < std::ssize(inverse); ++axis) inverse[attributes.order[axis]] = axis;
  return {permuted(call.upstream(), inverse)};
}

Gradients slice_gradient(const GradientCall& call, const SliceAttributes& attributes) {
  return {splice(zeros_like(call.input()), call.upstream(), {.starts = attributes.starts, .steps = attributes.steps})};
}

Gradients splice_gradient(const GradientCall& call, const SpliceAttributes& attributes) {
  const Value part = call.input(1);
  return {splice(call.upstream(), zeros_like(part), attributes),
          slice(call.upstream(), {.starts = attributes.starts, .steps = attributes.steps, .shape = part.shape()})};
}

Gradients pad_gradient(const GradientCall& call, const PadAttributes& attributes) {
  const Value upstream = call.upstream();
  const Value zero = scalar_like(upstream, 0);
  PadAttributes inverse = attributes;
  for (Expr& width : inverse.before) width = -width;
  for (Expr& width : inverse.after) width = -width;
  const Value inside = pad(upstream, zero, inverse);
  if (!call.wants(1)) return {inside};
  return {inside, summed_to(upstream - pad(inside, zero, attributes), {})};
}

Gradients concat_gradient(const GradientCall& call, const ConcatAttributes& attributes) {
  Gradients parts;
  Expr start = 0;
  for (const Value part : call.node().inputs()) {
    parts.push_back(narrowed(call.upstream(), attributes.axis, start, part.size(attributes.axis)));
    start = start + part.size(attributes.axis);
  }
  return parts;
}

}  // namespace lockstep::ops

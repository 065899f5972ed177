#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "ops/resampling/rules.h"
#include "ops/resampling/taps.h"

namespace lockstep::ops {

Gradients resample_gradient(const GradientCall& call, const ResampleAttributes& attributes) {
  const Value x = call.input(0);
  const int64_t axis = normalize_axis(attributes.axis, x.rank());
  const Shape outer(x.shape().begin(), x.shape().begin() + axis);
  const Shape inner(x.shape().begin() + axis + 1, x.shape().end());
  const Value lanes = reshaped(x, {product(outer), x.size(axis), product(inner)});
  const Value upstream = reshaped(call.upstream(), {lanes.size(0), call.input(1).size(0), 1, lanes.size(2)});
  // A slice of zeros in front takes the taps that are left out.
  const Value extended = padded(lanes, 1, -kNoTap, 0);
  const Value index = call.input(1) - kNoTap;
  Gradients gradients(3);
  if (call.wants(0)) {
    const Value shares = upstream * unsqueezed(call.input(2), -1);
    const Value sums = put(zeros_like(extended), index, shares, {.axis = 1, .accumulate = true});
    gradients[0] = reshaped(narrowed(sums, 1, -kNoTap, x.size(axis)), x.shape());
  }
  if (call.wants(2)) gradients[2] = sum(take(extended, index, {.axis = 1}) * upstream, {.axes = {0, 3}});
  return gradients;
}

}  // namespace lockstep::ops

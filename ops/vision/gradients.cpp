#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/vision/rules.h"

namespace lockstep::ops {

Gradients roi_pool_gradient(const GradientCall& call, const RoiPoolAttributes& /*attributes*/) {
  const Value x = call.input(0);
  const Value places = flattened(call.output(1), 2);
  const Value images = to_dtype(narrowed(call.input(1), 1, 0, 1), DType::I64);
  const Value planes = unsqueezed(images * x.size(1) + indices(x.graph(), x.size(1)), -1);
  const Value index = planes * (x.size(2) * x.size(3)) + maximum(places, 0);
  const Value shares = where(less(places, 0), 0, flattened(call.upstream(0), 2));
  return {reshaped(put(zeros_like(flattened(x)), index, shares, {.accumulate = true}), x.shape())};
}

}  // namespace lockstep::ops

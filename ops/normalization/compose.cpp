#include "ops/normalization/compose.h"

#include <limits>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::ops {

Value at_least_f32(Value x) { return x && is_half(x.dtype()) ? to_dtype(x, DType::F32) : x; }

MeanAndVariance mean_and_variance(Value x, const std::vector<int64_t>& axes) {
  const Value center = mean(x, {.axes = axes, .keep_dims = true});
  const Value deviation = x - center;
  return {center, mean(deviation * deviation, {.axes = axes, .keep_dims = true})};
}

std::vector<int64_t> axes_besides(Value x, int64_t axis) {
  std::vector<int64_t> axes = axis_range(0, x.rank());
  axes.erase(axes.begin() + normalize_axis(axis, x.rank()));
  return axes;
}

Value safe_softmax(Value x, int64_t axis) {
  const Value hidden = equal(max(x, {.axes = {axis}, .keep_dims = true}), -std::numeric_limits<double>::infinity());
  // The inner choice keeps NaN out of the gradient.
  return where(hidden, 0, softmax(where(hidden, 0, x), {.axis = axis}));
}

}  // namespace lockstep::ops

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/pooling/geometry.h"
#include "ops/pooling/rules.h"

namespace lockstep::ops {
namespace {

/// Adds each upstream element to the place that its maximum came from. Only a window in the padding has none.
Gradients maxima_gradient(const GradientCall& call, bool channels_last, bool may_lack_maximum) {
  const Value x = call.input();
  const int64_t axis = channels_last ? 1 : 2;
  const auto planes = [&](Value image) { return flattened(image, axis, axis + x.rank() - 3); };
  Value places = planes(call.output(1));
  Value upstream = planes(call.upstream(0));
  if (may_lack_maximum) {
    upstream = where(less(places, 0), 0, upstream);
    places = maximum(places, 0);
  }
  const Value sums =
      scatter(zeros_like(planes(x)), places, upstream, {.axis = axis, .combine = ScatterAttributes::Combine::Add});
  return {reshaped(sums, x.shape())};
}

}  // namespace

Gradients max_pool_gradient(const GradientCall& call, const MaxPoolAttributes& attributes) {
  const PoolWindows windows = PoolWindows::of(call.node());
  Expr always_meets_input = true;
  for (size_t i = 0; i < windows.kernel.size(); ++i) {
    const Expr padding = max_of(windows.before[i], windows.after[i]);
    always_meets_input =
        always_meets_input && (eq(padding, 0) || (eq(windows.dilations[i], 1) && lt(padding, windows.kernel[i])));
  }
  return maxima_gradient(call, attributes.channels_last, !provably(always_meets_input));
}

Gradients fractional_max_pool_gradient(const GradientCall& call, const FractionalMaxPoolAttributes& /*attributes*/) {
  return maxima_gradient(call, /*channels_last=*/false, /*may_lack_maximum=*/false);
}

Gradients average_pool_gradient(const GradientCall& call, const AveragePoolAttributes& a) {
  const Shape input_size = ImageShape::of(call.input(), a.channels_last).spatial;
  const auto padding = static_cast<AverageUnpoolAttributes::Padding>(a.padding);
  return {average_unpool(call.upstream(),
                         {input_size, a.kernel_size, a.strides, a.pads_before, a.pads_after, a.dilations, padding,
                          a.ceil_mode, a.output_size, a.global, a.channels_last, a.count_include_pad, a.divisor})};
}

Gradients average_unpool_gradient(const GradientCall& call, const AverageUnpoolAttributes& /*attributes*/) {
  return {average_pool(call.upstream(), pool_attributes(call.node()))};
}

}  // namespace lockstep::ops

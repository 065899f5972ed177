#include "ops/build.h"
#include "ops/convolution/geometry.h"
#include "ops/convolution/rules.h"

// The three ops are the partial derivatives of one trilinear form, so each one's gradients are the other two.
namespace lockstep::ops {
namespace {

Value forward(const ConvWindows& w, Value x, Value weight) {
  return conv(x, weight, {}, {w.strides, w.before, w.after, w.dilations, w.groups, w.channels_last});
}

/// The gradient of `x`, whose end may be one that no window reaches.
Value backward(const ConvWindows& w, Value upstream, Value weight, Value x) {
  const Shape counts = ImageShape::of(upstream, w.channels_last).spatial;
  const Shape sizes = ImageShape::of(x, w.channels_last).spatial;
  Shape after;
  for (size_t i = 0; i < sizes.size(); ++i) after.push_back(w.cover(i, counts[i]) - w.before[i] - sizes[i]);
  return conv_transpose(upstream, weight, {}, {w.strides, w.before, after, w.dilations, w.groups, w.channels_last});
}

Value weight_gradient(const ConvWindows& w, Value x, Value upstream) {
  return conv_weight_gradient(x, upstream,
                              {w.kernel, w.strides, w.before, w.after, w.dilations, w.groups, w.channels_last});
}

Value bias_gradient(const GradientCall& call, bool channels_last) {
  if (!call.wants(2)) return {};
  const Value upstream = call.upstream();
  return reshaped(summed_to(upstream, channel_shape(upstream, channels_last ? -1 : 1)), call.input(2).shape());
}

}  // namespace

Gradients conv_gradient(const GradientCall& call, const ConvAttributes& attributes) {
  const ConvWindows windows = ConvWindows::of(call.node());
  return {backward(windows, call.upstream(), call.input(1), call.input(0)),
          weight_gradient(windows, call.input(0), call.upstream()), bias_gradient(call, attributes.channels_last)};
}

Gradients conv_transpose_gradient(const GradientCall& call, const ConvTransposeAttributes& attributes) {
  const ConvWindows windows = ConvWindows::of(call.node());
  return {forward(windows, call.upstream(), call.input(1)), weight_gradient(windows, call.upstream(), call.input(0)),
          bias_gradient(call, attributes.channels_last)};
}

Gradients conv_weight_gradient_gradient(const GradientCall& call, const ConvWeightGradientAttributes& /*attributes*/) {
  const ConvWindows windows = ConvWindows::of(call.node());
  return {backward(windows, call.input(1), call.upstream(), call.input(0)),
          forward(windows, call.input(0), call.upstream())};
}

}  // namespace lockstep::ops

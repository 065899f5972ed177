#include "ops/build.h"
#include "ops/convolution/spatial.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/compose.h"
#include "ops/normalization/rules.h"
#include "ops/reduction/ops.h"

namespace lockstep::ops {
namespace {

/// The gradients, which were computed widely and perhaps under other sizes, in the types of the inputs.
Gradients typed_as_inputs(const GradientCall& call, Gradients gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Value input = call.input(i);
    gradients[i] = input && gradients[i] ? to_dtype(reshaped(gradients[i], input.shape()), input.dtype()) : Value();
  }
  return gradients;
}

struct Standardization {
  /// A view of the input in which `axes` are those of the statistics.
  Shape view;
  std::vector<int64_t> axes;
  /// The shape under which the weight broadcasts over that view.
  Shape parameter_shape;
  double epsilon = 0;
  bool centered = true;
};

/// The gradients of x, weight and bias.
Gradients standardization_gradients(const GradientCall& call, const Standardization& norm) {
  const auto average = [&](Value x) { return mean(x, {.axes = norm.axes, .keep_dims = true}); };
  const Value x = reshaped(at_least_f32(call.input(0)), norm.view);
  const Value upstream = reshaped(at_least_f32(call.upstream()), norm.view);
  const Value deviation = norm.centered ? x - average(x) : x;
  const Value factor = rsqrt(average(deviation * deviation) + norm.epsilon);
  const Value standard = deviation * factor;
  const Value weighted =
      call.input(1) ? upstream * reshaped(at_least_f32(call.input(1)), norm.parameter_shape) : upstream;
  Value slope = weighted - standard * average(weighted * standard);
  if (norm.centered) slope = slope - average(weighted);
  Gradients gradients = {slope * factor, summed_to(upstream * standard, norm.parameter_shape)};
  if (norm.centered) gradients.push_back(summed_to(upstream, norm.parameter_shape));
  return typed_as_inputs(call, gradients);
}

Gradients trailing_norm_gradients(const GradientCall& call, int64_t axis, double epsilon, bool centered) {
  const Value x = call.input();
  const int64_t first = normalize_axis(axis, x.rank());
  const Shape trailing(x.shape().begin() + first, x.shape().end());
  return standardization_gradients(call, {x.shape(), axis_range(first, x.rank()), trailing, epsilon, centered});
}

}  // namespace

Gradients softmax_gradient(const GradientCall& call, const SoftmaxAttributes& attributes) {
  const Value y = at_least_f32(call.output());
  const Value upstream = at_least_f32(call.upstream());
  return typed_as_inputs(call, {y * (upstream - sum(upstream * y, {.axes = {attributes.axis}, .keep_dims = true}))});
}

Gradients log_softmax_gradient(const GradientCall& call, const LogSoftmaxAttributes& attributes) {
  const Value upstream = at_least_f32(call.upstream());
  const Value total = sum(upstream, {.axes = {attributes.axis}, .keep_dims = true});
  return typed_as_inputs(call, {upstream - exp(at_least_f32(call.output())) * total});
}

Gradients layer_norm_gradient(const GradientCall& call, const LayerNormAttributes& attributes) {
  return trailing_norm_gradients(call, attributes.axis, attributes.epsilon, /*centered=*/true);
}

Gradients rms_norm_gradient(const GradientCall& call, const RmsNormAttributes& attributes) {
  return trailing_norm_gradients(call, attributes.axis, attributes.epsilon, /*centered=*/false);
}

Gradients group_norm_gradient(const GradientCall& call, const GroupNormAttributes& attributes) {
  const ImageShape image = ImageShape::of(call.input(), attributes.channels_last);
  const Expr& groups = attributes.groups;
  const Expr members = floor_div(image.channels, groups);
  const Expr places = product(image.spatial);
  if (attributes.channels_last) {
    return standardization_gradients(
        call, {{image.batch, places, groups, members}, {1, 3}, {groups, members}, attributes.epsilon});
  }
  return standardization_gradients(
      call, {{image.batch, groups, members, places}, {2, 3}, {groups, members, 1}, attributes.epsilon});
}

Gradients batch_norm_gradient(const GradientCall& call, const BatchNormAttributes& attributes) {
  const Shape shape = channel_shape(call.input(), attributes.axis);
  const auto per_channel = [&](size_t index) { return reshaped(at_least_f32(call.input(index)), shape); };
  const Value upstream = at_least_f32(call.upstream());
  const Value inverse = rsqrt(per_channel(2) + attributes.epsilon);
  const Value slope = call.input(3) ? inverse * per_channel(3) : inverse;
  const Value total = summed_to(upstream, shape);
  const Value moment = summed_to(upstream * (at_least_f32(call.input(0)) - per_channel(1)), shape);
  return typed_as_inputs(
      call, {upstream * slope, -total * slope, moment * slope * inverse * inverse * -0.5, moment * inverse, total});
}

}  // namespace lockstep::ops

#include "ops/fused/from_conv.h"

#include "ops/build.h"
#include "ops/movement/ops.h"
#include "ops/plain.h"

namespace lockstep::ops {

FusedConvAttributes fused_attributes_of(const Node& conv) {
  const ConvWindows windows = ConvWindows::of(conv);
  return {.strides = windows.strides,
          .dilations = windows.dilations,
          .pads_before = to_dims(windows.before),
          .pads_after = to_dims(windows.after),
          .groups = windows.groups,
          .channels_last = windows.channels_last};
}

ConvGeometry fused_conv_geometry(const Node& node) {
  const auto attributes = FusedConvAttributes::of(node);
  const ImageShape x = ImageShape::of(node.input(), attributes.channels_last);
  const ImageShape y = ImageShape::of(node.output(), attributes.channels_last);
  ConvGeometry geometry = {.batch = x.batch.integer(),
                           .groups = attributes.groups,
                           .input_channels = x.channels.integer(),
                           .output_channels = y.channels.integer(),
                           .rank = x.rank(),
                           .channels_last = attributes.channels_last};
  for (int64_t i = 0; i < x.rank(); ++i) {
    geometry.axes[kSpatialAxes - x.rank() + i] = {.input = x.spatial[i].integer(),
                                                  .output = y.spatial[i].integer(),
                                                  .kernel = node.input(1).size(i + 2).integer(),
                                                  .stride = attributes.strides[i],
                                                  .dilation = attributes.dilations[i],
                                                  .before = attributes.pads_before[i],
                                                  .after = attributes.pads_after[i]};
  }
  return geometry;
}

namespace {

/// The result's elements whose places are `phase` modulo the strides. They meet the same taps of the weight, which is
/// [outputs, inputs / groups, kernel...] here. No value where they meet none.
Value convolve_phase(Value x, Value weight, Value bias, const ConvGeometry& geometry, const Dims& phase,
                     FusedConvAttributes attributes) {
  SliceAttributes taps = {Shape(weight.rank(), 0), Shape(weight.rank(), 1), weight.shape()};
  for (int64_t i = 0; i < geometry.rank; ++i) {
    const WindowAxis& axis = geometry.axes[kSpatialAxes - geometry.rank + i];
    const int64_t first = mod(phase[i] + axis.before, axis.stride).integer();
    if (first >= axis.kernel) return {};
    const int64_t count = (axis.kernel - 1 - first) / axis.stride + 1;
    const int64_t ahead = (phase[i] + axis.before - first) / axis.stride;
    taps.starts[i + 2] = first + (count - 1) * axis.stride;
    taps.steps[i + 2] = -axis.stride;
    taps.shape[i + 2] = count;
    attributes.strides[i] = 1;
    attributes.pads_before[i] = (count - 1) * axis.dilation - ahead;
    attributes.pads_after[i] = ceil_div(axis.input, axis.stride).integer() + ahead - axis.output;
  }
  return fused_conv(x, slice(weight, taps), Value(), bias, Value(), attributes);
}

}  // namespace

Value transposed_as_convs(const Node& node, const Values& inputs, bool winograd) {
  const ConvGeometry geometry = ConvGeometry::of(node);
  FusedConvAttributes attributes = fused_attributes_of(node);
  attributes.channels_last = true;
  attributes.winograd = winograd;
  const Value x = geometry.channels_last ? inputs[0] : move_axis(inputs[0], 1, -1);
  Shape grouped = inputs[1].shape();
  grouped[0] = geometry.output_channels / geometry.groups;
  grouped.insert(grouped.begin(), geometry.groups);
  const Value weight = flattened(transposed(reshaped(inputs[1], grouped), 1, 2), 0, 1);

  // Each phase is [batch, places..., channels], and they interleave as [batch, places, phases, ..., channels].
  Shape each = {geometry.batch};
  Shape whole = {geometry.batch};
  std::vector<int64_t> order = {geometry.rank};
  for (int64_t i = 0; i < geometry.rank; ++i) {
    each.push_back(ceil_div(geometry.axes[kSpatialAxes - geometry.rank + i].input, attributes.strides[i]));
    whole.push_back(each.back() * attributes.strides[i]);
    order.insert(order.end(), {geometry.rank + 1 + i, i});
  }
  each.emplace_back(geometry.input_channels);
  whole.emplace_back(geometry.input_channels);
  order.push_back(2 * geometry.rank + 1);

  Values phases;
  Dims phase(geometry.rank);
  do {
    const Value y = convolve_phase(x, weight, inputs[2], geometry, phase, attributes);
    phases.push_back(y ? y : broadcast_to(inputs[2] ? inputs[2] : scalar_like(x, 0), each));
  } while (next_index(phase, attributes.strides));

  Value y = phases[0];
  if (phases.size() > 1) {
    Shape by_phase = to_shape(attributes.strides);
    by_phase.insert(by_phase.end(), each.begin(), each.end());
    y = reshaped(permuted(reshaped(concatenated(phases, 0), by_phase), order), whole);
  }
  for (int64_t i = 0; i < geometry.rank; ++i)
    y = narrowed(y, i + 1, 0, geometry.axes[kSpatialAxes - geometry.rank + i].input);
  return geometry.channels_last ? y : move_axis(y, -1, 1);
}

}  // namespace lockstep::ops

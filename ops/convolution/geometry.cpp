#include "ops/convolution/geometry.h"

#include "ops/convolution/ops.h"

namespace lockstep::ops {
namespace {

template <typename OpAttributes>
ConvWindows resolve(const Node& node, const OpAttributes& given, const Shape& kernel) {
  const int64_t rank = node.input().rank() - 2;
  const auto positive = [&](std::string_view name, const Shape& list) {
    const Shape entries = per_axis(node, name, list, rank, 1);
    require_at_least(node, name, entries, 1);
    return entries;
  };
  require(node, given.groups >= 1, "needs at least one group, but got {}", given.groups);
  return {.kernel = positive("kernel_size", kernel),
          .strides = to_dims(positive("strides", to_shape(given.strides))),
          .before = per_axis(node, "pads_before", given.pads_before, rank, 0),
          .after = per_axis(node, "pads_after", given.pads_after, rank, 0),
          .dilations = to_dims(positive("dilations", to_shape(given.dilations))),
          .groups = given.groups,
          .channels_last = given.channels_last};
}

}  // namespace

ConvWindows ConvWindows::of(const Node& node) {
  if (&node.op() == &conv_weight_gradient_op()) {
    const auto attributes = ConvWeightGradientAttributes::of(node);
    return resolve(node, attributes, attributes.kernel_size);
  }
  const Shape kernel = ImageShape::of(node.input(1), false).spatial;
  if (&node.op() == &conv_transpose_op()) return resolve(node, ConvTransposeAttributes::of(node), kernel);
  return resolve(node, ConvAttributes::of(node), kernel);
}

ConvGeometry ConvGeometry::of(const Node& node) {
  const ConvWindows windows = ConvWindows::of(node);
  const Value other = &node.op() == &conv_weight_gradient_op() ? node.input(1) : node.output();
  const bool transposed = &node.op() == &conv_transpose_op();
  const ImageShape input = ImageShape::of(transposed ? other : node.input(), windows.channels_last);
  const ImageShape output = ImageShape::of(transposed ? node.input() : other, windows.channels_last);
  ConvGeometry geometry = {.batch = input.batch.integer(),
                           .groups = windows.groups,
                           .input_channels = input.channels.integer(),
                           .output_channels = output.channels.integer(),
                           .rank = input.rank(),
                           .channels_last = windows.channels_last};
  for (int64_t i = 0; i < geometry.rank; ++i) {
    geometry.axes[kSpatialAxes - geometry.rank + i] = {.input = input.spatial[i].integer(),
                                                       .output = output.spatial[i].integer(),
                                                       .kernel = windows.kernel[i].integer(),
                                                       .stride = windows.strides[i],
                                                       .dilation = windows.dilations[i],
                                                       .before = windows.before[i].integer(),
                                                       .after = windows.after[i].integer()};
  }
  return geometry;
}

}  // namespace lockstep::ops

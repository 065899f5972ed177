#include "ops/fused/from_conv.h"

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

}  // namespace lockstep::ops

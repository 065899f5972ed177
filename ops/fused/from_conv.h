#pragma once

#include "ops/convolution/geometry.h"
#include "ops/fused/ops.h"

namespace lockstep::ops {

/// The attributes of the `fused_conv` that does what a `conv` with concrete sizes does. For the gradients of a
/// `conv`, those of that `conv`.
FusedConvAttributes fused_attributes_of(const Node& conv);

/// `ConvGeometry::of` for a `fused_conv`.
ConvGeometry fused_conv_geometry(const Node& node);

}  // namespace lockstep::ops

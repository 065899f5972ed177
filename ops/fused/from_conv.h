#pragma once

#include "ops/convolution/geometry.h"
#include "ops/fused/ops.h"

namespace lockstep::ops {

/// The attributes of the `fused_conv` that does what a `conv` with concrete sizes does. For the gradients of a
/// `conv`, those of that `conv`.
FusedConvAttributes fused_attributes_of(const Node& conv);

/// `ConvGeometry::of` for a `fused_conv`.
ConvGeometry fused_conv_geometry(const Node& node);

/// A `conv_transpose` on `inputs` in place of its own, as one `fused_conv` for each combination of remainders modulo
/// its strides. No axis of it may be both strided and dilated. They pad the input with zeros, so the weight must be
/// finite.
Value transposed_as_convs(const Node& node, const Values& inputs, bool winograd);

}  // namespace lockstep::ops

#pragma once

#include <cuda.h>

#include "ops/convolution/geometry.h"
#include "ops/cuda/gpu.h"

// Tensors of 16-bit elements, described to Hopper's copy engine. It moves panels, reads zeros beyond a tensor's ends
// and writes nothing there.
namespace lockstep::cuda {

inline constexpr int kPanelColumns = 64;
/// Addresses and strides are multiples of this many elements.
inline constexpr int kMapAlignment = 8;

struct PanelSize {
  int rows;
  /// 16, 32 or 64.
  int columns = kPanelColumns;
};

/// A panel's columns run along the last axis, whose stride is 1, and its rows along the one before.
CUtensorMap map_panels(const void* data, const Dims& dims, const Dims& strides, PanelSize panel);

/// Whether `map_windows` can describe an axis.
bool has_mappable_windows(const ops::WindowAxis& axis);

/// An image with its channels last. A panel holds what one tap reads for windows that follow each other.
CUtensorMap map_windows(const void* image, const ops::ConvGeometry& geometry, PanelSize panel);

}  // namespace lockstep::cuda

#pragma once

#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/pooling/geometry.h"

// Sliding, adaptive and fractional pooling differ only in where their windows lie. So tables say that for each axis,
// and the same kernels serve all three.
namespace lockstep::cuda {

using ops::kSpatialAxes;
using ops::PoolGeometry;
using Extents = std::array<int, kSpatialAxes>;

/// Along one axis: the elements of a window, or the windows that may hold an element.
struct alignas(8) Span {
  int start = 0;
  int count = 0;
};

/// A table has the spans of all axes, one axis after another.
struct Windows {
  const Span* spans = nullptr;
  /// Between the tables of two planes; 0 where they share one.
  int plane_stride = 0;
  /// Beside each span, its factor of an average's divisor.
  const double* divisors = nullptr;
  /// What the largest window has along each axis.
  Extents most{};
};

/// Finds the window or the element that a thread's number stands for.
template <typename Index>
struct Places {
  struct Place {
    Index plane;
    Index channel;
    /// Its entry in a table, for each axis.
    Index entries[kSpatialAxes];
  };

  /// 1 unless the channels come last.
  BasicDivisor<Index> channels;
  BasicDivisor<Index> sizes[kSpatialAxes];
  /// A number stands for so many rows, and the place is in the first.
  int strip;
  BasicDivisor<Index> strips;

  Places(const PoolGeometry& geometry, int64_t ops::WindowAxis::* size, int strip = 1)
      : channels(geometry.channels_last ? geometry.channels : 1),
        strip(strip),
        strips(ceil_div(geometry.axes[1].*size, strip)) {
    for (int axis = 0; axis < kSpatialAxes; ++axis) sizes[axis] = BasicDivisor<Index>(geometry.axes[axis].*size);
  }

  __device__ Place find(Index number, bool has_depth = true) const {
    Place place{};
    if (channels.value() > 1) place.channel = channels.peel(number);
    place.entries[2] = sizes[2].peel(number) + sizes[1].value() + sizes[0].value();
    place.entries[1] = strips.peel(number) * strip + sizes[0].value();
    if (has_depth) place.entries[0] = sizes[0].peel(number);
    place.plane = number;
    return place;
  }
};

/// Calls `visit(is inside, d, h, w)` for a window's elements. With extents that no window exceeds it is unrolled,
/// so that all loads are in flight at once.
template <int Depth, int Side, typename Visit>
__device__ void for_each_tap(Span depth, Span row, Span column, Visit visit) {
  if constexpr (Side > 0) {
#pragma unroll
    for (int tap = 0; tap < Depth * Side * Side; ++tap) {
      const int d = tap / Side / Side;
      const int h = tap / Side % Side;
      const int w = tap % Side;
      visit(d < depth.count && h < row.count && w < column.count, d, h, w);
    }
  } else {
#pragma unroll 1
    for (int d = 0; d < depth.count; ++d) {
#pragma unroll 1
      for (int h = 0; h < row.count; ++h) {
#pragma unroll 2
        for (int w = 0; w < column.count; ++w) visit(true, d, h, w);
      }
    }
  }
}

inline bool fits_tables(const PoolGeometry& geometry) {
  int64_t entries = 0;
  for (const ops::WindowAxis& axis : geometry.axes) entries += std::max(axis.input, axis.output);
  return entries <= INT32_MAX;
}

/// `indices` may be null.
void max_pool(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows, int64_t* indices);
void average_pool(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows);

/// A faster `average_pool` for windows of up to 3x3x3, where it suits.
void average_by_rows(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows);
bool suits_row_sums(const PoolGeometry& geometry, DType dtype);

Kernel prepare_fractional_max_pool(const KernelSetup& setup, Gpu& gpu);

}  // namespace lockstep::cuda

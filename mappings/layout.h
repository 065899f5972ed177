#pragma once

#include <optional>
#include <vector>

#include "core/graph/tensor_type.h"

// Native tensors are dense, but PyTorch's strides still show: they decide whether `reshape` and `contiguous`
// alias or copy, and what `as_strided` reads.
namespace lockstep {

/// Where PyTorch would keep a tensor's elements within their storage, counted in elements.
struct Layout {
  Shape strides;
  Expr offset;
};

/// Axes from the outermost in memory to the innermost.
using AxisOrder = std::vector<int64_t>;

/// PyTorch's `MemoryFormat` codes.
enum class MemoryFormat : uint8_t { Contiguous = 0, Preserve = 1, ChannelsLast = 2, ChannelsLast3d = 3 };

/// Throws bad input where the format does not suit the rank.
AxisOrder order_of(MemoryFormat format, int64_t rank);

/// The order that a copy of a tensor with these strides keeps.
AxisOrder order_of(const Layout& layout);

/// The layout that leaves no gaps. An empty order is row-major.
Layout dense_layout(const Shape& shape, const AxisOrder& order = {});

/// The condition that a layout has no gaps in that order. The strides of axes of size 1 do not count.
Expr is_dense(const Shape& shape, const Layout& layout, const AxisOrder& order = {});

/// The layout under which the same memory has the shape `to`, where there is one at all sizes.
std::optional<Layout> reshaped_layout(const Shape& from, const Layout& layout, const Shape& to);

/// The condition under which PyTorch's `reshape` gives a view of a tensor that has elements.
Expr reshapes_in_place(const Shape& from, const Layout& layout, const Shape& to);

/// Whether `reshape` gives a view whatever the strides are, as it does where no two axes are merged.
bool always_reshapes_in_place(const Shape& from, const Shape& to);

/// Whether PyTorch's operators on images take strides of rank 4 or 5 for channels-last, gaps or not.
bool looks_channels_last(const Shape& shape, const Layout& layout);

}  // namespace lockstep

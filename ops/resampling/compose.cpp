#include "ops/resampling/compose.h"

#include "ops/build.h"
#include "ops/convolution/spatial.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/normalization/compose.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"
#include "ops/resampling/taps.h"

namespace lockstep::ops {
namespace {

/// A coordinate brought into an axis of `size` as the padding has it.
Value folded_inside(Value coordinate, const Expr& size, const GridSampleOptions& options) {
  if (options.padding == GridSampleOptions::Padding::Zeros) return coordinate;
  if (options.padding == GridSampleOptions::Padding::Reflection) {
    const double mirror = options.align_corners ? 0 : -0.5;
    const Expr period = max_of(2 * (options.align_corners ? size - 1 : size), 1);
    const Value phase = fmod(abs(coordinate - mirror), period);
    coordinate = minimum(phase, period - phase) + mirror;
  }
  return hardtanh(coordinate, 0, size - 1);
}

Taps cubic_taps(Value coordinate, const Expr& size, const GridSampleOptions& options) {
  constexpr double kA = -0.75;
  const auto near = [](Value d) { return (d * (kA + 2) - (kA + 3)) * d * d + 1; };
  const auto far = [](Value d) { return (((d - 5) * d + 8) * d - 4) * kA; };
  const Value below = floor(coordinate);
  const Value t = coordinate - below;
  const Value positions = unsqueezed(below, -1) + vector_of(below.graph(), {-1, 0, 1, 2}, below.dtype());
  return taps_at(folded_inside(positions, size, options), stacked({far(t + 1), near(t), near(1 - t), far(2 - t)}, -1),
                 size);
}

Taps grid_taps(Value place, const Expr& size, const GridSampleOptions& options) {
  const Value coordinate =
      options.align_corners ? (place + 1) * true_div(size - 1, 2) : (place + 1) * true_div(size, 2) - 0.5;
  if (options.filter == GridSampleOptions::Filter::Cubic) return cubic_taps(coordinate, size, options);
  const Value inside = folded_inside(coordinate, size, options);
  if (options.filter == GridSampleOptions::Filter::Linear) return linear_taps(inside, size);
  const Value nearest = unsqueezed(round(inside), -1);
  return taps_at(nearest, filled_like(nearest, 1), size);
}

}  // namespace

Value resize(Value x, const std::vector<AxisResize>& axes, double outside) {
  const DType dtype = x.dtype();
  const DType wide = dtype == DType::F64 || (is_integer(dtype) && size_of(dtype) > 2) ? DType::F64 : DType::F32;
  Value beyond;
  for (auto [axis, taps] : axes) {
    taps.input_size = x.size(axis);
    taps.dtype = wide;
    const auto [index, weight] = resize_taps(x.graph(), taps);
    const bool crops = taps.coordinates == ResizeTapsAttributes::Coordinates::Crop;
    if (taps.filter == ResizeTapsAttributes::Filter::Nearest) {
      x = take(x, squeezed(crops ? maximum(index, 0) : index, 1), {.axis = axis});
    } else {
      x = resample(to_dtype(x, wide), index, weight, {.axis = axis});
    }
    if (crops) {
      const Value empty = reshaped(equal(max(index, {.axes = {1}}), kNoTap), channel_shape(x, axis));
      beyond = beyond ? logical_or(beyond, empty) : empty;
    }
  }
  if (beyond) x = where(beyond, outside, x);
  if (x.dtype() != dtype && !is_floating(dtype)) {
    x = clamp(round(x), integer_limits(dtype).lowest, integer_limits(dtype).largest);
  }
  return to_dtype(x, dtype);
}

Value grid_sample(Value x, Value grid, const GridSampleOptions& options) {
  const int64_t rank = x.rank() - 2;
  if (rank < 1 || grid.rank() != x.rank()) throw Error::bad_input("cannot sample {} on the grid {}", x, grid);
  check_that(x.graph(), eq(grid.size(0), x.size(0)) && eq(grid.size(-1), rank),
             format_text("the grid {} does not fit the input {}", grid, x));
  const Value image = is_floating(x.dtype()) ? at_least_f32(x) : to_dtype(x, DType::F64);
  const Value places = flattened(to_dtype(grid, image.dtype()), 1, -2);
  Taps taps;
  for (int64_t i = 0; i < rank; ++i) {
    const Taps along = grid_taps(selected(places, 2, rank - 1 - i), x.size(2 + i), options);
    taps = i == 0 ? along : merged_taps(taps, along, x.size(2 + i));
  }
  const Value samples = sample_images(image, unsqueezed(indices(x.graph(), grid.size(0)), 1), taps);
  const ImageShape result = {x.size(0), x.size(1), ImageShape::of(grid, true).spatial};
  return to_dtype(reshaped(transposed(samples), result.laid_out(false)), x.dtype());
}

Value affine_grid(Value theta, const Shape& sizes, bool align_corners) {
  Graph& graph = theta.graph();
  const auto rank = static_cast<int64_t>(sizes.size());
  if (theta.rank() != 3) throw Error::bad_input("an affine grid takes a batch of matrices, but got {}", theta);
  check_that(graph, eq(theta.size(1), rank), format_text("{} does not transform {} dimensions", theta, rank));
  const Value matrices = at_least_f32(theta);
  Values columns;
  for (int64_t i = rank - 1; i >= 0; --i) {
    const Expr& size = sizes[i];
    Shape along(rank - i, Expr(1));
    along.front() = size;
    const Value steps = to_dtype(indices(graph, size) * 2 - (size - 1), matrices.dtype());
    columns.push_back(broadcast_to(reshaped(steps / max_of(align_corners ? size - 1 : size, 1), along), sizes));
  }
  columns.push_back(filled(graph, sizes, 1, matrices.dtype()));
  const Value grid = matmul(flattened(stacked(columns, -1), 0, -2), matrices, {.transpose_b = true});
  return to_dtype(reshaped(grid, ImageShape{theta.size(0), rank, sizes}.laid_out(true)), theta.dtype());
}

}  // namespace lockstep::ops

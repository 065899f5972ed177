#include "ops/vision/compose.h"

#include "ops/build.h"
#include "ops/convolution/spatial.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/compose.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"
#include "ops/resampling/taps.h"

namespace lockstep::ops {
namespace {

Value counting(Value like, const Expr& count) { return to_dtype(indices(like.graph(), count), like.dtype()); }

/// The taps [boxes, bins, 2 * samples] along one axis of the image. `coordinate` is 0 for x and 1 for y.
Taps bin_taps(Value boxes, int64_t coordinate, const Expr& bins, const Expr& size, const RoiAlignOptions& options) {
  const auto edge = [&](int64_t column) {
    return reshaped(selected(boxes, 1, column), {boxes.size(0), 1, 1}) * options.scale - (options.aligned ? 0.5 : 0.0);
  };
  const Value start = edge(coordinate);
  const Value extent = edge(coordinate + 2) - start;
  const Value width = (options.aligned ? extent : maximum(extent, 1)) / bins;
  const bool adaptive = options.sampling_ratio <= 0;
  const Value count = adaptive ? ceil(width) : scalar_like(width, options.sampling_ratio);
  const Expr most = adaptive ? read_size(to_dtype(maximum(max(count, {.axes = {0, 1, 2}}), 1), DType::I64), "samples")
                             : Expr(options.sampling_ratio);
  // A box with fewer samples than the most repeats its last, which changes no maximum and counts for no mean.
  const Value numbers = counting(boxes, most);
  const Value divisor = maximum(count, 1);
  const Value places =
      start + unsqueezed(counting(boxes, bins), 1) * width + (minimum(numbers, count - 1) + 0.5) * width / divisor;
  const Value near = logical_and(greater_equal(places, -1), less_equal(places, size));
  const Value used = logical_and(near, options.largest ? greater(count, 0) : less(numbers, count));
  const Taps taps = linear_taps(clamp(places, 0, size - 1), size);
  return {flattened(where(unsqueezed(used, -1), taps.index, kNoTap), 2),
          flattened(options.largest ? taps.weight : taps.weight / unsqueezed(divisor, -1), 2)};
}

Taps with_new_axis(const Taps& taps, int64_t axis) {
  return {unsqueezed(taps.index, axis), unsqueezed(taps.weight, axis)};
}

int64_t entry_or(const Dims& list, int64_t axis, int64_t fallback) {
  return list.empty() ? fallback : list.at(list.size() == 1 ? 0 : axis);
}

/// Each row-major place within `sizes` times `step`, along one of the axes.
Value positions_along(Value like, const Shape& sizes, int64_t axis, int64_t step) {
  Shape along(sizes.size() - axis, Expr(1));
  along.front() = sizes[axis];
  return flattened(broadcast_to(reshaped(counting(like, sizes[axis]) * step, along), sizes));
}

}  // namespace

Value roi_align(Value x, Value boxes, Value images, const RoiAlignOptions& options) {
  if (x.rank() != 4 || boxes.rank() != 2 || images.rank() != 1) {
    throw Error::bad_input("roi_align takes a batch of images and a list of boxes, but got {} and {}", x, boxes);
  }
  check_that(x.graph(), eq(boxes.size(1), 4) && eq(boxes.size(0), images.size(0)),
             format_text("roi_align takes 4 numbers and an image for each box, but got {} and {}", boxes, images));
  const Value image = at_least_f32(x);
  const Value corners = detach(to_dtype(boxes, image.dtype()));
  const Value owners = reshaped(take(indices(x.graph(), x.size(0)), images), {boxes.size(0), 1, 1});
  const Taps taps = merged_taps(with_new_axis(bin_taps(corners, 1, options.height, x.size(2), options), 2),
                                with_new_axis(bin_taps(corners, 0, options.width, x.size(3), options), 1), x.size(3));
  const Value pooled = options.largest
                           ? max(sample_images(image, unsqueezed(owners, -1), with_new_axis(taps, -1)), {.axes = {3}})
                           : sample_images(image, owners, taps);
  return to_dtype(move_axis(pooled, -1, 1), x.dtype());
}

Value deform_conv(Value x, Value weight, Value offset, Value mask, Value bias, const ConvAttributes& attributes) {
  Graph& graph = x.graph();
  // Only the type of the undeformed convolution is used, which checks the operands too.
  const ImageShape result = ImageShape::of(conv(x, weight, bias, attributes), false);
  const Shape kernel = ImageShape::of(weight, false).spatial;
  const Expr taps_per_window = product(kernel);
  const Expr places = product(result.spatial);
  const int64_t rank = result.rank();
  const Expr groups = max_of(floor_div(offset.size(1), taps_per_window * rank), 1);
  const auto require_per_tap = [&](Value given, int64_t numbers) {
    const Shape wanted = ImageShape{result.batch, groups * taps_per_window * numbers, result.spatial}.laid_out(false);
    check_that(graph, same_shape(given.shape(), wanted),
               format_text("deform_conv needs the sizes {}, but got {}", wanted, given));
  };
  require_per_tap(offset, rank);
  if (mask) require_per_tap(mask, 1);

  ImageShape planes = ImageShape::of(x, false);
  planes.batch = planes.batch * groups;
  planes.channels = floor_div(planes.channels, groups);
  const Value moves = reshaped(at_least_f32(offset), {planes.batch, taps_per_window, rank, places});
  Taps taps;
  for (int64_t i = 0; i < rank; ++i) {
    const Shape& pads = attributes.pads_before;
    const Value windows = positions_along(moves, result.spatial, i, entry_or(attributes.strides, i, 1));
    const Value elements = positions_along(moves, kernel, i, entry_or(attributes.dilations, i, 1));
    const Value regular =
        unsqueezed(elements, 1) + windows - (pads.empty() ? Expr(0) : pads.at(pads.size() == 1 ? 0 : i));
    const Taps along = linear_taps(regular + selected(moves, 2, i), planes.spatial[i]);
    taps = i == 0 ? along : merged_taps(taps, along, planes.spatial[i]);
  }
  if (mask) taps.weight = taps.weight * reshaped(at_least_f32(mask), {planes.batch, taps_per_window, places, 1});
  const Value owners = reshaped(indices(graph, planes.batch), {planes.batch, 1, 1});
  const Value samples = sample_images(reshaped(at_least_f32(x), planes.laid_out(false)), owners, taps);

  const Expr depth = weight.size(1) * taps_per_window;
  const Value columns = reshaped(move_axis(samples, -1, 1), {result.batch, attributes.groups, depth, places});
  const Value rows =
      reshaped(at_least_f32(weight), {attributes.groups, floor_div(result.channels, attributes.groups), depth});
  const Value y = reshaped(matmul(rows, columns), result.laid_out(false));
  return to_dtype(bias ? y + reshaped(at_least_f32(bias), channel_shape(y, 1)) : y, x.dtype());
}

}  // namespace lockstep::ops

// Operators that rearrange elements by sizes and attributes alone.

#include <algorithm>
#include <limits>

#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"

namespace lockstep::onnx {
namespace {

Value transpose(Call& call) {
  const Value x = input(call);
  std::vector<int64_t> order = call.integers("perm");
  if (!call.has("perm")) {
    order = axis_range(0, x.rank());
    std::ranges::reverse(order);
  }
  require_count(call, "perm", order.size(), x.rank());
  return ops::permuted(x, order);
}

Value concat(Call& call) {
  Values parts = call.argument_at(0).values();
  // PyTorch lets an empty vector join tensors of any rank, and its exporter passes that on.
  const int64_t rank = std::ranges::max(parts, {}, &Value::rank).rank();
  std::erase_if(parts, [&](Value part) { return part.rank() == 1 && rank > 1 && part.size(0).is(0); });
  return ops::concatenated(parts, call.optional_integer("axis").value_or(1));
}

/// The `axes` of Slice, Pad and their kin: by default the first `count`.
std::vector<int64_t> chosen_axes(Call& call, Value x, int64_t count) {
  return normalize_axes(call.has("axes") ? fixed_axes(call, "axes") : axis_range(0, count), x.rank());
}

/// A bound of a slice, counted from the front and held within [low, high].
Expr slice_bound(const Expr& bound, const Expr& size, const Expr& low, const Expr& high) {
  // Exporters write the limits of i64 for "to the end", and arithmetic on those would overflow.
  constexpr int64_t kBeyondAnySize = std::numeric_limits<int64_t>::max() / 2;
  if (bound.is_constant() && bound.integer() >= kBeyondAnySize) return high;
  if (bound.is_constant() && bound.integer() <= -kBeyondAnySize) return low;
  if (bound.is(0)) return min_of(0, high);
  return choose(lt(bound, 0), max_of(size + bound, low), min_of(bound, high));
}

Value slice(Call& call) {
  const Value x = input(call);
  const std::vector<Expr> starts = call.numbers("starts");
  const std::vector<Expr> ends = call.numbers("ends");
  const std::vector<Expr> steps = call.has("steps") ? call.numbers("steps") : std::vector<Expr>(starts.size(), 1);
  const std::vector<int64_t> axes = chosen_axes(call, x, std::ssize(starts));
  require_count(call, "starts", starts.size(), axes.size());
  require_count(call, "ends", ends.size(), axes.size());
  require_count(call, "steps", steps.size(), axes.size());

  ops::SliceAttributes taken{.starts = Shape(x.rank(), 0), .steps = Shape(x.rank(), 1), .shape = x.shape()};
  for (size_t i = 0; i < axes.size(); ++i) {
    constexpr int64_t kLongestStep = std::numeric_limits<int32_t>::max();
    const Expr& size = x.size(axes[i]);
    ops::check_that(call.graph(), ne(steps[i], 0), "Slice cannot take a step of 0");
    const Expr step = max_of(min_of(steps[i], kLongestStep), -kLongestStep);
    const Expr forward = gt(step, 0);
    const Expr high = choose(forward, size, size - 1);
    const Expr start = slice_bound(starts[i], size, choose(forward, 0, min_of(0, high)), high);
    const Expr end = slice_bound(ends[i], size, choose(forward, 0, -1), high);
    taken.starts[axes[i]] = max_of(start, 0);
    taken.steps[axes[i]] = step;
    taken.shape[axes[i]] = max_of(ceil_div(choose(forward, end - start, start - end), abs_of(step)), 0);
  }
  const bool is_whole = identical(taken.shape, x.shape()) && identical(taken.steps, Shape(x.rank(), 1));
  return is_whole ? x : ops::slice(x, taken);
}

Shape split_sizes(Call& call, const Expr& size) {
  if (has_elements(call, "split")) return call.sizes("split");
  const int64_t count = call.output_count();
  if (!call.has("num_outputs")) return Shape(count, floor_div(size, count));
  if (call.integer("num_outputs") != count) {
    throw Error::bad_input("Split has num_outputs={}, but {}", call.integer("num_outputs"), count_of(count, "output"));
  }
  const Expr length = ceil_div(size, count);
  Shape sizes;
  for (int64_t i = 0; i < count; ++i) sizes.push_back(max_of(min_of(length, size - i * length), 0));
  return sizes;
}

SourceValue split(Call& call) {
  const Value x = input(call);
  const int64_t axis = normalize_axis(call.optional_integer("axis").value_or(0), x.rank());
  const Shape sizes = split_sizes(call, x.size(axis));
  require_count(call, "split", sizes.size(), call.output_count());
  Expr total = 0;
  for (const Expr& size : sizes) total = total + size;
  ops::check_that(call.graph(), eq(total, x.size(axis)),
                  format_text("Split cannot cut axis {} of {} into {}", axis, x, sizes));
  Values parts;
  Expr start = 0;
  for (const Expr& size : sizes) {
    parts.push_back(ops::narrowed(x, axis, start, size));
    start = start + size;
  }
  return results(call, parts);
}

Value tile(Call& call) {
  const Value x = input(call);
  Shape repeats(x.rank(), 1);
  if (call.declares("tiles")) {
    repeats[fixed_axis(call, x.rank())] = to_int(call.number("tiles"));
  } else {
    repeats = call.sizes("repeats");
    require_count(call, "repeats", repeats.size(), x.rank());
  }
  Shape spread;
  Shape repeated;
  Shape merged;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!repeats[axis].is(1)) {
      spread.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    spread.push_back(x.size(axis));
    repeated.push_back(x.size(axis));
    merged.push_back(repeats[axis] * x.size(axis));
  }
  return ops::reshaped(ops::broadcast_to(ops::reshaped(x, spread), repeated), merged);
}

enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

/// Pads one axis with the tensor's own elements. Negative widths cut first.
Value pad_with_elements(Value x, int64_t axis, const Expr& before, const Expr& after, PadMode mode) {
  x = ops::narrowed(x, axis, max_of(-before, 0), x.size(axis) + min_of(before, 0) + min_of(after, 0));
  if (provably(le(before, 0) && le(after, 0))) return x;
  const Expr size = x.size(axis);
  const Value place = ops::indices(x.graph(), size + max_of(before, 0) + max_of(after, 0)) - max_of(before, 0);
  if (mode == PadMode::Edge) return ops::take(x, ops::clamp(place, 0, size - 1), {.axis = axis});
  const Expr period = max_of(mode == PadMode::Wrap ? size : 2 * (size - 1), 1);
  const Value phase = ops::remainder(place, period);
  return ops::take(x, ops::where(ops::less(phase, size), phase, period - phase), {.axis = axis});
}

Value pad(Call& call) {
  Value x = input(call);
  const auto mode = choice<PadMode>(call, "mode",
                                    {{"constant", PadMode::Constant},
                                     {"reflect", PadMode::Reflect},
                                     {"edge", PadMode::Edge},
                                     {"wrap", PadMode::Wrap}});
  const std::vector<int64_t> axes = chosen_axes(call, x, x.rank());
  const std::vector<Expr> widths = call.numbers(call.declares("pads") ? "pads" : "paddings");
  require_count(call, "pads", widths.size(), 2 * axes.size());
  const char* fill_name = call.declares("value") ? "value" : "constant_value";
  const Value fill =
      has_elements(call, fill_name) ? as_scalar(call.tensor_as(fill_name, x.dtype())) : ops::scalar_like(x, 0);

  ops::PadAttributes padding{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    padding.before[axes[i]] = widths[i];
    padding.after[axes[i]] = widths[axes.size() + i];
  }
  if (std::ranges::all_of(widths, [](const Expr& width) { return width.is(0); })) return x;
  if (mode == PadMode::Constant) return ops::pad(x, fill, padding);
  for (const int64_t axis : axes) x = pad_with_elements(x, axis, padding.before[axis], padding.after[axis], mode);
  return x;
}

Value center_crop_pad(Call& call) {
  Value x = input(call);
  const std::vector<int64_t> axes = chosen_axes(call, x, x.rank());
  const Shape sizes = call.sizes("shape");
  require_count(call, "shape", sizes.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr change = sizes[i] - x.size(axes[i]);
    const Expr before = trunc_div(change, 2);
    x = ops::padded(x, axes[i], before, change - before);
  }
  return x;
}

Value depth_to_space(Call& call) {
  const Value x = input(call);
  require_rank(call, x, 4, 4);
  const int64_t block = positive(call, "blocksize");
  const Expr depth = floor_div(x.size(1), Expr(block) * block);
  const Value moved =
      choice<bool>(call, "mode", {{"DCR", true}, {"CRD", false}})
          ? ops::permuted(ops::reshaped(x, {x.size(0), block, block, depth, x.size(2), x.size(3)}), {0, 3, 4, 1, 5, 2})
          : ops::permuted(ops::reshaped(x, {x.size(0), depth, block, block, x.size(2), x.size(3)}), {0, 1, 4, 2, 5, 3});
  return ops::reshaped(moved, {x.size(0), depth, x.size(2) * block, x.size(3) * block});
}

Value space_to_depth(Call& call) {
  const Value x = input(call);
  require_rank(call, x, 4, 4);
  const int64_t block = positive(call, "blocksize");
  const Expr height = floor_div(x.size(2), block);
  const Expr width = floor_div(x.size(3), block);
  const Value blocks = ops::reshaped(x, {x.size(0), x.size(1), height, block, width, block});
  return ops::reshaped(ops::permuted(blocks, {0, 3, 5, 1, 2, 4}),
                       {x.size(0), x.size(1) * block * block, height, width});
}

void add_movement(MappingTable& table) {
  table.add("onnx::Transpose", transpose);
  table.add("onnx::Concat", concat);
  table.add("onnx::Slice", slice);
  table.add("onnx::Split", split);
  table.add("onnx::Tile", tile);
  table.add("onnx::Pad", pad);
  table.add("onnx::CenterCropPad", center_crop_pad);
  table.add("onnx::DepthToSpace", depth_to_space);
  table.add("onnx::SpaceToDepth", space_to_depth);
}

const MappingGroup kMovement(add_movement);

}  // namespace
}  // namespace lockstep::onnx

#include <array>

#include "mappings/aten/layers.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"

// Layers that only move the elements of images: padding from their own content, shuffles, and patches.
namespace lockstep::aten {
namespace {

enum class Border : uint8_t { Reflect, Replicate, Circular };

Value with_border(Value x, int64_t axis, Expr before, Expr after, Border border) {
  Graph& graph = x.graph();
  if (before.is(0) && after.is(0)) return x;
  if (border == Border::Circular) {
    // What a negative width cuts does not come around.
    x = ops::padded(x, axis, min_of(before, 0), min_of(after, 0));
    before = max_of(before, 0);
    after = max_of(after, 0);
  }
  const Expr size = x.size(axis);
  const Value places = ops::indices(graph, size + before + after) - before;
  if (border == Border::Replicate) return ops::take(x, ops::clamp(places, 0, size - 1), {.axis = axis});
  const Expr widest = border == Border::Reflect ? size - 1 : size;
  ops::check_that(graph, le(before, widest) && le(after, widest),
                  format_text("padding of {} and {} is too wide for an axis of {}", before, after, size));
  const Value sources =
      border == Border::Reflect ? (size - 1) - ops::abs((size - 1) - ops::abs(places)) : ops::remainder(places, size);
  return ops::take(x, sources, {.axis = axis});
}

/// The widths come in pairs, starting at the last axis.
Value with_borders(Call& call, const Shape& widths, Border border) {
  Value x = call.tensor("self");
  if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.rank()) {
    throw Error::bad_input("{} cannot pad {} by {}", call.op(), x, widths);
  }
  for (int64_t i = 0; 2 * i < std::ssize(widths); ++i)
    x = with_border(x, -1 - i, widths[2 * i], widths[2 * i + 1], border);
  return x;
}

SourceValue pad(Call& call) {
  const Shape widths = call.numbers("pad");
  const std::string mode = call.text("mode");
  const Expr value = call.optional_number("value").value_or(0);
  if (mode == "reflect") return with_borders(call, widths, Border::Reflect);
  if (mode == "replicate") return with_borders(call, widths, Border::Replicate);
  if (mode == "circular") return with_borders(call, widths, Border::Circular);
  if (mode != "constant") throw Error::bad_input("{} has the unknown mode '{}'", call.op(), mode);
  return call.invoke("aten::constant_pad_nd", {{"self", call.tensor("self")}, {"pad", widths}, {"value", value}});
}

/// Splits the last three axes into `parts`, reorders those, and merges them into `result`.
Value rearranged(Value x, const Shape& parts, const Dims& order, const Shape& result) {
  Shape shape(x.shape().begin(), x.shape().end() - 3);
  Shape split = {product(shape)};
  split.insert(split.end(), parts.begin(), parts.end());
  shape.insert(shape.end(), result.begin(), result.end());
  return ops::reshaped(ops::permuted(ops::reshaped(x, split), order), shape);
}

Value pixel_shuffle(Call& call) {
  const Value x = call.tensor("self");
  const Expr factor = call.number("upscale_factor");
  const Expr channels = floor_div(x.size(-3), factor * factor);
  return rearranged(x, {channels, factor, factor, x.size(-2), x.size(-1)}, {0, 1, 4, 2, 5, 3},
                    {channels, x.size(-2) * factor, x.size(-1) * factor});
}

Value pixel_unshuffle(Call& call) {
  const Value x = call.tensor("self");
  const Expr factor = call.number("downscale_factor");
  const Expr height = floor_div(x.size(-2), factor);
  const Expr width = floor_div(x.size(-1), factor);
  return rearranged(x, {x.size(-3), height, factor, width, factor}, {0, 1, 3, 5, 2, 4},
                    {x.size(-3) * factor * factor, height, width});
}

Value channel_shuffle(Call& call) {
  const Value x = call.tensor("self");
  const Expr groups = call.number("groups");
  const Expr members = floor_div(x.size(1), groups);
  const Value grouped =
      ops::reshaped(x, {x.size(0), groups, members, product(Shape(x.shape().begin() + 2, x.shape().end()))});
  return ops::reshaped(ops::transposed(grouped, 1, 2), x.shape());
}

/// The sliding windows of `im2col` and `col2im` in a plane.
struct Patches {
  Shape padding;
  Shape padded;
  /// i64[taps, windows], row-major in the padded plane.
  Value places;

  static Patches of(Call& call, const Shape& sizes) {
    Graph& graph = call.graph();
    Patches patches = {.padding = call.numbers("padding", 2)};
    std::array<Value, 2> along;
    for (size_t i = 0; i < along.size(); ++i) {
      const Expr kernel = call.numbers("kernel_size", 2).at(i);
      const Expr dilation = call.numbers("dilation", 2).at(i);
      const Expr stride = call.numbers("stride", 2).at(i);
      patches.padded.push_back(sizes.at(i) + 2 * patches.padding.at(i));
      const Expr windows = floor_div(patches.padded[i] - dilation * (kernel - 1) - 1, stride) + 1;
      ops::check_that(graph, ge(windows, 1), format_text("{} has no room for a window in {}", call.op(), sizes));
      along[i] = ops::unsqueezed(ops::indices(graph, kernel) * dilation, 1) + ops::indices(graph, windows) * stride;
    }
    const Value rows = ops::reshaped(along[0], {along[0].size(0), 1, along[0].size(1), 1});
    patches.places = ops::flattened(ops::flattened(rows * patches.padded[1] + ops::unsqueezed(along[1], 1), 2), 0, 1);
    return patches;
  }

  /// Adds the padding to an image, or with a `sign` of -1 cuts it off.
  Value framed(Value image, int sign) const {
    for (int64_t i = 0; i < 2; ++i) image = ops::padded(image, 2 + i, sign * padding[i], sign * padding[i]);
    return image;
  }
};

Value im2col(Call& call) {
  const Batched input = Batched::of(call, call.tensor("self"), 4);
  const Patches patches = Patches::of(call, {input.x.size(2), input.x.size(3)});
  const Value columns = ops::take(ops::flattened(patches.framed(input.x, 1), 2), patches.places, {.axis = 2});
  return input.restored(ops::flattened(columns, 1, 2));
}

Value col2im(Call& call) {
  const Batched input = Batched::of(call, call.tensor("self"), 3);
  const Patches patches = Patches::of(call, call.sizes("output_size", 2));
  const Expr batch = input.x.size(0);
  const Expr channels = floor_div(input.x.size(1), patches.places.size(0));
  const Value columns = ops::reshaped(input.x, {batch, channels, patches.places.size(0), input.x.size(2)});
  const Value zeros = ops::filled(call.graph(), {batch, channels, product(patches.padded)}, 0, columns.dtype());
  const Value planes = ops::put(zeros, patches.places, columns, {.axis = 2, .accumulate = true});
  return input.restored(
      patches.framed(ops::reshaped(planes, {batch, channels, patches.padded[0], patches.padded[1]}), -1));
}

void add_image_layout(MappingTable& table) {
  for (int64_t rank = 1; rank <= 3; ++rank) {
    const auto padding = [rank](Border border) {
      return [=](Call& call) { return with_borders(call, call.numbers("padding", 2 * rank), border); };
    };
    table.add(format_text("aten::reflection_pad{}d", rank), padding(Border::Reflect));
    table.add(format_text("aten::replication_pad{}d", rank), padding(Border::Replicate));
  }
  table.add("aten::_pad_circular",
            [](Call& call) { return with_borders(call, call.numbers("pad"), Border::Circular); });
  table.add("aten::pad", pad);
  table.add("aten::pixel_shuffle", pixel_shuffle);
  table.add("aten::pixel_unshuffle", pixel_unshuffle);
  table.add({"aten::channel_shuffle", "aten::native_channel_shuffle"}, channel_shuffle);
  table.add("aten::im2col", im2col);
  table.add("aten::col2im", col2im);
}

const MappingGroup kImageLayout(add_image_layout);

}  // namespace
}  // namespace lockstep::aten

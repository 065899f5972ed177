#include "mappings/onnx/arguments.h"
#include "ops/resampling/compose.h"

namespace lockstep::onnx {
namespace {

using Taps = ops::ResizeTapsAttributes;
using Axes = std::vector<ops::AxisResize>;

/// What all axes have in common. Before opset 11 the coordinates are asymmetric, and nearest rounds down.
Taps common_taps(Call& call) {
  using Filter = Taps::Filter;
  using Coordinates = Taps::Coordinates;
  using Nearest = Taps::Nearest;
  Taps taps;
  taps.filter = choice<Filter>(call, "mode",
                               {{"nearest", Filter::Nearest},
                                {"linear", Filter::Linear},
                                {"cubic", Filter::Cubic},
                                {"bilinear", Filter::Linear}});
  taps.coordinates = choice<Coordinates>(call, "coordinate_transformation_mode",
                                         {{"asymmetric", Coordinates::Asymmetric},
                                          {"half_pixel", Coordinates::HalfPixel},
                                          {"half_pixel_symmetric", Coordinates::HalfPixelSymmetric},
                                          {"pytorch_half_pixel", Coordinates::PytorchHalfPixel},
                                          {"align_corners", Coordinates::AlignCorners},
                                          {"tf_half_pixel_for_nn", Coordinates::HalfPixelUnshifted},
                                          {"tf_crop_and_resize", Coordinates::Crop}});
  taps.nearest = choice<Nearest>(call, "nearest_mode",
                                 {{"floor", Nearest::Floor},
                                  {"ceil", Nearest::Ceil},
                                  {"round_prefer_floor", Nearest::HalfDown},
                                  {"round_prefer_ceil", Nearest::HalfUp}});
  taps.cubic_coefficient = call.optional_real("cubic_coeff_a").value_or(taps.cubic_coefficient);
  taps.antialias = is_set(call, "antialias");
  taps.exclude_outside = is_set(call, "exclude_outside");
  return taps;
}

void set_scales(Call& call, Value x, Axes& axes) {
  std::vector<Expr> scales = call.numbers("scales");
  if (call.declares("height_scale")) scales = {1.0, 1.0, call.number("height_scale"), call.number("width_scale")};
  require_count(call, "scales", scales.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    ops::check_that(call.graph(), gt(scales[i], 0), "the scales of a resize must be positive");
    Taps& taps = axes[i].taps;
    const Expr& size = x.size(axes[i].axis);
    const bool is_whole = scales[i].is_constant() && provably(eq(scales[i], to_int(scales[i])));
    // Before opset 19, corners are aligned by the size of the result, and from then on by that size before rounding.
    if (taps.coordinates != Taps::Coordinates::AlignCorners || call.opset() >= 19) taps.scale = scales[i];
    // The product is rounded to float32 first, so that 10 times 0.7 is 7.
    taps.output_size = is_whole ? size * to_int(scales[i]) : to_int(apply(RealFunction::Float32, size * scales[i]));
    // Opset 10 does not say how nearest rounds. ONNX Runtime rounds up when it shrinks.
    if (call.opset() < 11 && taps.filter == Taps::Filter::Nearest &&
        ops::decide(call.graph(), lt(scales[i], 1), "nearest rounds differently when it shrinks")) {
      taps.nearest = Taps::Nearest::Ceil;
    }
  }
}

void set_sizes(Call& call, Value x, Axes& axes) {
  const Shape sizes = call.sizes("sizes");
  require_count(call, "sizes", sizes.size(), axes.size());
  using Pick = Expr (*)(const Expr&, const Expr&);
  const auto pick = choice<Pick>(call, "keep_aspect_ratio_policy",
                                 {{"stretch", nullptr}, {"not_larger", min_of}, {"not_smaller", max_of}});
  std::optional<Expr> scale;
  for (size_t i = 0; pick != nullptr && i < axes.size(); ++i) {
    const Expr own = true_div(sizes[i], x.size(axes[i].axis));
    scale = scale ? pick(*scale, own) : own;
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].taps.scale = scale;
    axes[i].taps.output_size = scale ? to_int(*scale * x.size(axes[i].axis) + 0.5) : sizes[i];
  }
}

bool changes_nothing(const Taps& taps, const Expr& size) {
  return identical(taps.output_size, size) && (!taps.scale || provably(eq(*taps.scale, 1))) &&
         provably(eq(taps.crop_start, 0) && eq(taps.crop_end, 1));
}

Value resize(Call& call) {
  call.waive({"roi", "keep_aspect_ratio_policy"});
  const Value x = input(call);
  const Taps common = common_taps(call);
  Axes axes;
  for (const int64_t axis :
       call.has("axes") ? normalize_axes(call.integers("axes"), x.rank()) : axis_range(0, x.rank())) {
    axes.push_back({axis, common});
  }
  if (has_elements(call, "sizes")) {
    if (has_elements(call, "scales")) throw Error::bad_input("Resize takes `scales` or `sizes`, but not both");
    set_sizes(call, x, axes);
  } else {
    set_scales(call, x, axes);
  }
  if (common.coordinates == Taps::Coordinates::Crop) {
    const std::vector<Expr> region = call.numbers("roi");
    require_count(call, "roi", region.size(), 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].taps.crop_start = region[i];
      axes[i].taps.crop_end = region[axes.size() + i];
    }
  }
  std::erase_if(axes, [&](const ops::AxisResize& axis) { return changes_nothing(axis.taps, x.size(axis.axis)); });
  return ops::resize(x, axes, call.optional_real("extrapolation_value").value_or(0));
}

Value grid_sample(Call& call) {
  using Filter = ops::GridSampleOptions::Filter;
  using Padding = ops::GridSampleOptions::Padding;
  const ops::GridSampleOptions options{
      choice<Filter>(call, "mode",
                     {{"linear", Filter::Linear},
                      {"bilinear", Filter::Linear},
                      {"nearest", Filter::Nearest},
                      {"cubic", Filter::Cubic},
                      {"bicubic", Filter::Cubic}}),
      choice<Padding>(call, "padding_mode",
                      {{"zeros", Padding::Zeros}, {"border", Padding::Border}, {"reflection", Padding::Reflection}}),
      call.flag("align_corners")};
  const Value x = widened(input(call));
  return ops::to_dtype(ops::grid_sample(x, ops::to_dtype(input(call, 1), x.dtype()), options), input(call).dtype());
}

Value affine_grid(Call& call) {
  const Value theta = input(call);
  require_rank(call, theta, 3, 3);
  const Shape sizes = call.sizes("size");
  if (sizes.size() != 4 && sizes.size() != 5)
    throw Error::bad_input("AffineGrid takes 4 or 5 sizes, but it got {}", sizes);
  return ops::affine_grid(theta, sizes_between(sizes, 2, std::ssize(sizes)), call.flag("align_corners"));
}

void add_resampling(MappingTable& table) {
  table.add({"onnx::Resize", "onnx::Upsample"}, resize);
  table.add("onnx::GridSample", grid_sample);
  table.add("onnx::AffineGrid", affine_grid);
}

const MappingGroup kResampling(add_resampling);

}  // namespace
}  // namespace lockstep::onnx

#include <algorithm>
#include <array>
#include <cmath>

#include "mappings/aten/layers.h"
#include "mappings/aten/operands.h"
#include "mappings/source_tensor.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/pooling/ops.h"
#include "ops/resampling/compose.h"

namespace lockstep::aten {
namespace {

using Arithmetic = ops::ResizeTapsAttributes::Arithmetic;
using Coordinates = ops::ResizeTapsAttributes::Coordinates;
using Filter = ops::ResizeTapsAttributes::Filter;

struct Method {
  Filter filter = Filter::Linear;
  Coordinates coordinates = Coordinates::HalfPixel;
  bool antialias = false;
};

constexpr Method kNearest = {Filter::Nearest, Coordinates::Asymmetric};
constexpr Method kNearestExact = {Filter::Nearest, Coordinates::HalfPixelUnshifted};
constexpr Method kLinear = {Filter::Linear};
constexpr Method kCubic = {Filter::Cubic};

/// What one spatial axis becomes. A scale that is given places the samples, even where the size was rounded.
struct Target {
  Expr size;
  std::optional<Expr> scale;
};
using Targets = std::vector<Target>;

bool is_whole(const Expr& number) { return number.is_constant() && number.real() == std::floor(number.real()); }

Targets targets_of(Call& call, Value x, std::string_view sizes_name, std::string_view scales_name) {
  const int64_t rank = x.rank() - 2;
  const Shape sizes = call.sizes(sizes_name, rank);
  const std::vector<Expr> scales = call.numbers(scales_name, rank);
  if (rank < 1 || std::ssize(sizes) + std::ssize(scales) != rank) {
    throw Error::bad_input("{} needs a size or a scale for each spatial axis of {}", call.op(), x);
  }
  Targets targets;
  for (const Expr& size : sizes) targets.push_back({size});
  for (const Expr& scale : scales) {
    const Expr& size = x.size(2 + std::ssize(targets));
    targets.push_back({is_whole(scale) ? size * to_int(scale) : to_int(to_real(size) * scale), to_real(scale)});
  }
  return targets;
}

/// Whether PyTorch takes its second `nearest` kernel, as it does for small images and for channels-last ones.
Expr takes_second_kernel(const SourceTensor& x, const Targets& targets, const Expr& matters) {
  constexpr int64_t kLargestHalfPerimeter = 128;
  constexpr int64_t kFewestChannels = 4;
  const Shape& shape = x.type().shape;
  const Expr small = targets.size() == 2 ? le(targets[0].size + targets[1].size, kLargestHalfPerimeter) : false;
  const Expr is_open = matters && !small && ge(shape[1], kFewestChannels);
  if (provably(!is_open)) return small;
  const Expr is_known = x.is_layout_known ? x.layout_condition : false;
  if (!ops::decide(x.read().graph(), is_known || !is_open, "the nearest pixel depends on the image's strides", true)) {
    throw Error::unsupported("at these sizes the nearest pixel depends on the image's strides, which are not known")
        .add_line("Settle them with contiguous().");
  }
  if (x.is_plain()) return small;
  const MemoryFormat format = targets.size() == 2 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  return small || (ge(shape[1], kFewestChannels) && is_dense(shape, x.layout(), order_of(format, x.type().rank())));
}

/// That kernel works in float32, and ignores the scale of an axis that keeps or doubles its size.
void follow_second_kernel(const SourceTensor& x, const Targets& targets, ops::ResizeTapsAttributes& taps,
                          int64_t axis) {
  if (x.type().dtype == DType::F64 && ops::decide(x.read().graph(), takes_second_kernel(x, targets, true),
                                                  "PyTorch rounds coordinates by the image's size and strides")) {
    taps.arithmetic = Arithmetic::PytorchF32;
  }
  if (!taps.scale || is_whole(*taps.scale) || taps.coordinates != Coordinates::Asymmetric) return;
  const Expr keeps = eq(taps.output_size, x.type().size(axis));
  const Expr doubles = eq(taps.output_size, 2 * x.type().size(axis));
  const Expr second = takes_second_kernel(x, targets, keeps || doubles);
  taps.scale = choose(second && keeps, 1.0, choose(second && doubles, 2.0, *taps.scale));
}

Value resized(Call& call, Value x, const Method& method, const Targets& targets, bool align_corners) {
  if (method.filter != Filter::Nearest && !is_floating(x.dtype())) {
    throw Error::unsupported("{} of {} needs PyTorch's fixed-point arithmetic", call.op(), x);
  }
  std::vector<ops::AxisResize> axes;
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const Target& target = targets.at(axis - 2);
    ops::ResizeTapsAttributes taps = {
        .output_size = target.size,
        .scale = align_corners ? std::nullopt : target.scale,
        .filter = method.filter,
        .coordinates = align_corners ? Coordinates::AlignCorners : method.coordinates,
        .cubic_coefficient = method.antialias ? -0.5 : -0.75,
        .antialias = method.antialias,
        .exclude_outside = method.antialias,
        .arithmetic = x.dtype() == DType::F64 ? Arithmetic::PytorchF64 : Arithmetic::PytorchF32};
    if (method.filter == Filter::Nearest && targets.size() > 1)
      follow_second_kernel(*call.argument_at(0).tensor(), targets, taps, axis);
    axes.push_back({axis, taps});
  }
  return ops::resize(x, axes);
}

Mapping upsample(const Method& method) {
  return [method](Call& call) {
    const Value x = call.tensor(name_at(call, 0));
    Targets targets = targets_of(call, x, "output_size", "scale_factors");
    constexpr std::array<std::string_view, 3> kScales = {"scales_w", "scales_h", "scales_d"};
    for (size_t i = 0; i < std::min(targets.size(), kScales.size()); ++i) {
      const std::optional<Expr> scale = call.optional_number(targets.size() == 1 ? "scales" : kScales[i]);
      if (scale && !provably(le(*scale, 0))) targets[targets.size() - 1 - i].scale = scale;
    }
    return resized(call, x, method, targets, call.optional_flag("align_corners").value_or(false));
  };
}

/// TorchScript's own `interpolate`. Unlike Python's, it recomputes the scales from the sizes unless told not to.
Value scripted_interpolate(Call& call, const std::string& mode, bool align_corners) {
  const Value x = call.tensor("input");
  Targets targets = targets_of(call, x, "size", "scale_factor");
  if (call.optional_flag("recompute_scale_factor").value_or(true)) {
    for (Target& target : targets) target.scale.reset();
  }
  if (mode == "area") {
    Shape sizes;
    for (const Target& target : targets) sizes.push_back(target.size);
    return ops::average_pool(x, {.output_size = sizes});
  }
  if (mode == "nearest" || mode == "nearest-exact") {
    return resized(call, x, mode == "nearest" ? kNearest : kNearestExact, targets, false);
  }
  if (mode != "bicubic" && !mode.ends_with("linear"))
    throw Error::bad_input("{} has the unknown mode '{}'", call.op(), mode);
  return resized(call, x, mode == "bicubic" ? kCubic : kLinear, targets, align_corners);
}

Value grid_sampler(Call& call) {
  using Options = ops::GridSampleOptions;
  constexpr std::array kFilters = {Options::Filter::Linear, Options::Filter::Nearest, Options::Filter::Cubic};
  constexpr std::array kPaddings = {Options::Padding::Zeros, Options::Padding::Border, Options::Padding::Reflection};
  const auto choice = [&](const auto& choices, std::string_view name) {
    const int64_t code = call.integer(name);
    if (code < 0 || code >= std::ssize(choices))
      throw Error::bad_input("{} has the unknown {} {}", call.op(), name, code);
    return choices[code];
  };
  return ops::grid_sample(
      call.tensor("input"), call.tensor("grid"),
      {choice(kFilters, "interpolation_mode"), choice(kPaddings, "padding_mode"), call.flag("align_corners")});
}

Value affine_grid(Call& call) {
  const Shape sizes = call.sizes("size");
  if (sizes.size() < 3) throw Error::bad_input("{} takes the sizes of a batch of images, but got {}", call.op(), sizes);
  return ops::affine_grid(call.tensor("theta"), Shape(sizes.begin() + 2, sizes.end()), call.flag("align_corners"));
}

void add_interpolation(MappingTable& table) {
  table.declare(Trait::Kink, {"aten::grid_sampler", "aten::grid_sampler_2d", "aten::grid_sampler_3d"});

  table.add({"aten::upsample_nearest1d", "aten::upsample_nearest2d", "aten::upsample_nearest3d"}, upsample(kNearest));
  table.add({"aten::_upsample_nearest_exact1d", "aten::_upsample_nearest_exact2d", "aten::_upsample_nearest_exact3d"},
            upsample(kNearestExact));
  table.add({"aten::upsample_linear1d", "aten::upsample_bilinear2d", "aten::upsample_trilinear3d"}, upsample(kLinear));
  table.add("aten::upsample_bicubic2d", upsample(kCubic));
  table.add("aten::_upsample_bilinear2d_aa", upsample({.filter = Filter::Linear, .antialias = true}));
  table.add("aten::_upsample_bicubic2d_aa", upsample({.filter = Filter::Cubic, .antialias = true}));
  table.add("aten::_upsample_lanczos2d_aa", upsample({.filter = Filter::Lanczos, .antialias = true}));
  table.add({"aten::__interpolate", "aten::__upsample"}, [](Call& call) {
    return scripted_interpolate(call, call.text("mode"), call.optional_flag("align_corners").value_or(false));
  });
  table.add("aten::__upsample_nearest", [](Call& call) { return scripted_interpolate(call, "nearest", false); });
  table.add("aten::__upsample_bilinear", [](Call& call) { return scripted_interpolate(call, "bilinear", true); });
  table.add({"aten::grid_sampler", "aten::grid_sampler_2d", "aten::grid_sampler_3d"}, grid_sampler);
  table.add("aten::affine_grid_generator", affine_grid);
}

const MappingGroup kInterpolation(add_interpolation);

}  // namespace
}  // namespace lockstep::aten

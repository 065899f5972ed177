#include "ops/pooling/geometry.h"

namespace lockstep::ops {
namespace {

using Padding = AveragePoolAttributes::Padding;

void require_consistent(const Node& node, const AveragePoolAttributes& a) {
  const int kinds = int{!a.kernel_size.empty()} + int{!a.output_size.empty()} + int{a.global};
  require(node, kinds == 1, "needs exactly one of kernel_size, output_size and global, but got {} of them", kinds);
  const bool pads = !a.pads_before.empty() || !a.pads_after.empty() || a.ceil_mode;
  const bool slides = pads || !a.strides.empty() || !a.dilations.empty() || a.padding != Padding::Explicit;
  require(node, !slides || !a.kernel_size.empty(),
          "takes strides, padding, dilations and ceil_mode only with kernel_size");
  require(node, !pads || a.padding == Padding::Explicit, "takes pads and ceil_mode only where padding is explicit");
  require(node, a.divisor != 0, "cannot divide by 0");
}

/// Settles the padding of one axis, and gives the number of its windows.
Expr slide(const Node& node, const AveragePoolAttributes& attributes, PoolWindows& windows, size_t i) {
  const Expr& size = windows.input.spatial[i];
  const Expr& stride = windows.strides[i];
  const Expr span = (windows.kernel[i] - 1) * windows.dilations[i] + 1;
  if (attributes.padding == Padding::Same || attributes.padding == Padding::SameLower) {
    const Expr count = ceil_div(size, stride);
    const Expr total = max_of((count - 1) * stride + span - size, 0);
    windows.before[i] = attributes.padding == Padding::Same ? floor_div(total, 2) : ceil_div(total, 2);
    windows.after[i] = total - windows.before[i];
    return count;
  }
  const Expr slack = size + windows.before[i] + windows.after[i] - span;
  Expr count = floor_div(slack, stride) + 1;
  if (attributes.ceil_mode) {
    count = ceil_div(slack, stride) + 1;
    // The last window starts less than a stride beyond `slack`, which is often short of the padding at all sizes.
    if (!provably(le(windows.after[i] + stride, span))) {
      count = choose(ge((count - 1) * stride, size + windows.before[i]), count - 1, count);
    }
  }
  require(node, ge(count, 1), "has a window that spans {}, but its input {} is padded to only {} there", span,
          node.input(), slack + span);
  return count;
}

}  // namespace

AveragePoolAttributes pool_attributes(const Node& node) {
  const auto windows_of = [](const auto& a) -> AveragePoolAttributes {
    return {a.kernel_size, a.strides,     a.pads_before, a.pads_after,   a.dilations, static_cast<Padding>(a.padding),
            a.ceil_mode,   a.output_size, a.global,      a.channels_last};
  };
  if (&node.op() == &average_pool_op()) return AveragePoolAttributes::of(node);
  if (&node.op() == &max_pool_op()) return windows_of(MaxPoolAttributes::of(node));
  const auto unpool = AverageUnpoolAttributes::of(node);
  AveragePoolAttributes attributes = windows_of(unpool);
  attributes.count_include_pad = unpool.count_include_pad;
  attributes.divisor = unpool.divisor;
  return attributes;
}

PoolWindows PoolWindows::of(const Node& node) {
  const AveragePoolAttributes attributes = pool_attributes(node);
  require_consistent(node, attributes);
  PoolWindows windows = {.input = require_image(node, node.input(), attributes.channels_last),
                         .channels_last = attributes.channels_last};
  const int64_t rank = windows.input.rank();
  const auto list = [&](std::string_view name, const Shape& given, int64_t least) {
    const Shape entries = per_axis(node, name, given, rank, least);
    require_at_least(node, name, entries, least);
    return entries;
  };
  if (&node.op() == &average_unpool_op()) {
    windows.input.spatial = list("input_size", AverageUnpoolAttributes::of(node).input_size, 1);
  }
  require_at_least(node, "spatial sizes", windows.input.spatial, 1);
  windows.output = windows.input;
  windows.kernel = attributes.global ? windows.input.spatial : list("kernel_size", attributes.kernel_size, 1);
  windows.strides = attributes.strides.empty() ? windows.kernel : list("strides", attributes.strides, 1);
  windows.dilations = list("dilations", to_shape(attributes.dilations), 1);
  windows.before = list("pads_before", attributes.pads_before, 0);
  windows.after = list("pads_after", attributes.pads_after, 0);
  if (!attributes.output_size.empty()) {
    windows.kernel.assign(rank, 0);
    windows.output.spatial = list("output_size", attributes.output_size, 0);
    return windows;
  }
  for (int64_t i = 0; i < rank; ++i) {
    windows.output.spatial[i] = attributes.global ? Expr(1) : slide(node, attributes, windows, i);
  }
  return windows;
}

PoolGeometry PoolGeometry::of(const Node& node) {
  const AveragePoolAttributes attributes = pool_attributes(node);
  const PoolWindows windows = PoolWindows::of(node);
  PoolGeometry geometry = {.batch = windows.input.batch.integer(),
                           .channels = windows.input.channels.integer(),
                           .rank = windows.input.rank(),
                           .channels_last = windows.channels_last,
                           .count_include_pad = attributes.count_include_pad,
                           .divisor = attributes.divisor.value_or(0)};
  for (int64_t i = 0; i < geometry.rank; ++i) {
    geometry.axes[kSpatialAxes - geometry.rank + i] = {.input = windows.input.spatial[i].integer(),
                                                       .output = windows.output.spatial[i].integer(),
                                                       .kernel = windows.kernel[i].integer(),
                                                       .stride = windows.strides[i].integer(),
                                                       .dilation = windows.dilations[i].integer(),
                                                       .before = windows.before[i].integer(),
                                                       .after = windows.after[i].integer()};
  }
  return geometry;
}

FractionalGeometry FractionalGeometry::of(const Node& node) {
  constexpr std::array kRoundings = {DType::F16, DType::BF16, DType::F32, DType::F64};
  const auto attributes = FractionalMaxPoolAttributes::of(node);
  const Dims input = node.input().dims();
  const Dims output = node.output().dims();
  FractionalGeometry geometry = {.batch = input[0],
                                 .channels = input[1],
                                 .rank = std::ssize(input) - 2,
                                 .rounding = kRoundings.at(static_cast<size_t>(attributes.rounding))};
  const Dims kernel = to_dims(per_axis(node, "kernel_size", attributes.kernel_size, geometry.rank, 0));
  for (int64_t i = 0; i < geometry.rank; ++i) {
    geometry.axes[kSpatialAxes - geometry.rank + i] = {input[2 + i], output[2 + i], kernel[i]};
  }
  return geometry;
}

}  // namespace lockstep::ops

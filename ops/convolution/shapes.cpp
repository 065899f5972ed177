#include "ops/convolution/geometry.h"
#include "ops/convolution/rules.h"

namespace lockstep::ops {
namespace {

ImageShape require_operands(const Node& node, bool channels_last) {
  require_same_dtype(node, node.inputs());
  const ImageShape image = require_image(node, node.input(), channels_last);
  require_rank(node, node.input(1), node.input().rank());
  return image;
}

void require_channels(const Node& node, const ImageShape& image, const Expr& wanted) {
  require(node, eq(image.channels, wanted), "takes {} input channels here, but its input {} has {}", wanted,
          node.input(), image.channels);
}

void require_divisible(const Node& node, const Expr& channels, int64_t groups) {
  require(node, eq(mod(channels, groups), 0), "cannot split {} channels into {} groups", channels, groups);
}

Shape window_counts(const Node& node, const ConvWindows& windows, const Shape& sizes) {
  Shape counts;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Expr padded = sizes[i] + windows.before[i] + windows.after[i];
    require(node, ge(padded, windows.span(i)),
            "has a window that spans {}, but its input {} is padded to only {} there", windows.span(i), node.input(),
            padded);
    counts.push_back(floor_div(padded - windows.span(i), windows.strides[i]) + 1);
  }
  return counts;
}

TensorTypes result(const Node& node, const ImageShape& image, bool channels_last) {
  if (node.input(2)) require_shape(node, node.input(2), {image.channels});
  return {{node.input().dtype(), image.laid_out(channels_last)}};
}

}  // namespace

TensorTypes conv_shape(const Node& node, const ConvAttributes& attributes) {
  const ImageShape image = require_operands(node, attributes.channels_last);
  const ConvWindows windows = ConvWindows::of(node);
  const Value weight = node.input(1);
  require_channels(node, image, weight.size(1) * windows.groups);
  require_divisible(node, weight.size(0), windows.groups);
  return result(node, {image.batch, weight.size(0), window_counts(node, windows, image.spatial)},
                windows.channels_last);
}

TensorTypes conv_transpose_shape(const Node& node, const ConvTransposeAttributes& attributes) {
  const ImageShape image = require_operands(node, attributes.channels_last);
  const ConvWindows windows = ConvWindows::of(node);
  const Value weight = node.input(1);
  require_channels(node, image, weight.size(0));
  require_divisible(node, weight.size(0), windows.groups);
  require_at_least(node, "spatial sizes", image.spatial, 1);
  Shape sizes;
  for (int64_t i = 0; i < image.rank(); ++i) {
    sizes.push_back(windows.cover(i, image.spatial[i]) - windows.before[i] - windows.after[i]);
  }
  require_at_least(node, "output sizes", sizes, 0);
  return result(node, {image.batch, weight.size(1) * windows.groups, sizes}, windows.channels_last);
}

TensorTypes conv_weight_gradient_shape(const Node& node, const ConvWeightGradientAttributes& attributes) {
  const ImageShape image = require_operands(node, attributes.channels_last);
  const ConvWindows windows = ConvWindows::of(node);
  const Expr outputs = ImageShape::of(node.input(1), windows.channels_last).channels;
  require_divisible(node, image.channels, windows.groups);
  require_divisible(node, outputs, windows.groups);
  const ImageShape upstream = {image.batch, outputs, window_counts(node, windows, image.spatial)};
  require_shape(node, node.input(1), upstream.laid_out(windows.channels_last));
  const ImageShape weight = {outputs, floor_div(image.channels, windows.groups), windows.kernel};
  return {{node.input().dtype(), weight.laid_out(false)}};
}

}  // namespace lockstep::ops

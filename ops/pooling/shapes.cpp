#include "ops/pooling/geometry.h"
#include "ops/pooling/rules.h"

namespace lockstep::ops {
namespace {

TensorTypes values_and_indices(Value x, const Shape& shape) { return {{x.dtype(), shape}, {DType::I64, shape}}; }

void require_samples(const Node& node, const FractionalMaxPoolAttributes& attributes, const ImageShape& image) {
  const Value samples = node.input(1);
  require(node, static_cast<bool>(samples) != attributes.random_u.has_value(), "needs either samples or random_u");
  if (const std::optional<double> u = attributes.random_u) {
    require(node, *u > 0 && *u < 1, "needs a random_u between 0 and 1, but got {}", *u);
    return;
  }
  require(node, is_floating(samples.dtype()), "takes floats as samples, but got {}", samples);
  if (samples.rank() > 0) require_shape(node, samples, {image.batch, image.channels, image.rank()});
}

Shape fractional_sizes(const Node& node, const FractionalMaxPoolAttributes& attributes, const ImageShape& image) {
  require(node, attributes.output_size.empty() != attributes.output_ratio.empty(),
          "needs either output_size or output_ratio");
  if (attributes.output_ratio.empty()) return per_axis(node, "output_size", attributes.output_size, image.rank(), 1);
  const Shape ratios(attributes.output_ratio.begin(), attributes.output_ratio.end());
  Shape sizes = per_axis(node, "output_ratio", ratios, image.rank(), 1);
  for (int64_t i = 0; i < image.rank(); ++i) {
    require(node, gt(sizes[i], 0) && le(sizes[i], 1), "needs an output_ratio in (0, 1], but got {}", ratios);
    sizes[i] = to_int(image.spatial[i] * sizes[i]);
  }
  return sizes;
}

}  // namespace

TensorTypes max_pool_shape(const Node& node, const MaxPoolAttributes& attributes) {
  return values_and_indices(node.input(), PoolWindows::of(node).output.laid_out(attributes.channels_last));
}

TensorTypes average_pool_shape(const Node& node, const AveragePoolAttributes& attributes) {
  return {{node.input().dtype(), PoolWindows::of(node).output.laid_out(attributes.channels_last)}};
}

TensorTypes average_unpool_shape(const Node& node, const AverageUnpoolAttributes& attributes) {
  const PoolWindows windows = PoolWindows::of(node);
  require_shape(node, node.input(), windows.output.laid_out(attributes.channels_last));
  return {{node.input().dtype(), windows.input.laid_out(attributes.channels_last)}};
}

TensorTypes fractional_max_pool_shape(const Node& node, const FractionalMaxPoolAttributes& attributes) {
  const ImageShape image = require_image(node, node.input(), false);
  require_samples(node, attributes, image);
  const Shape sizes = fractional_sizes(node, attributes, image);
  const Shape kernel = per_axis(node, "kernel_size", attributes.kernel_size, image.rank(), 1);
  require_at_least(node, "output sizes", sizes, 1);
  require_at_least(node, "kernel_size", kernel, 1);
  for (int64_t i = 0; i < image.rank(); ++i) {
    require(node, le(sizes[i] + kernel[i] - 1, image.spatial[i]),
            "cannot fit {} windows of {} into an axis of {} in {}", sizes[i], kernel[i], image.spatial[i],
            node.input());
  }
  return values_and_indices(node.input(), ImageShape{image.batch, image.channels, sizes}.laid_out(false));
}

}  // namespace lockstep::ops

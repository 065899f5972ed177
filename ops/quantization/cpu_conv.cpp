// Rows are the windows of an image whose channels come last, read where they lie.
#include <cstring>

#include "ops/build.h"
#include "ops/convolution/geometry.h"
#include "ops/convolution/ops.h"
#include "ops/quantization/cpu_product.h"

namespace lockstep::cpu {
namespace {

using ops::ConvGeometry;
using ops::WindowAxis;

ops::ConvAttributes windows_of(const Node& node) {
  return node.is("integer_conv") ? ops::same_windows<ops::ConvAttributes>(ops::IntegerConvAttributes::of(node))
                                 : ops::same_windows<ops::ConvAttributes>(ops::FusedIntegerConvAttributes::of(node));
}

ConvGeometry geometry_of(const Node& node) {
  Graph graph;
  const auto stand_in = [&](Value operand) { return graph.parameter({DType::I32, operand.shape()}); };
  return ConvGeometry::of(
      *ops::conv(stand_in(node.input(0)), stand_in(node.input(1)), Value(), windows_of(node)).producer());
}

Kernel with_channels_last(const Request& request) {
  const Node& node = request.node;
  const auto& declared = node.op().attributes;
  Attributes attributes = node.attributes();
  attributes[std::ranges::find(declared, "channels_last", &AttributeDef::name) - declared.begin()].items = {true};
  return compose(request, [&](Values inputs) {
    inputs[0] = ops::move_axis(inputs[0], 1, -1);
    return Values{ops::move_axis(inputs[0].graph().add(node.op(), inputs, attributes).output(), -1, 1)};
  });
}

int64_t padded_size(const WindowAxis& axis) { return axis.before + axis.input + axis.after; }

/// Copies the image into one that has its padding, line by line.
void stage_image(const KernelCall& call, const ConvGeometry& geometry, const Threads& threads, uint8_t* staged) {
  const WindowAxis& deep = geometry.axes[0];
  const WindowAxis& down = geometry.axes[1];
  const WindowAxis& across = geometry.axes[2];
  const int64_t channels = geometry.input_channels;
  const int64_t line_bytes = padded_size(across) * channels;
  const Range inside = {std::clamp<int64_t>(across.before, 0, padded_size(across)),
                        std::clamp<int64_t>(across.before + across.input, 0, padded_size(across))};
  const int zero = unsigned_zero(call);
  threads.split(
      geometry.batch * padded_size(deep) * padded_size(down), line_bytes / kQuad + 1, [&](Range lines, int /*thread*/) {
        for (int64_t line = lines.begin; line < lines.end; ++line) {
          uint8_t* const y = staged + line * line_bytes;
          const int64_t plane = line / padded_size(down);
          const int64_t d = plane % padded_size(deep) - deep.before;
          const int64_t h = line % padded_size(down) - down.before;
          if (d < 0 || d >= deep.input || h < 0 || h >= down.input || inside.size() == 0) {
            std::memset(y, zero, line_bytes);
            continue;
          }
          const int64_t source = ((plane / padded_size(deep) * deep.input + d) * down.input + h) * across.input;
          std::memset(y, zero, inside.begin * channels);
          copy_unsigned(call, (source + inside.begin - across.before) * channels, inside.size() * channels,
                        y + inside.begin * channels);
          std::memset(y + inside.end * channels, zero, line_bytes - inside.end * channels);
        }
      });
}

/// Each of `places`, followed by `count - 1` more that lie `step` apart.
Dims repeated(const Dims& places, int64_t count, int64_t step) {
  Dims more;
  more.reserve(places.size() * count);
  for (const int64_t place : places) {
    for (int64_t i = 0; i < count; ++i) more.push_back(place + i * step);
  }
  return more;
}

}  // namespace

Kernel integer_conv_kernel(const Request& request) {
  if (code_loops() == nullptr) return {};
  const ConvGeometry geometry = geometry_of(request.node);
  if (!geometry.channels_last) return with_channels_last(request);
  const int64_t inputs = geometry.input_channels / geometry.groups;
  const int64_t outputs = geometry.output_channels / geometry.groups;
  const bool is_depthwise = geometry.groups > 1 && inputs == 1 && outputs == 1;
  IntegerProduct product = {.run_length = inputs,
                            .columns = is_depthwise ? geometry.groups : outputs,
                            .y_stride = geometry.output_channels,
                            .is_depthwise = is_depthwise,
                            .weight_places = repeated(axis_range(0, geometry.taps()), inputs, geometry.taps()),
                            .column_stride = inputs * geometry.taps()};
  for (int64_t group = 0; group < (is_depthwise ? 1 : geometry.groups); ++group)
    product.parts.push_back({.x = group * inputs, .y = group * outputs, .matrix = group, .channel = group * outputs});

  Dims sizes = {geometry.batch};
  for (const WindowAxis& axis : geometry.axes) sizes.push_back(padded_size(axis));
  sizes.push_back(geometry.input_channels);
  const Dims strides = dense_strides(sizes);
  product.starts = repeated({0}, geometry.batch, strides[0]);
  for (int64_t i = 0; i < ops::kSpatialAxes; ++i) {
    const WindowAxis& axis = geometry.axes[i];
    product.starts = repeated(product.starts, axis.output, axis.stride * strides[i + 1]);
    if (i == ops::kSpatialAxes - 1 && geometry.groups == 1 && axis.dilation == 1) {
      product.run_length *= axis.kernel;
    } else {
      product.runs = repeated(product.runs, axis.kernel, axis.dilation * strides[i + 1]);
    }
  }
  product.weight_layout = format_text("windows {} {}", geometry.groups, product.run_length);

  const bool is_padded =
      std::ranges::any_of(geometry.axes, [](const WindowAxis& axis) { return axis.before != 0 || axis.after != 0; });
  const bool overreads = is_depthwise ? geometry.groups % code_loops()->lanes != 0 : product.run_length % kQuad != 0;
  if (is_padded || overreads || request.dtype() == DType::I8) {
    product.staged_bytes = element_count(sizes) + code_loops()->lanes;
    product.stage = [geometry, threads = request.threads](const KernelCall& call, uint8_t* staged) {
      stage_image(call, geometry, threads, staged);
    };
  }
  return integer_product_kernel(request, std::move(product));
}

}  // namespace lockstep::cpu

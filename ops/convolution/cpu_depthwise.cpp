#include "ops/convolution/cpu.h"
#include "ops/cpu/product.h"

namespace lockstep::cpu {
namespace {

using Sources = std::vector<DepthwiseRow::Source>;

/// The input rows that the windows of an output row meet. Rows count through the whole batch.
void find_sources(const ops::ConvGeometry& geometry, int64_t row, const float* x, const float* weights,
                  Sources& sources) {
  const auto& [deep, high, wide] = geometry.axes;
  const int64_t layer = row / high.output;
  const int64_t channels = geometry.input_channels;
  sources.clear();
  for (int64_t i = 0; i < deep.kernel; ++i) {
    const int64_t d = layer % deep.output * deep.stride + i * deep.dilation - deep.before;
    if (d < 0 || d >= deep.input) continue;
    for (int64_t j = 0; j < high.kernel; ++j) {
      const int64_t h = row % high.output * high.stride + j * high.dilation - high.before;
      if (h < 0 || h >= high.input) continue;
      const int64_t source = (layer / deep.output * deep.input + d) * high.input + h;
      sources.push_back({x + source * wide.input * channels, weights + (i * high.kernel + j) * wide.kernel * channels});
    }
  }
}

}  // namespace

Kernel depthwise_conv(const Request& request, const FusedConv& conv) {
  const ops::ConvGeometry& geometry = conv.geometry;
  const VectorKernels* vectors = request.vectors;
  const int64_t channels = geometry.input_channels;
  const int64_t group = channels / geometry.groups;
  const int64_t taps = geometry.taps();
  const bool is_narrow = (geometry.groups > 1 || channels == 1) && vectors->lanes / 2 % group == 0;
  if (geometry.output_channels != channels || !is_narrow || (group > 1 && taps == 1)) return {};

  ScratchLayout layout;
  const auto pack = [=](const float* weight, float* packed) {
    if (group == 1) return vectors->transpose(weight, taps, packed, channels, channels, taps);
    for (int64_t turn = 0; turn < group; ++turn) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t input = channel % group;
        const float* source = weight + ((channel - input + (input + turn) % group) * group + input) * taps;
        for (int64_t tap = 0; tap < taps; ++tap) packed[(turn * taps + tap) * channels + channel] = source[tap];
      }
    }
  };
  const PackedWeight weight(request, ops::kWeight, "depthwise", group * taps * channels, pack, layout);
  const auto run = [=, threads = request.threads](const KernelCall& call) {
    const float* weights = weight.in(call);
    const Epilogue epilogue = epilogue_of(call, conv.activation);
    const ops::WindowAxis& wide = geometry.axes[2];
    const int64_t line = wide.output * channels;
    threads.split(call.output().count() / line, line * divide_up(group * taps, 4), [&](Range rows, int /*thread*/) {
      Sources sources;
      sources.reserve(taps / wide.kernel);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        find_sources(geometry, row, call.input().data<float>(), weights, sources);
        vectors->depthwise({sources, channels, wide.input, wide.output, wide.kernel, wide.stride, wide.dilation,
                            wide.before, call.output().data<float>() + row * line, epilogue.from(0, row * line), group,
                            taps * channels});
      }
    });
  };
  return {run, layout.bytes(), "depthwise"};
}

}  // namespace lockstep::cpu

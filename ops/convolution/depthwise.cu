// Half-precision depthwise convolutions with their channels last. A thread has two channels of a small tile of
// places, so that it loads and converts each element once for many taps.

#include "ops/cuda/arranged_weight.h"
#include "ops/cuda/convolution.h"
#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/launch.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kTileHeight = 2;
constexpr int kTileWidth = 8;

/// Sizes are x for the width and y for the height. Offsets count pairs of channels.
struct Depthwise {
  const uint32_t* image;
  /// As [taps, channels].
  const uint32_t* weight;
  const uint32_t* residual;
  uint32_t* features;
  int count;
  SmallDivisor pairs;
  SmallDivisor tiles_across;
  SmallDivisor tiles_down;
  int2 input;
  int2 output;
  int2 before;
  Elements<float> scale;
  Elements<float> bias;
  HalfActivation activation;
};

template <typename Stored, int Side, int Stride>
__global__ void __launch_bounds__(kThreads, 4) tile_kernel(const __grid_constant__ Depthwise plan) {
  using Pair = Pack<float, 2>;
  constexpr int kSpanWidth = (kTileWidth - 1) * Stride + Side;
  constexpr int kSpanHeight = (kTileHeight - 1) * Stride + Side;
  if (thread_number() >= plan.count) return;
  int entry = static_cast<int>(thread_number());
  const int pairs = plan.pairs.value();
  const int pair = plan.pairs.peel(entry);
  const int x = plan.tiles_across.peel(entry) * kTileWidth;
  const int y = plan.tiles_down.peel(entry) * kTileHeight;
  const int left = x * Stride - plan.before.x;
  const int top = y * Stride - plan.before.y;

  Pack<float, 2 * kTileWidth> sums[kTileHeight] = {};
  Pair taps[Side][Side];
  const int corner = ((entry * plan.input.y + top) * plan.input.x + left) * pairs + pair;
#pragma unroll
  for (int h = 0; h < kSpanHeight; ++h) {
    const unsigned width = static_cast<unsigned>(top + h) < plan.input.y ? plan.input.x : 0;
    const uint32_t* const row = plan.image + (corner + h * plan.input.x * pairs);
    Pair values[kSpanWidth];
#pragma unroll
    for (int w = 0; w < kSpanWidth; ++w)
      values[w] = widened_pair<Stored>(static_cast<unsigned>(left + w) < width ? __ldg(row + w * pairs) : 0);
#pragma unroll
    for (int w = 0; w < Side; ++w) {
      if (h < Side) taps[h][w] = widened_pair<Stored>(__ldg(plan.weight + pair + (h * Side + w) * pairs));
#pragma unroll
      for (int down = 0; down < kTileHeight; ++down) {
        const int tap_row = h - down * Stride;
        if (tap_row < 0 || tap_row >= Side) continue;
#pragma unroll
        for (int i = 0; i < 2 * kTileWidth; ++i)
          sums[down][i] = fmaf(values[i / 2 * Stride + w][i % 2], taps[tap_row][w][i % 2], sums[down][i]);
      }
    }
  }

  const Pair scale = plan.scale ? plan.scale.load<2>(2 * pair) : Pair{1, 1};
  const Pair bias = plan.bias ? plan.bias.load<2>(2 * pair) : Pair{};
#pragma unroll
  for (int down = 0; down < kTileHeight; ++down) {
    const int width = y + down < plan.output.y ? plan.output.x - x : 0;
    const int first = ((entry * plan.output.y + y + down) * plan.output.x + x) * pairs + pair;
    auto results = sums[down];
    for (int i = 0; i < 2 * kTileWidth; ++i) results[i] = fmaf(results[i], scale[i % 2], bias[i % 2]);
    if (plan.residual != nullptr) {
#pragma unroll
      for (int w = 0; w < kTileWidth; ++w) {
        const Pair residual = widened_pair<Stored>(w < width ? plan.residual[first + w * pairs] : 0);
        for (int i = 0; i < 2; ++i) results[2 * w + i] += residual[i];
      }
    }
    results = plan.activation.out_of_line(results);
#pragma unroll
    for (int w = 0; w < kTileWidth; ++w) {
      if (w < width) plan.features[first + w * pairs] = rounded_pair<Stored>(results[2 * w], results[2 * w + 1]);
    }
  }
}

/// Null where there is none.
template <typename Stored>
auto kernel_for(int64_t side, int64_t stride) -> void (*)(Depthwise) {
  if (side == 7 && stride == 1) return tile_kernel<Stored, 7, 1>;
  if (side == 5 && stride <= 2) return stride == 1 ? tile_kernel<Stored, 5, 1> : tile_kernel<Stored, 5, 2>;
  if (side == 3 && stride <= 2) return stride == 1 ? tile_kernel<Stored, 3, 1> : tile_kernel<Stored, 3, 2>;
  return nullptr;
}

int2 both(const ops::ConvGeometry& geometry, int64_t ops::WindowAxis::* field) {
  return {static_cast<int>(geometry.axes[2].*field), static_cast<int>(geometry.axes[1].*field)};
}

}  // namespace

ConvMethod tiled_depthwise_convolution(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup) {
  const ops::ConvGeometry& geometry = problem.geometry;
  const ops::WindowAxis& rows = geometry.axes[1];
  const ops::WindowAxis& columns = geometry.axes[2];
  if (!is_half(problem.dtype) || !geometry.channels_last || geometry.groups % 2 != 0 || rows.stride != columns.stride)
    return {};
  const auto kernel = visit_half(
      problem.dtype, [&]<typename Stored>(Stored) { return kernel_for<Stored>(depthwise_side(problem), rows.stride); });
  const int64_t across = ceil_div(columns.output, kTileWidth);
  const int64_t down = ceil_div(rows.output, kTileHeight);
  const int64_t count = geometry.batch * down * across * geometry.groups / 2;
  if (kernel == nullptr) return {};

  ScratchPlan scratch;
  const Value weight = setup.node.input(1);
  const ArrangedWeight arranged(gpu, setup.weights, weight, strides_in_order(weight.dims(), {1, 2, 3, 0}), scratch);
  const auto run = [=, &gpu](const ConvTensors& tensors, const Epilogue& epilogue, void* memory) {
    const Depthwise plan{.image = tensors.image.data<uint32_t>(),
                         .weight = static_cast<const uint32_t*>(arranged.address(gpu, tensors.weight, memory)),
                         .residual = epilogue.residual.data<uint32_t>(),
                         .features = tensors.features.data<uint32_t>(),
                         .count = static_cast<int>(count),
                         .pairs = SmallDivisor(geometry.groups / 2),
                         .tiles_across = SmallDivisor(across),
                         .tiles_down = SmallDivisor(down),
                         .input = both(geometry, &ops::WindowAxis::input),
                         .output = both(geometry, &ops::WindowAxis::output),
                         .before = both(geometry, &ops::WindowAxis::before),
                         .scale = Elements<float>(epilogue.scale),
                         .bias = Elements<float>(epilogue.bias),
                         .activation = HalfActivation(epilogue.activation)};
    launch(gpu, kernel, {ceil_div(count, kThreads), kThreads}, plan);
  };
  return {run, scratch.bytes(), "depthwise", arranged.is_packed()};
}

}  // namespace lockstep::cuda

// Averages in windows of up to 3x3x3, in two steps: a thread adds up four neighbouring columns of the lines that a row
// of windows covers, and then each window adds up its columns. That takes a sixth of the loads.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/pooling/windows.cuh"

namespace lockstep::cuda {
namespace {

/// Rows of windows, which are the lines of the result along its last axis.
struct RowSums {
  Windows windows;
  /// Of four elements, in a line of `x`.
  SmallDivisor packs;
  SmallDivisor outputs[kSpatialAxes];
  int inputs[kSpatialAxes];
  int rows;
  int rows_per_block;
};

__global__ void __launch_bounds__(kBlock)
    row_sums_kernel(const __grid_constant__ RowSums plan, const float* x, float* y) {
  float* const columns = shared_memory<float>();
  const int first_row = blockIdx.x * plan.rows_per_block;
  const int rows = min(plan.rows_per_block, plan.rows - first_row);
  float* const divisors = columns + plan.rows_per_block * plan.inputs[2];
  const int first_entries[] = {0, plan.outputs[0].value(), plan.outputs[0].value() + plan.outputs[1].value()};
#pragma unroll 1
  for (int item = threadIdx.x; item < rows * plan.packs.value(); item += kBlock) {
    const auto [row, pack] = plan.packs.divide(item);
    int plane = first_row + row;
    const int row_entry = first_entries[1] + plan.outputs[1].peel(plane);
    const int depth_entry = plan.outputs[0].peel(plane);
    const Span depth = plan.windows.spans[depth_entry];
    const Span lines = plan.windows.spans[row_entry];
    const float* const corner =
        x + ((plane * plan.inputs[0] + depth.start) * plan.inputs[1] + lines.start) * plan.inputs[2] + 4 * pack;
    Pack<float> taps[9] = {};
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
      if (tap / 3 < depth.count && tap % 3 < lines.count)
        taps[tap] = load_pack<4>(corner + (tap / 3 * plan.inputs[1] + tap % 3) * plan.inputs[2]);
    }
    if (pack == 0)
      divisors[row] = static_cast<float>(plan.windows.divisors[depth_entry] * plan.windows.divisors[row_entry]);
    Pack<float> sums{};
    for (const Pack<float>& tap : taps) {
      for (int i = 0; i < 4; ++i) sums[i] += tap[i];
    }
    store_pack(columns + 4 * item, sums);
  }
  __syncthreads();
#pragma unroll 2
  for (int item = threadIdx.x; item < rows * plan.outputs[2].value(); item += kBlock) {
    const auto [row, window] = plan.outputs[2].divide(item);
    const Span span = plan.windows.spans[first_entries[2] + window];
    float sum = 0;
    for (int i = 0; i < 3; ++i) sum += i < span.count ? columns[row * plan.inputs[2] + span.start + i] : 0;
    const auto divisor = static_cast<float>(plan.windows.divisors[first_entries[2] + window]);
    y[first_row * plan.outputs[2].value() + item] = sum / (divisors[row] * divisor);
  }
}

/// Of all rows of a block together.
constexpr int64_t kRowSumColumns = 2048;

}  // namespace

bool suits_row_sums(const PoolGeometry& geometry, DType dtype) {
  const int64_t width = geometry.axes[2].input;
  return dtype == DType::F32 && !geometry.channels_last && width > 0 && width % 4 == 0 && width <= kRowSumColumns &&
         std::ranges::all_of(geometry.axes, [](const ops::WindowAxis& axis) { return axis.dilation == 1; });
}

void average_by_rows(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows) {
  const int64_t width = geometry.axes[2].input;
  RowSums plan{.windows = windows,
               .packs = SmallDivisor(width / 4),
               .rows = static_cast<int>(call.output().count() / geometry.axes[2].output),
               .rows_per_block = static_cast<int>(kRowSumColumns / width)};
  for (int axis = 0; axis < kSpatialAxes; ++axis) {
    plan.outputs[axis] = SmallDivisor(geometry.axes[axis].output);
    plan.inputs[axis] = static_cast<int>(geometry.axes[axis].input);
  }
  const Grid grid{ceil_div(plan.rows, plan.rows_per_block), kBlock,
                  plan.rows_per_block * (width + 1) * int64_t{sizeof(float)}};
  launch(gpu, row_sums_kernel, grid, plan, call.input().data<float>(), call.output().data<float>());
}

}  // namespace lockstep::cuda

// Sliding, adaptive and fractional pooling differ only in where their windows lie. So tables say that for each
// axis, and one kernel gives each thread a few windows, one below the other.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/pooling/geometry.h"
#include "ops/pooling/ops.h"

namespace lockstep::cuda {
namespace {

using ops::kSpatialAxes;
using ops::PoolGeometry;
constexpr int kCacheLine = 128;
using Extents = std::array<int, kSpatialAxes>;

/// Along one axis: the elements of a window, or the windows that may hold an element.
struct alignas(8) Span {
  int start = 0;
  int count = 0;
};

/// A table has the spans of all axes, one axis after another.
struct Windows {
  const Span* spans = nullptr;
  /// Between the tables of two planes; 0 where they share one.
  int plane_stride = 0;
  /// Beside each span, its factor of an average's divisor.
  const double* divisors = nullptr;
  /// What the largest window has along each axis.
  Extents most{};
};

/// Finds the window or the element that a thread's number stands for.
template <typename Index>
struct Places {
  struct Place {
    Index plane;
    Index channel;
    /// Its entry in a table, for each axis.
    Index entries[kSpatialAxes];
  };

  /// 1 unless the channels come last.
  BasicDivisor<Index> channels;
  BasicDivisor<Index> sizes[kSpatialAxes];
  /// A number stands for so many rows, and the place is in the first.
  int strip;
  BasicDivisor<Index> strips;

  Places(const PoolGeometry& geometry, int64_t ops::WindowAxis::* size, int strip = 1)
      : channels(geometry.channels_last ? geometry.channels : 1),
        strip(strip),
        strips(ceil_div(geometry.axes[1].*size, strip)) {
    for (int axis = 0; axis < kSpatialAxes; ++axis) sizes[axis] = BasicDivisor<Index>(geometry.axes[axis].*size);
  }

  __device__ Place find(Index number, bool has_depth = true) const {
    Place place{};
    if (channels.value() > 1) place.channel = channels.peel(number);
    place.entries[2] = sizes[2].peel(number) + sizes[1].value() + sizes[0].value();
    place.entries[1] = strips.peel(number) * strip + sizes[0].value();
    if (has_depth) place.entries[0] = sizes[0].peel(number);
    place.plane = number;
    return place;
  }
};

template <typename T, typename Index>
struct Pooling {
  Places<Index> places;
  Windows windows;
  /// Of threads.
  Index count;
  Index plane_size;
  /// In places, between neighbours along each axis, and between a window's elements.
  Index strides[kSpatialAxes];
  Index steps[kSpatialAxes];
  Elements<T> x;
  Elements<T> y;
  /// Null where nothing reads them.
  int64_t* indices;
  /// About what a block reads of `x`, in cache lines, and how many there are. 0 where the windows leave gaps.
  float lines_per_block;
  int64_t lines;
};

/// A block lives for a load or two, too short to hide their time. So it has the cache fetch a later block's elements.
template <typename T, typename Index>
__device__ void prefetch_for_later_block(const Pooling<T, Index>& pooling) {
  constexpr int kBlocksAhead = 300;
  const auto first = static_cast<int64_t>(static_cast<float>(blockIdx.x + kBlocksAhead) * pooling.lines_per_block);
#pragma unroll 1
  for (int line = threadIdx.x; line < pooling.lines_per_block && first + line < pooling.lines; line += kBlock)
    prefetch(static_cast<const std::byte*>(pooling.x.data()) + (first + line) * kCacheLine);
}

/// Calls `visit(is inside, d, h, w)` for a window's elements. With extents that no window exceeds it is unrolled,
/// so that all loads are in flight at once.
template <int Depth, int Side, typename Visit>
__device__ void for_each_tap(Span depth, Span row, Span column, Visit visit) {
  if constexpr (Side > 0) {
#pragma unroll
    for (int tap = 0; tap < Depth * Side * Side; ++tap) {
      const int d = tap / Side / Side;
      const int h = tap / Side % Side;
      const int w = tap % Side;
      visit(d < depth.count && h < row.count && w < column.count, d, h, w);
    }
  } else {
#pragma unroll 1
    for (int d = 0; d < depth.count; ++d) {
#pragma unroll 1
      for (int h = 0; h < row.count; ++h) {
#pragma unroll 2
        for (int w = 0; w < column.count; ++w) visit(true, d, h, w);
      }
    }
  }
}

/// The windows of a thread share the finding of their place, and keep enough loads in flight.
template <int Depth, int Side>
constexpr int kStrip = Side == 0    ? 1
                       : Depth == 1 ? 4
                                    : 2;

/// What has been made of a window's elements.
template <typename T, typename Index>
struct Pooled {
  T value;
  Index winner;
};

template <bool IsMax, int Depth, int Side, typename T, typename Index>
__global__ void __launch_bounds__(kBlock) pool_kernel(const __grid_constant__ Pooling<T, Index> pooling) {
  constexpr int kRows = kStrip<Depth, Side>;
  constexpr T kNeutral = IsMax ? -kInfinity<T> : 0;
  const Index number = static_cast<Index>(blockIdx.x) * kBlock + static_cast<Index>(threadIdx.x);
  prefetch_for_later_block(pooling);
  if (number >= pooling.count) return;
  const Places<Index>& places = pooling.places;
  const auto place = places.find(number, Depth != 1);
  const Index rows_end = places.sizes[0].value() + places.sizes[1].value();
  const Span* const spans = pooling.windows.spans + static_cast<int64_t>(place.plane) * pooling.windows.plane_stride;
  const Span depth = Depth == 1 ? Span{0, 1} : spans[place.entries[0]];
  const Span column = spans[place.entries[2]];
  Span rows[kRows];
  for (int i = 0; i < kRows; ++i) rows[i] = spans[std::min<Index>(place.entries[1] + i, rows_end - 1)];

  Pooled<T, Index> results[kRows];
  const auto read = [&](const auto* data, Index spacing, Index column_step, bool tracks_winner) {
    data += place.plane * pooling.plane_size + place.channel;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const Index corner = depth.start * pooling.strides[0] + rows[i].start * pooling.strides[1] + column.start;
      Pooled<T, Index> result{kNeutral, depth.count > 0 && rows[i].count > 0 && column.count > 0 ? corner : -1};
      for_each_tap<Depth, Side>(depth, rows[i], column, [&](bool is_inside, int d, int h, int w) {
        const Index line = corner + d * pooling.steps[0] + h * pooling.steps[1];
        const T value = is_inside ? Elements<T>::widen((data + line * spacing)[w * column_step * spacing]) : kNeutral;
        const bool wins = value > result.value || value != value;
        if (tracks_winner) result.winner = wins ? line + w * column_step : result.winner;
        result.value = IsMax ? (wins ? value : result.value) : result.value + value;
      });
      results[i] = result;
    }
  };
  // With constant steps, a row of a window needs one address. Addresses are most of the work.
  const Index spacing = places.channels.value();
  if (Side > 0 && pooling.x.dtype() == DType::F32 && spacing == 1 && pooling.steps[2] == 1) {
    const auto* const floats = static_cast<const float*>(pooling.x.data());
    IsMax&& pooling.indices != nullptr ? read(floats, 1, 1, true) : read(floats, 1, 1, false);
  } else {
    pooling.x.visit([&](const auto* data) { read(data, spacing, pooling.steps[2], IsMax); });
  }

  const Index row_size = places.sizes[2].value() * spacing;
  const Index slab = place.plane * places.sizes[0].value() + place.entries[0];
  const Index first = (slab * places.sizes[1].value() + place.entries[1] - places.sizes[0].value()) * row_size +
                      (place.entries[2] - rows_end) * spacing + place.channel;
  const double* const divisors = pooling.windows.divisors;
  const double of_strip = IsMax ? 1 : divisors[place.entries[0]] * divisors[place.entries[2]];
  pooling.y.visit([&]<typename Stored>(Stored* y) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (place.entries[1] + i >= rows_end) break;
      if (IsMax && pooling.indices != nullptr) pooling.indices[first + i * row_size] = results[i].winner;
      const T value =
          IsMax ? results[i].value : results[i].value / static_cast<T>(of_strip * divisors[place.entries[1] + i]);
      y[first + i * row_size] = static_cast<Stored>(value);
    }
  });
}

/// Unrolled kernels index in 32 bits.
template <bool IsMax, int Depth, int Side, typename T = float>
void launch_pooling(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows,
                    int64_t* indices) {
  using Index = std::conditional_t<Side == 0, int64_t, int>;
  const Places<Index> places(geometry, &ops::WindowAxis::output, kStrip<Depth, Side>);
  Pooling<T, Index> pooling{
      .places = places,
      .windows = windows,
      .count = static_cast<Index>(call.output().count() / geometry.axes[1].output * places.strips.value()),
      .plane_size = static_cast<Index>(geometry.input_places() * places.channels.value()),
      .x = Elements<T>(call.input()),
      .y = Elements<T>(call.output()),
      .indices = indices};
  int64_t stride = 1;
  for (int axis = kSpatialAxes - 1; axis >= 0; stride *= geometry.axes[axis--].input) {
    pooling.strides[axis] = static_cast<Index>(stride);
    pooling.steps[axis] = static_cast<Index>(stride * geometry.axes[axis].dilation);
  }
  const int64_t blocks = ceil_div(pooling.count, kBlock);
  if (Side > 0 && call.output().count() * windows.most[0] * windows.most[1] * windows.most[2] >= call.input().count()) {
    pooling.lines = call.input().byte_size() / kCacheLine;
    pooling.lines_per_block = static_cast<float>(pooling.lines) / static_cast<float>(blocks);
  }
  launch(gpu, pool_kernel<IsMax, Depth, Side, T, Index>, {blocks}, pooling);
}

/// Flat windows of up to 3x3 on 16-bit elements with their channels last. A thread has a pack of channels.
template <bool IsMax, typename Stored>
void pool_packs(Gpu& gpu, PoolGeometry geometry, const Windows& windows, const Stored* x, Stored* y) {
  constexpr int kWidth = kFullWidth<Stored>;
  geometry.channels /= kWidth;
  const Places<int> places(geometry, &ops::WindowAxis::output);
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  const int2 size{narrow(geometry.axes[2].input), narrow(geometry.axes[1].input)};
  const int2 dilation{narrow(geometry.axes[2].dilation), narrow(geometry.axes[1].dilation)};
  for_each(gpu, geometry.batch * geometry.output_places() * geometry.channels, [=] __device__(int64_t number) {
    const auto place = places.find(static_cast<int>(number), false);
    const Span row = windows.spans[place.entries[1]];
    const Span column = windows.spans[place.entries[2]];
    const Stored neutral = IsMax ? -kInfinity<float> : 0;
    Pack<float, kWidth> results;
    for (float& result : results.items) result = neutral;
    for_each_tap<1, 3>({0, 1}, row, column, [&](bool is_inside, int /*d*/, int h, int w) {
      const int source = (place.plane * size.y + row.start + h * dilation.y) * size.x + column.start + w * dilation.x;
      FullPack<Stored> pack;
      for (Stored& element : pack.items) element = neutral;
      if (is_inside) pack = load_pack<kWidth>(x + (source * places.channels.value() + place.channel) * kWidth);
      for (int i = 0; i < kWidth; ++i) {
        const auto value = static_cast<float>(pack[i]);
        results[i] = !IsMax ? results[i] + value : value > results[i] || value != value ? value : results[i];
      }
    });
    if (!IsMax) {
      const double divisor =
          windows.divisors[0] * windows.divisors[place.entries[1]] * windows.divisors[place.entries[2]];
      for (float& result : results.items) result /= static_cast<float>(divisor);
    }
    store_pack(y + number * kWidth, results);
  });
}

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

/// Averages in windows of up to 3x3x3, in two steps: a thread adds up four neighbouring columns of the lines that a row
/// of windows covers, and then each window adds up its columns. That takes a sixth of the loads.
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

template <bool IsMax>
void pool(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows, int64_t* indices) {
  const auto run = [&](auto launcher) { launcher(call, gpu, geometry, windows, indices); };
  if (call.input().dtype() == DType::F64) return run(launch_pooling<IsMax, 0, 0, double>);
  const bool is_flat = geometry.rank < kSpatialAxes;
  const int side = *std::max_element(windows.most.begin(), windows.most.end());
  // The half leaves room for the threads beyond the last window.
  const bool is_small = std::max(call.input().count(), call.output().count()) <= INT32_MAX / 2;
  if (side > 3 || !is_small) return run(launch_pooling<IsMax, 0, 0>);
  const DType dtype = call.input().dtype();
  if (is_flat && is_half(dtype) && geometry.channels_last && geometry.channels % kFullWidth<__half> == 0 &&
      indices == nullptr) {
    return visit_half(dtype, [&]<typename Stored>(Stored) {
      pool_packs<IsMax>(gpu, geometry, windows, call.input().data<Stored>(), call.output().data<Stored>());
    });
  }
  if (!IsMax && side == 3 && !is_flat && suits_row_sums(geometry, dtype))
    return average_by_rows(call, gpu, geometry, windows);
  if (side == 3) return is_flat ? run(launch_pooling<IsMax, 1, 3>) : run(launch_pooling<IsMax, 3, 3>);
  is_flat ? run(launch_pooling<IsMax, 1, 2>) : run(launch_pooling<IsMax, 2, 2>);
}

bool fits_tables(const PoolGeometry& geometry) {
  int64_t entries = 0;
  for (const ops::WindowAxis& axis : geometry.axes) entries += std::max(axis.input, axis.output);
  return entries <= INT32_MAX;
}

template <typename T>
std::shared_ptr<const T> upload_table(const Gpu& gpu, const std::vector<T>& table) {
  return std::static_pointer_cast<const T>(gpu.upload(table.data(), std::ssize(table) * sizeof(T)));
}

/// The windows that sizes alone decide, on the card.
class FixedWindows {
 public:
  FixedWindows(const Gpu& gpu, const PoolGeometry& geometry) {
    std::vector<Span> spans;
    std::vector<double> divisors;
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      for (int64_t place = 0; place < geometry.axes[axis].output; ++place) {
        const ops::PoolWindow window = ops::pool_window(geometry.axes[axis], place);
        spans.push_back({static_cast<int>(window.start), static_cast<int>(window.count)});
        most_[axis] = std::max(most_[axis], spans.back().count);
        const int64_t own = std::max<int64_t>(geometry.count_include_pad ? window.padded_count : window.count, 1);
        divisors.push_back(static_cast<double>(geometry.divisor == 0 ? own : (axis == 0 ? geometry.divisor : 1)));
      }
    }
    spans_ = upload_table(gpu, spans);
    divisors_ = upload_table(gpu, divisors);
  }

  Windows view() const { return {spans_.get(), 0, divisors_.get(), most_}; }

 private:
  std::shared_ptr<const Span> spans_;
  std::shared_ptr<const double> divisors_;
  Extents most_{};
};

/// One window that is the whole plane deserves more than one thread. No kernel for any other pooling.
Kernel make_global(const Node& node, Gpu& gpu, const PoolGeometry& geometry, Reduction reduction) {
  for (const ops::WindowAxis& axis : geometry.axes) {
    if (!ops::pools_globally(axis) || axis.input == 0 || geometry.divisor != 0) return {};
  }
  const int64_t inner = geometry.channels_last ? geometry.channels : 1;
  const Dims dims{geometry.batch * geometry.channels / inner, geometry.input_places(), inner};
  return make_reduction(gpu, reduction, node.input().dtype(), dims, {false, true, false});
}

template <bool IsMax>
Kernel prepare_pool(const KernelSetup& setup, Gpu& gpu) {
  const PoolGeometry geometry = PoolGeometry::of(setup.node);
  const bool wants_indices = IsMax && setup.used_outputs[1];
  if (!wants_indices) {
    if (Kernel global = make_global(setup.node, gpu, geometry, IsMax ? Reduction::Max : Reduction::Mean)) return global;
  }
  if (!fits_tables(geometry)) return {};
  return {.run = [=, &gpu, windows = FixedWindows(gpu, geometry)](const KernelCall& call) {
    pool<IsMax>(call, gpu, geometry, windows.view(), wants_indices ? call.output(1).data<int64_t>() : nullptr);
  }};
}

/// Each element gathers from the windows that hold it; `holders` says which may.
void unpool(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows,
            const Span* holders) {
  const Places<int64_t> places(geometry, &ops::WindowAxis::input);
  const Elements<double> x(call.input());
  const Elements<double> y(call.output());
  for_each(gpu, call.output().count(), [=] __device__(int64_t number) {
    const auto place = places.find(number);
    const auto& axes = geometry.axes;
    const int64_t first_window[] = {0, axes[0].output, axes[0].output + axes[1].output};
    const int64_t first_element[] = {0, axes[0].input, axes[0].input + axes[1].input};
    const Span spans[] = {holders[place.entries[0]], holders[place.entries[1]], holders[place.entries[2]]};
    double total = 0;
    for_each_tap<0, 0>(spans[0], spans[1], spans[2], [&](bool /*is_inside*/, int d, int h, int w) {
      const int taps[] = {d, h, w};
      int64_t source = place.plane;
      double divisor = 1;
#pragma unroll
      for (int axis = 0; axis < kSpatialAxes; ++axis) {
        const int holder = spans[axis].start + taps[axis];
        const Span window = windows.spans[first_window[axis] + holder];
        const int distance = static_cast<int>(place.entries[axis] - first_element[axis]) - window.start;
        const int dilation = static_cast<int>(std::min(axes[axis].dilation, axes[axis].input));
        if (distance < 0 || distance % dilation != 0 || distance / dilation >= window.count) return;
        source = source * axes[axis].output + holder;
        divisor *= windows.divisors[first_window[axis] + holder];
      }
      total += x[source * places.channels.value() + place.channel] / divisor;
    });
    y.store(number, total);
  });
}

Kernel prepare_average_unpool(const KernelSetup& setup, Gpu& gpu) {
  const PoolGeometry geometry = PoolGeometry::of(setup.node);
  if (!fits_tables(geometry)) return {};
  std::vector<Span> holders;
  for (const ops::WindowAxis& axis : geometry.axes) {
    const size_t first = holders.size();
    holders.resize(first + axis.input);
    for (int place = 0; place < axis.output; ++place) {
      const ops::PoolWindow window = ops::pool_window(axis, place);
      for (int64_t tap = 0; tap < window.count; ++tap) {
        Span& span = holders[first + window.start + tap * axis.dilation];
        if (span.count == 0) span.start = place;
        span.count = place + 1 - span.start;
      }
    }
  }
  return {.run = [&gpu, geometry, windows = FixedWindows(gpu, geometry), table = upload_table(gpu, holders)](
                     const KernelCall& call) { unpool(call, gpu, geometry, windows.view(), table.get()); }};
}

/// Fills a table for each of `planes`, rounding each step just as the host does.
void place_fractional_windows(const KernelCall& call, Gpu& gpu, const ops::FractionalGeometry& geometry, int64_t planes,
                              int entries, Span* spans) {
  const Fault bad_sample = gpu.fault(call.node(), "fractional_max_pool takes samples from 0 to 1");
  const Fault misplaced =
      gpu.fault(call.node(),
                "fractional_max_pool cannot place window {}: " + to_string(geometry.rounding) + " rounds too coarsely");
  const double given = ops::FractionalMaxPoolAttributes::of(call.node()).random_u.value_or(0);
  const Elements<double> samples(call.input(1));
  const bool is_one_sample = !call.input(1) || call.input(1).count() == 1;
  const Elements<double> precision(nullptr, geometry.rounding);
  const Divisor per_plane(entries);
  for_each(gpu, planes * entries, [=] __device__(int64_t number) {
    int64_t plane = number;
    int64_t place = per_plane.peel(plane);
    int axis = 0;
    while (place >= geometry.axes[axis].output) place -= geometry.axes[axis++].output;
    const int64_t own_axis = axis - (kSpatialAxes - geometry.rank);
    spans[number] = {0, 1};
    if (own_axis < 0) return;
    const double u = samples ? samples[is_one_sample ? 0 : plane * geometry.rank + own_axis] : given;
    if (!geometry.axes[axis].takes(u)) return raise(bad_sample);
    const ops::PoolWindow window = geometry.axes[axis].window(place, u, [&](double x) { return precision.rounded(x); });
    if (!geometry.axes[axis].holds(window)) return raise(misplaced, place);
    spans[number] = {static_cast<int>(window.start), static_cast<int>(window.count)};
  });
}

Kernel prepare_fractional_max_pool(const KernelSetup& setup, Gpu& gpu) {
  const auto fractional = ops::FractionalGeometry::of(setup.node);
  PoolGeometry geometry{.batch = fractional.batch, .channels = fractional.channels, .rank = fractional.rank};
  Windows windows;
  int64_t entries = 0;
  for (int i = 0; i < kSpatialAxes; ++i) {
    const ops::FractionalAxis& axis = fractional.axes[i];
    geometry.axes[i] = {axis.input, axis.output};
    entries += axis.output;
    // Rounding can widen a disjoint window: by one element at most, while the precision tells all places apart.
    const bool is_fine = float_limits(fractional.rounding).epsilon * static_cast<double>(axis.input) < 0.125;
    const int64_t widest = is_fine ? ceil_div(axis.input, axis.output) + 1 : axis.input;
    windows.most[i] = static_cast<int>(axis.kernel > 0 ? axis.kernel : widest);
  }
  if (!fits_tables(geometry)) return {};
  const Value samples = setup.node.input(1);
  const int64_t planes = samples && samples.rank() > 0 ? geometry.batch * geometry.channels : 1;
  windows.plane_stride = planes > 1 ? static_cast<int>(entries) : 0;
  const auto run = [=, &gpu, wants_indices = bool{setup.used_outputs[1]}](const KernelCall& call) {
    auto* const spans = static_cast<Span*>(call.scratch());
    place_fractional_windows(call, gpu, fractional, planes, static_cast<int>(entries), spans);
    Windows placed = windows;
    placed.spans = spans;
    pool<true>(call, gpu, geometry, placed, wants_indices ? call.output(1).data<int64_t>() : nullptr);
  };
  return {.run = run, .scratch_bytes = planes * entries * int64_t{sizeof(Span)}};
}

}  // namespace

void add_pooling_kernels(KernelTable& table) {
  table.add(ops::max_pool_op(), prepare_pool<true>);
  table.add(ops::average_pool_op(), prepare_pool<false>);
  table.add(ops::average_unpool_op(), prepare_average_unpool);
  table.add(ops::fractional_max_pool_op(), prepare_fractional_max_pool);
}

}  // namespace lockstep::cuda

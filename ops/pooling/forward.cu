// Pools the windows of a table. A thread has a few of them, one below the other.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/pooling/windows.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kCacheLine = 128;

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

}  // namespace

void max_pool(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows,
              int64_t* indices) {
  pool<true>(call, gpu, geometry, windows, indices);
}

void average_pool(const KernelCall& call, Gpu& gpu, const PoolGeometry& geometry, const Windows& windows) {
  pool<false>(call, gpu, geometry, windows, nullptr);
}

}  // namespace lockstep::cuda

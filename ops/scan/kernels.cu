#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/scan/ops.h"
#include "ops/scan/states.cuh"

namespace lockstep::cuda {
namespace {

struct Direction {
  bool exclusive = false;
  bool reverse = false;
};

/// A thread for each line.
template <typename Scan, typename T = typename Scan::Element>
void scan_serially(Gpu& gpu, const Lines& lines, Direction direction, Elements<T> x, Elements<T> y) {
  for_each(gpu, lines.count, [=] __device__(int64_t line) {
    int64_t offset = lines.first(line) + (direction.reverse ? (lines.length - 1) * lines.step() : 0);
    auto state = Scan::identity();
#pragma unroll 1
    for (int64_t i = 0; i < lines.length; ++i, offset += direction.reverse ? -lines.step() : lines.step()) {
      const auto next = Scan::combine(state, Scan::lift(x[offset]));
      y.store(offset, Scan::finish(direction.exclusive ? state : next));
      state = next;
    }
  });
}

constexpr int kTileElements = kBlock * kRun;
constexpr int kResidentBlocks = 4;

/// A block takes one chunk of a few neighbouring lines, its columns, a tile at a time.
struct Tiling {
  Lines lines;
  Direction direction;
  int column_bits;
  Divisor column_groups;
  Divisor chunks;
  int64_t chunk_length;
  int64_t blocks;
};

/// A thread's part in moving its block's tiles: one column of every `rows`th row, so that a warp's accesses are
/// contiguous.
struct Mover {
  int columns;
  int rows;
  int column;
  int row;
  int64_t chunk;
  /// Of the chunk, along the scan.
  int64_t length;
  bool has_line;
  int64_t first;
  int64_t jump;

  __device__ explicit Mover(const Tiling& tiling)
      : columns(1 << tiling.column_bits),
        rows(kBlock >> tiling.column_bits),
        column(threadIdx.x & (columns - 1)),
        row(threadIdx.x >> tiling.column_bits) {
    const Lines& lines = tiling.lines;
    int64_t before = blockIdx.x;
    chunk = tiling.chunks.peel(before);
    const int64_t after = tiling.column_groups.peel(before) * columns + column;
    const int64_t start = chunk * tiling.chunk_length;
    const int64_t position = tiling.direction.reverse ? lines.length - 1 - start - row : start + row;
    length = std::min(lines.length - start, tiling.chunk_length);
    has_line = after < lines.step();
    first = (before * lines.length + position) * lines.step() + after;
    jump = rows * (tiling.direction.reverse ? -lines.step() : lines.step());
  }

  __device__ int tile_count() const { return static_cast<int>(ceil_div(length, rows * kRun)); }

  /// Calls `access(item, element)` for this thread's elements of a tile, as far as they exist.
  template <typename T, typename Access>
  __device__ void move(Elements<T> tensor, int tile, Access access) const {
    const int64_t left = has_line ? length - int64_t{tile} * rows * kRun - row : 0;
    const int own = static_cast<int>(std::min<int64_t>(left, rows * kRun));
    tensor.visit([&](auto* data) {
      data += first + int64_t{tile} * kRun * jump;
#pragma unroll
      for (int item = 0; item < kRun; ++item, data += jump) {
        if (item * rows < own) access(item, *data);
      }
    });
  }

  template <typename Scan, typename T>
  __device__ void load(Elements<T> x, int tile, T (&items)[kRun]) const {
    for (T& item : items) item = Scan::kNeutral;
    move(x, tile, [&](int item, auto stored) { items[item] = Elements<T>::widen(stored); });
  }
};

/// Gives what the threads above this one in its column hold together, and in `total` what all of them do.
template <typename Scan, typename State>
__device__ State scan_column(State own, int columns, State& total) {
  __shared__ State shared[2][kBlock];
  int current = 0;
  __syncthreads();
  shared[current][threadIdx.x] = own;
#pragma unroll 1
  for (int distance = columns; distance < kBlock; distance *= 2) {
    __syncthreads();
    if (threadIdx.x >= distance) own = Scan::combine(shared[current][threadIdx.x - distance], own);
    current ^= 1;
    shared[current][threadIdx.x] = own;
  }
  __syncthreads();
  total = shared[current][kBlock - columns + (threadIdx.x & (columns - 1))];
  return threadIdx.x >= columns ? shared[current][threadIdx.x - columns] : Scan::identity();
}

/// Writes each chunk's total to `totals[block, column]`. It reads backwards, which leaves in the cache what the
/// scan reads first.
template <typename Scan, typename T = typename Scan::Element, typename State = typename Scan::State>
__global__ void __launch_bounds__(kBlock)
    totals_kernel(const __grid_constant__ Tiling tiling, Elements<T> x, State* totals) {
  const Mover mover(tiling);
  State own = Scan::identity();
#pragma unroll 1
  for (int tile = mover.tile_count() - 1; tile >= 0; --tile) {
    T items[kRun];
    mover.load<Scan>(x, tile, items);
    own = Scan::combine(own, Scan::reduce(items));
  }
  State total;
  scan_column<Scan>(own, mover.columns, total);
  if (mover.row == 0) totals[int64_t{blockIdx.x} * mover.columns + mover.column] = total;
}

/// Scans each thread's run in place, from `carried` and the runs above it, and moves `carried` past the tile.
template <typename Scan, typename T, typename State>
__device__ void scan_tile(State& carried, bool exclusive, T* run, int columns) {
  T items[kRun];
  for (int i = 0; i < kRun; ++i) items[i] = run[i * columns];
  if constexpr (std::is_same_v<Scan, RunningLogSum<float>>) {
    if (__syncthreads_and(Scan::is_settled(carried, items))) {
      float total;
      const float above = scan_column<RunningSum<float>>(Scan::sum_shares(carried, items), columns, total);
      Scan::finish_shares({carried.largest, carried.rest + above}, items, exclusive, run, columns);
      carried.rest += total;
      return;
    }
  }
  State total;
  const State above = scan_column<Scan>(Scan::reduce(items), columns, total);
  Scan::scan(Scan::combine(carried, above), exclusive, run, columns);
  carried = Scan::combine(carried, total);
}

template <typename Scan, typename T = typename Scan::Element, typename State = typename Scan::State>
__global__ void __launch_bounds__(kBlock, kResidentBlocks * sizeof(float) / sizeof(T))
    scan_kernel(const __grid_constant__ Tiling tiling, Elements<T> x, const State* totals, Elements<T> y) {
  // A thread moves scattered rows but scans a run of them. A gap after each run spreads both over the banks.
  __shared__ T shared[kTileElements + kBlock];
  constexpr int kMovedApart = kBlock + kBlock / kRun;
  const Mover mover(tiling);
  const int columns = mover.columns;
  T* const moved = shared + (mover.row + mover.row / kRun) * columns + mover.column;
  T* const run = shared + mover.row * (kRun + 1) * columns + mover.column;
  T loaded[kRun];
  mover.load<Scan>(x, 0, loaded);

  State carried = Scan::identity();
  if (mover.chunk > 0) {
    State earlier = Scan::identity();
    const State* const first = totals + (blockIdx.x - mover.chunk) * columns + mover.column;
#pragma unroll 1
    for (int64_t i = mover.row; i < mover.chunk; i += mover.rows) earlier = Scan::combine(earlier, first[i * columns]);
    scan_column<Scan>(earlier, columns, carried);
  }

  const int tiles = mover.tile_count();
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    for (int item = 0; item < kRun; ++item) moved[item * kMovedApart] = loaded[item];
    if (tile + 1 < tiles) mover.load<Scan>(x, tile + 1, loaded);  // They arrive while this tile is scanned.
    __syncthreads();
    scan_tile<Scan>(carried, tiling.direction.exclusive, run, columns);
    __syncthreads();
    mover.move(y, tile, [&]<typename Stored>(int item, Stored& stored) {
      stored = static_cast<Stored>(moved[item * kMovedApart]);
    });
  }
}

Tiling plan_tiling(const Gpu& gpu, const Lines& lines, Direction direction) {
  const int64_t wave = kResidentBlocks * gpu.multiprocessors();
  const auto groups_of = [&](int columns) { return lines.count / lines.step() * ceil_div(lines.step(), columns); };
  // Narrower tiles waste part of a cache line, but chunks read everything twice.
  constexpr int kLeastColumns = 8;
  int columns = power_of_two_for(lines.step(), kBlock / kRun);
  if (columns > kLeastColumns && groups_of(columns) <= wave / 2) columns /= 2;
  const int64_t tile_length = kTileElements / columns;
  const int64_t tiles = ceil_div(lines.length, tile_length);
  const int64_t groups = groups_of(columns);
  const int64_t chunks = tiles <= 2 ? 1 : std::max<int64_t>(wave / groups, 1);
  const int64_t chunk_length = ceil_div(tiles, chunks) * tile_length;
  return {.lines = lines,
          .direction = direction,
          .column_bits = std::countr_zero(static_cast<unsigned>(columns)),
          .column_groups = Divisor(ceil_div(lines.step(), columns)),
          .chunks = Divisor(ceil_div(lines.length, chunk_length)),
          .chunk_length = chunk_length,
          .blocks = groups * ceil_div(lines.length, chunk_length)};
}

template <typename Scan, typename T = typename Scan::Element>
Kernel make_serial_scan(Gpu& gpu, const Lines& lines, Direction direction) {
  return {.run = [=, &gpu](const KernelCall& call) {
    scan_serially<Scan>(gpu, lines, direction, Elements<T>(call.input()), Elements<T>(call.output()));
  }};
}

template <typename Scan, typename T = typename Scan::Element, typename State = typename Scan::State>
Kernel make_scan(Gpu& gpu, const Lines& lines, Direction direction) {
  constexpr int64_t kShortLine = 64;
  if (lines.length <= kShortLine || lines.count == 0) return make_serial_scan<Scan>(gpu, lines, direction);
  const Tiling tiling = plan_tiling(gpu, lines, direction);
  const bool has_chunks = tiling.chunks.value() > 1;
  const auto run = [=, &gpu](const KernelCall& call) {
    const Elements<T> x(call.input());
    auto* const totals = static_cast<State*>(call.scratch());
    if (has_chunks) launch(gpu, totals_kernel<Scan>, {tiling.blocks}, tiling, x, totals);
    launch(gpu, scan_kernel<Scan>, {tiling.blocks}, tiling, x, totals, Elements<T>(call.output()));
  };
  return {.run = run, .scratch_bytes = has_chunks ? (tiling.blocks << tiling.column_bits) * int64_t{sizeof(State)} : 0};
}

template <typename Attributes>
Lines lines_of(const Node& node, const Attributes& attributes) {
  return {node.output().dims(), attributes.flatten ? 0 : attributes.axis};
}

Kernel prepare_cumsum(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::CumsumAttributes::of(setup.node);
  return visit_wide(setup.node.output().dtype(), [&]<typename T>(T) {
    return make_scan<RunningSum<T>>(gpu, lines_of(setup.node, attributes), {attributes.exclusive, attributes.reverse});
  });
}

Kernel prepare_logcumsumexp(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::LogcumsumexpAttributes::of(setup.node);
  const DType dtype = setup.node.output().dtype();
  Kernel kernel = visit_floating(dtype, [&]<typename T>(T) {
    return make_scan<RunningLogSum<T>>(gpu, lines_of(setup.node, attributes),
                                       {attributes.exclusive, attributes.reverse});
  });
  if (dtype == setup.node.input().dtype()) return kernel;
  // A thread reads an element before it writes there, so the scan can run in place on the converted input.
  kernel.run = [&gpu, scan = kernel.run](const KernelCall& call) {
    cast(gpu, call.input(), call.output());
    scan(KernelCall(call.node(), call.outputs(), call.outputs(), call.scratch()));
  };
  return kernel;
}

}  // namespace

Kernel make_running_count(Gpu& gpu, int64_t count) {
  return make_scan<RunningSum<int64_t>>(gpu, Lines({count}, 0), {.exclusive = true});
}

void add_scan_kernels(KernelTable& table) {
  table.add(ops::cumsum_op(), prepare_cumsum);
  table.add(ops::logcumsumexp_op(), prepare_logcumsumexp);
}

}  // namespace lockstep::cuda

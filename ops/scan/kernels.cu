#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/scan/ops.h"

namespace lockstep::cuda {
namespace {

/// Consecutive elements of a line per thread.
constexpr int kItems = 16;
constexpr int kTileElements = kBlock * kItems;

template <typename T>
struct Sum {
  using Element = T;
  using State = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

  __device__ static State identity() { return 0; }
  __device__ static State lift(T element) { return element; }
  __device__ static State combine(State a, State b) { return a + b; }
  __device__ static T finish(State state) { return static_cast<T>(state); }
};

template <typename T>
struct Product : Sum<T> {
  using State = typename Sum<T>::State;

  __device__ static State identity() { return 1; }
  __device__ static State combine(State a, State b) { return a * b; }
};

/// Stands for `largest + log1p(rest)`, so that combining takes one exponential and no logarithm.
template <typename T>
struct LogSum {
  using Element = T;
  struct alignas(2 * sizeof(T)) State {
    T largest;
    T rest;
  };

  __device__ static State identity() { return {-kInfinity<T>, 0}; }
  __device__ static State lift(T element) { return {element, 0}; }
  __device__ static State combine(State a, State b) {
    // The difference of equal infinities would be NaN. A NaN element spreads through `rest`.
    const T gap = a.largest == b.largest ? 0 : -fabs(a.largest - b.largest);
    T factor;
    if constexpr (std::is_same_v<T, float>) {
      factor = __expf(gap);  // Its error grows with the gap, as the term's share shrinks.
    } else {
      factor = exp(gap);
    }
    const State& high = a.largest > b.largest ? a : b;
    const State& low = a.largest > b.largest ? b : a;
    return {high.largest, high.rest + fma(low.rest, factor, factor)};
  }
  __device__ static T finish(State state) { return state.largest + log1p(state.rest); }
};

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

/// Without `y` it only writes each chunk's total, to `totals[block, column]`. With it, it reads those.
template <typename Scan, typename T = typename Scan::Element, typename State = typename Scan::State>
__global__ void __launch_bounds__(kBlock)
    scan_kernel(const __grid_constant__ Tiling tiling, Elements<T> x, State* totals, Elements<T> y) {
  // Threads move the tile a row each, and scan it a run of rows each. The gaps keep both off each other's banks.
  __shared__ T tile[kTileElements + kBlock];
  const int columns = 1 << tiling.column_bits;
  const int rows = kBlock >> tiling.column_bits;
  const int column = threadIdx.x & (columns - 1);
  const int row = threadIdx.x >> tiling.column_bits;
  T* const own_run = tile + (row * (kItems + 1) << tiling.column_bits) + column;
  const auto moved = [&](int item) -> T& {
    const int position = item * rows + row;
    return tile[((position + position / kItems) << tiling.column_bits) + column];
  };

  const Lines& lines = tiling.lines;
  int64_t before = blockIdx.x;
  const int64_t chunk = tiling.chunks.peel(before);
  const int64_t after = tiling.column_groups.peel(before) * columns + column;
  const int64_t step = tiling.direction.reverse ? -lines.step() : lines.step();
  const int64_t origin =
      (before * lines.length + (tiling.direction.reverse ? lines.length - 1 : 0)) * lines.step() + after;

  State carried = Scan::identity();
  if (y && chunk > 0) {
    State earlier = Scan::identity();
    const State* const first = totals + (blockIdx.x - chunk) * columns + column;
#pragma unroll 1
    for (int64_t i = row; i < chunk; i += rows) earlier = Scan::combine(earlier, first[i * columns]);
    scan_column<Scan>(earlier, columns, carried);
  }

  const int64_t end = std::min(lines.length, (chunk + 1) * tiling.chunk_length);
#pragma unroll 1
  for (int64_t start = chunk * tiling.chunk_length; start < end; start += rows * kItems) {
    const int length = after < lines.step() ? static_cast<int>(std::min<int64_t>(end - start, rows * kItems)) : 0;
    const int64_t offset = origin + (start + row) * step;
    const int64_t jump = rows * step;
    __syncthreads();
    x.visit([&](const auto* data) {
      T loaded[kItems];
      for (int item = 0; item < kItems; ++item) {
        loaded[item] = item * rows + row < length ? Elements<T>::widen(data[offset + item * jump]) : T{};
      }
      for (int item = 0; item < kItems; ++item) moved(item) = loaded[item];
    });
    __syncthreads();

    const int own_length = min(length - row * kItems, kItems);
    State state = Scan::identity();
#pragma unroll 4
    for (int i = 0; i < own_length; ++i) state = Scan::combine(state, Scan::lift(own_run[i * columns]));
    State total;
    state = Scan::combine(carried, scan_column<Scan>(state, columns, total));
    carried = Scan::combine(carried, total);
    if (!y) continue;

#pragma unroll 4
    for (int i = 0; i < own_length; ++i) {
      const State next = Scan::combine(state, Scan::lift(own_run[i * columns]));
      own_run[i * columns] = Scan::finish(tiling.direction.exclusive ? state : next);
      state = next;
    }
    __syncthreads();
    y.visit([&]<typename Stored>(Stored* data) {
#pragma unroll 4
      for (int item = 0; item < kItems; ++item) {
        if (item * rows + row < length) data[offset + item * jump] = static_cast<Stored>(moved(item));
      }
    });
  }
  if (!y && row == 0) totals[static_cast<int64_t>(blockIdx.x) * columns + column] = carried;
}

Tiling plan_tiling(const Gpu& gpu, const Lines& lines, Direction direction) {
  const int64_t enough = 3 * gpu.multiprocessors();
  const auto groups_of = [&](int columns) { return lines.count / lines.step() * ceil_div(lines.step(), columns); };
  // Narrower tiles waste part of a cache line, but chunks read everything twice.
  constexpr int kLeastColumns = 8;
  int columns = power_of_two_for(lines.step(), kWarp);
  while (columns > kLeastColumns && groups_of(columns) < enough) columns /= 2;
  const int64_t tile_length = kTileElements / columns;
  const int64_t tiles = ceil_div(lines.length, tile_length);
  const int64_t groups = groups_of(columns);
  const int64_t chunks = groups >= enough || tiles <= 2 ? 1 : std::min(tiles, 8 * enough / groups);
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
    if (has_chunks) launch(gpu, scan_kernel<Scan>, {tiling.blocks}, tiling, x, totals, Elements<T>());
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
    return make_scan<Sum<T>>(gpu, lines_of(setup.node, attributes), {attributes.exclusive, attributes.reverse});
  });
}

/// Serial, because the product of a stretch in the middle can overflow where no running product does.
Kernel prepare_cumprod(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::CumprodAttributes::of(setup.node);
  return visit_wide(setup.node.output().dtype(), [&]<typename T>(T) {
    const Direction direction{attributes.exclusive, attributes.reverse};
    return make_serial_scan<Product<T>>(gpu, lines_of(setup.node, attributes), direction);
  });
}

Kernel prepare_logcumsumexp(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::LogcumsumexpAttributes::of(setup.node);
  const DType dtype = setup.node.output().dtype();
  Kernel kernel = visit_floating(dtype, [&]<typename T>(T) {
    return make_scan<LogSum<T>>(gpu, lines_of(setup.node, attributes), {attributes.exclusive, attributes.reverse});
  });
  if (dtype == setup.node.input().dtype()) return kernel;
  // A thread reads an element before it writes there, so the scan can run in place on the converted input.
  kernel.run = [&gpu, scan = kernel.run](const KernelCall& call) {
    cast(gpu, call.input(), call.output());
    scan(KernelCall(call.node(), call.outputs(), call.outputs(), call.scratch()));
  };
  return kernel;
}

/// Serial for the reason that `cumprod` is.
void run_linear_scan(const KernelCall& call, Gpu& gpu) {
  const auto attributes = ops::LinearScanAttributes::of(call.node());
  const Lines lines(call.output().dims(), attributes.axis);
  const int64_t start = attributes.reverse ? (lines.length - 1) * lines.step() : 0;
  const int64_t step = attributes.reverse ? -lines.step() : lines.step();
  const Elements<double> factor(call.input(0));
  const Elements<double> term(call.input(1));
  const Elements<double> y(call.output());
  for_each(gpu, lines.count, [=] __device__(int64_t line) {
    double state = 0;
#pragma unroll 1
    for (int64_t i = 0, offset = lines.first(line) + start; i < lines.length; ++i, offset += step) {
      state = i == 0 ? term[offset] : factor[offset] * state + term[offset];
      y.store(offset, state);
    }
  });
}

template <typename T>
void scan_extremes(const KernelCall& call, Gpu& gpu, int64_t axis, bool largest) {
  const Lines lines(call.input().dims(), axis);
  const Elements<T> x(call.input());
  const Elements<T> values(call.output(0));
  auto* const indices = call.output(1).data<int64_t>();
  for_each(gpu, lines.count, [=] __device__(int64_t line) {
    T best = 0;
    int64_t place = 0;
#pragma unroll 1
    for (int64_t i = 0, offset = lines.first(line); i < lines.length; ++i, offset += lines.step()) {
      const T next = x[offset];
      const bool holds = (best != best && next == next) ||
                         (largest ? is_below(next, best, x.dtype()) : is_below(best, next, x.dtype()));
      if (i == 0 || !holds) {
        best = next;
        place = i;
      }
      values.store(offset, best);
      indices[offset] = place;
    }
  });
}

template <bool Largest, typename Attributes>
void run_extremes(const KernelCall& call, Gpu& gpu) {
  const int64_t axis = Attributes::of(call.node()).axis;
  visit_wide(call.input().dtype(), [&]<typename T>(T) { scan_extremes<T>(call, gpu, axis, Largest); });
}

}  // namespace

Kernel make_running_count(Gpu& gpu, int64_t count) {
  return make_scan<Sum<int64_t>>(gpu, Lines({count}, 0), {.exclusive = true});
}

void add_scan_kernels(KernelTable& table) {
  table.add(ops::cumsum_op(), prepare_cumsum);
  table.add(ops::cumprod_op(), prepare_cumprod);
  table.add(ops::logcumsumexp_op(), prepare_logcumsumexp);
  table.add(ops::linear_scan_op(), run_linear_scan);
  table.add(ops::cummax_op(), run_extremes<true, ops::CummaxAttributes>);
  table.add(ops::cummin_op(), run_extremes<false, ops::CumminAttributes>);
}

}  // namespace lockstep::cuda

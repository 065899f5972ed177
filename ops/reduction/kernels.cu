// A team of threads reduces each result, in a fixed order. Where there are too few results to fill the card, the
// elements are cut into chunks, and a second launch of the same kernel reduces what the chunks gave.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/primitives.h"
#include "ops/reduction/extremes.h"
#include "ops/reduction/ops.h"

namespace lockstep::cuda {
namespace {

/// A thread reads this many elements at a time, and has an accumulator for each.
constexpr int kItems = 4;
/// Longer runs of additions in float would lose accuracy.
constexpr int64_t kLongestRun = 256;

template <typename T>
struct Sum {
  using Element = T;
  using State = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

  T divisor = 1;

  __device__ State identity() const { return 0; }
  __device__ State lift(T element, int64_t /*position*/) const { return element; }
  __device__ State combine(State a, State b) const { return a + b; }
  __device__ void store(Elements<T> y, int64_t index, State sum) const {
    y.store(index, std::is_integral_v<T> ? static_cast<T>(sum) : static_cast<T>(sum) / divisor);
  }
};

template <typename T>
struct Product {
  using Element = T;
  using State = typename Sum<T>::State;

  __device__ State identity() const { return 1; }
  __device__ State lift(T element, int64_t /*position*/) const { return element; }
  __device__ State combine(State a, State b) const { return a * b; }
  __device__ void store(Elements<T> y, int64_t index, State product) const { y.store(index, static_cast<T>(product)); }
};

template <typename T>
struct Extreme {
  using Element = T;
  struct State {
    T value;
    /// -1 before any element.
    int64_t position;
  };

  DType dtype;
  bool largest;
  bool takes_last = false;
  bool gives_position = false;
  T of_nothing = 0;

  __device__ State identity() const { return {of_nothing, -1}; }
  __device__ State lift(T element, int64_t position) const { return {element, position}; }
  __device__ bool beats(T a, T b) const {
    return (a != a && b == b) || (largest ? is_below(b, a, dtype) : is_below(a, b, dtype));
  }
  __device__ State combine(State a, State b) const {
    if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
    if (beats(a.value, b.value)) return a;
    return beats(b.value, a.value) || (b.position > a.position) == takes_last ? b : a;
  }
  __device__ void store(Elements<T> y, int64_t index, State best) const {
    if (!gives_position) return y.store(index, best.value);
    static_cast<int64_t*>(y.data())[index] = best.position;
  }
};

/// What one load of a thread fetches.
enum class Packing : uint8_t { None, OfOneResult, OfNeighbouringResults };

struct Pass {
  Layout<1> kept;
  Layout<1> reduced;
  int64_t results;
  int64_t length;
  int64_t chunk_length;
  Divisor chunks;
  int team;
  /// Between the numbers of a team's threads. Neighbouring threads must read neighbouring elements.
  int team_stride;
  Packing packing;
  int64_t blocks;
};

/// Adds a thread's elements, from position `first` on, or its partial results where there is no `x`.
template <typename Reducer, typename T, typename State>
__device__ void add_singles(const Pass& pass, const Reducer& reducer, Elements<T> x, const State* partials,
                            int64_t base, int64_t first, int64_t end, State (&states)[kItems]) {
#pragma unroll 1
  for (int64_t position = first; position < end; position += pass.team * kItems) {
    T elements[kItems];
    if (x) {
      int64_t offsets[kItems];
      for (int i = 0; i < kItems; ++i) offsets[i] = pass.reduced.offset(std::min(position + i * pass.team, end - 1));
      x.visit([&](const auto* data) {
        for (int i = 0; i < kItems; ++i) elements[i] = Elements<T>::widen(data[base + offsets[i]]);
      });
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int64_t own = position + i * pass.team;
      if (own < end) states[i] = reducer.combine(states[i], x ? reducer.lift(elements[i], own) : partials[base + own]);
    }
  }
}

template <typename Reducer, typename T, typename State>
__device__ void add_packs(const Pass& pass, const Reducer& reducer, Elements<T> x, int64_t base, int64_t first,
                          int64_t end, State (&states)[kItems]) {
  constexpr int kLoads = std::is_same_v<T, float> ? 4 : 1;
  const int spacing = pass.packing == Packing::OfOneResult ? 1 : 0;
  const int step = pass.team * (spacing == 1 ? kItems : 1);
  x.visit([&]<typename Stored>(Stored* data) {
#pragma unroll 1
    for (int64_t start = first; start < end; start += kLoads * step) {
      int64_t offsets[kLoads];
      for (int load = 0; load < kLoads; ++load) {
        offsets[load] = pass.reduced.offset(start + load * step < end ? start + load * step : start);
      }
      Pack<Stored, kItems> packs[kLoads];
      for (int load = 0; load < kLoads; ++load) {
        packs[load] = *reinterpret_cast<const Pack<Stored, kItems>*>(data + base + offsets[load]);
      }
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        const int64_t position = start + load * step;
        for (int i = 0; i < kItems; ++i) {
          const State next = reducer.lift(Elements<T>::widen(packs[load][i]), position + i * spacing);
          states[i] = reducer.combine(states[i], position < end ? next : reducer.identity());
        }
      }
    }
  });
}

/// Reads `x`, or else `partials`. Writes `y` where there is one chunk, and else `partials`, as [results, chunks].
template <typename Reducer, typename T = typename Reducer::Element, typename State = typename Reducer::State>
__global__ void __launch_bounds__(kBlock)
    reduce_kernel(const __grid_constant__ Pass pass, Reducer reducer, Elements<T> x, State* partials, Elements<T> y) {
  const bool is_across = pass.packing == Packing::OfNeighbouringResults;
  const int teams = kBlock / pass.team;
  const int member = pass.team_stride == 1 ? threadIdx.x & (pass.team - 1) : threadIdx.x / teams;
  const int own_team = pass.team_stride == 1 ? threadIdx.x / pass.team : threadIdx.x & (teams - 1);
  const auto [group, chunk] = pass.chunks.divide(blockIdx.x);
  const int64_t result = (group * teams + own_team) * (is_across ? kItems : 1);

  State states[kItems];
  for (State& state : states) state = reducer.identity();
  if (result < pass.results) {
    const int64_t base = pass.kept.offset(result);
    const int64_t end = std::min(pass.length, (chunk + 1) * pass.chunk_length);
    const int64_t first = chunk * pass.chunk_length + member * (pass.packing == Packing::OfOneResult ? kItems : 1);
    if (pass.packing == Packing::None) {
      add_singles(pass, reducer, x, partials, base, first, end, states);
    } else {
      add_packs(pass, reducer, x, base, first, end, states);
    }
  }
  if (!is_across)
    states[0] = reducer.combine(reducer.combine(states[0], states[1]), reducer.combine(states[2], states[3]));

  __shared__ State shared[kItems][kBlock];
  const int own_results = is_across ? kItems : 1;
  for (int i = 0; i < kItems; ++i) shared[i][threadIdx.x] = states[i];
#pragma unroll 1
  for (int distance = pass.team / 2; distance > 0; distance /= 2) {
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < own_results && member < distance; ++i) {
      State& own = shared[i][threadIdx.x];
      own = reducer.combine(own, shared[i][threadIdx.x + distance * pass.team_stride]);
    }
  }
  if (member != 0 || result >= pass.results) return;
#pragma unroll 1
  for (int i = 0; i < own_results; ++i) {
    if (pass.chunks.value() == 1) {
      reducer.store(y, result + i, shared[i][threadIdx.x]);
    } else {
      partials[(result + i) * pass.chunks.value() + chunk] = shared[i][threadIdx.x];
    }
  }
}

Pass plan_pass(const Gpu& gpu, const Dims& dims, const std::vector<bool>& is_reduced, bool is_first) {
  Strided kept{{}, {{}}};
  Strided reduced{{}, {{}}};
  const Dims strides = dense_strides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Strided& part = is_reduced[axis] ? reduced : kept;
    part.dims.push_back(dims[axis]);
    part.strides[0].push_back(strides[axis]);
  }
  kept = kept.collapsed();
  reduced = reduced.collapsed();
  Pass pass{.kept = Layout<1>(kept), .reduced = Layout<1>(reduced), .results = kept.count(), .length = reduced.count()};

  const bool along_rows = pass.length > 1 && reduced.strides[0].back() == 1;
  const int64_t run = along_rows ? reduced.dims.back() : kept.dims.back();
  if (is_first && pass.length > 0 && run % kItems == 0) {
    pass.packing = along_rows ? Packing::OfOneResult : Packing::OfNeighbouringResults;
  }
  const bool is_across = pass.packing == Packing::OfNeighbouringResults;
  const int64_t team_count = is_across ? pass.results / kItems : pass.results;
  const int64_t loads = is_across ? pass.length : ceil_div(pass.length, kItems);
  constexpr int64_t kLoadsPerThread = 4;
  const int most = along_rows ? kBlock : kBlock / power_of_two_for(team_count, kWarp);
  pass.team = power_of_two_for(ceil_div(loads, kLoadsPerThread), most);
  pass.team_stride = along_rows ? 1 : kBlock / pass.team;

  constexpr int64_t kBlocksPerMultiprocessor = 16;
  const int64_t groups = ceil_div(team_count, kBlock / pass.team);
  const int64_t to_fill = std::min(ceil_div(kBlocksPerMultiprocessor * gpu.multiprocessors(), groups),
                                   loads / (pass.team * 2 * kLoadsPerThread));
  const int64_t chunks = is_first ? std::max({to_fill, ceil_div(loads, pass.team * kLongestRun), int64_t{1}}) : 1;
  const int64_t stride = pass.team * kItems;
  pass.chunk_length = std::max(ceil_div(ceil_div(pass.length, chunks), stride) * stride, stride);
  pass.chunks = Divisor(ceil_div(pass.length, pass.chunk_length));
  pass.blocks = groups * pass.chunks.value();
  return pass;
}

template <typename Reducer>
Kernel make_kernel(Gpu& gpu, const Reducer& reducer, const Dims& dims, const std::vector<bool>& reduced) {
  using State = typename Reducer::State;
  using Tensors = Elements<typename Reducer::Element>;
  const Pass first = plan_pass(gpu, dims, reduced, true);
  const int64_t chunks = first.chunks.value();
  const Pass second = plan_pass(gpu, {first.results, chunks}, {false, true}, false);
  const auto run = [=, &gpu](const KernelCall& call) {
    auto* const partials = static_cast<State*>(call.scratch());
    const Tensors y(call.output());
    launch(gpu, reduce_kernel<Reducer>, {first.blocks}, first, reducer, Tensors(call.input()), partials, y);
    if (chunks > 1) launch(gpu, reduce_kernel<Reducer>, {second.blocks}, second, reducer, Tensors(), partials, y);
  };
  return {.run = run, .scratch_bytes = chunks > 1 ? first.results * chunks * static_cast<int64_t>(sizeof(State)) : 0};
}

std::vector<bool> mark_axes(const std::vector<int64_t>& axes, int64_t rank) {
  std::vector<bool> marks(rank);
  for (const int64_t axis : normalize_axes(axes, rank)) marks[axis] = true;
  return marks;
}

template <Reduction Kind, typename Attributes>
Kernel prepare_reduction(const KernelSetup& setup, Gpu& gpu) {
  const Value x = setup.node.input();
  return make_reduction(gpu, Kind, x.dtype(), x.dims(), mark_axes(Attributes::of(setup.node).axes, x.rank()));
}

template <bool Largest, typename Attributes>
Kernel prepare_position(const KernelSetup& setup, Gpu& gpu) {
  const Value x = setup.node.input();
  const auto attributes = Attributes::of(setup.node);
  return visit_wide(x.dtype(), [&]<typename T>(T) {
    const Extreme<T> reducer{x.dtype(), Largest, attributes.last, true};
    return make_kernel(gpu, reducer, x.dims(), mark_axes({attributes.axis}, x.rank()));
  });
}

}  // namespace

Kernel make_reduction(Gpu& gpu, Reduction reduction, DType dtype, const Dims& dims, const std::vector<bool>& reduced) {
  if (reduction == Reduction::Sum || reduction == Reduction::Mean) {
    int64_t divisor = 1;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (reduced[axis] && reduction == Reduction::Mean) divisor *= dims[axis];
    }
    return visit_real(dtype,
                      [&]<typename T>(T) { return make_kernel(gpu, Sum<T>{static_cast<T>(divisor)}, dims, reduced); });
  }
  return visit_wide(dtype, [&]<typename T>(T) {
    if (reduction == Reduction::Product) return make_kernel(gpu, Product<T>{}, dims, reduced);
    const bool largest = reduction == Reduction::Max;
    const T of_nothing = dtype == DType::U64 ? static_cast<T>(ops::empty_extreme<uint64_t>(dtype, largest))
                                             : ops::empty_extreme<T>(dtype, largest);
    return make_kernel(gpu, Extreme<T>{.dtype = dtype, .largest = largest, .of_nothing = of_nothing}, dims, reduced);
  });
}

void add_reduction_kernels(KernelTable& table) {
  table.add(ops::sum_op(), prepare_reduction<Reduction::Sum, ops::SumAttributes>);
  table.add(ops::mean_op(), prepare_reduction<Reduction::Mean, ops::MeanAttributes>);
  table.add(ops::prod_op(), prepare_reduction<Reduction::Product, ops::ProdAttributes>);
  table.add(ops::max_op(), prepare_reduction<Reduction::Max, ops::MaxAttributes>);
  table.add(ops::min_op(), prepare_reduction<Reduction::Min, ops::MinAttributes>);
  table.add(ops::arg_max_op(), prepare_position<true, ops::ArgMaxAttributes>);
  table.add(ops::arg_min_op(), prepare_position<false, ops::ArgMinAttributes>);
}

}  // namespace lockstep::cuda

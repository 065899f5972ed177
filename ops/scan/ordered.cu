// Scans whose steps cannot change places, or whose state is more than an element. A thread sums up each chunk of a
// line, the same method scans those summaries, and each thread then goes through its chunk from where the last one
// ended.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/scan/ops.h"

namespace lockstep::cuda {
namespace {

/// A double with an exponent of its own. The product of a stretch in the middle of a line can overflow, where no
/// running product does.
struct Scaled {
  double fraction;
  int64_t exponent;

  __device__ static Scaled of(double value, int64_t exponent = 0) {
    int own = 0;
    const double fraction = frexp(value, &own);
    return {fraction, exponent + own};
  }
  __device__ Scaled operator*(Scaled other) const { return of(fraction * other.fraction, exponent + other.exponent); }
  __device__ double value() const {
    return ldexp(fraction, static_cast<int>(std::clamp<int64_t>(exponent, -4096, 4096)));
  }
};

// A scan `read`s an element as a state, and `combine`s a state with a later one. It `write`s one, and gives it back as
// a scan of one element after another would have it.

struct FloatProduct {
  using State = Scaled;

  Elements<double> x;
  Elements<double> y;
  /// To the element before, in a scan that is exclusive.
  int64_t back;

  __device__ State read(int64_t offset, int64_t index) const {
    return Scaled::of(back != 0 && index == 0 ? 1 : x[offset + back]);
  }
  __device__ static State combine(State a, State b) { return a * b; }
  __device__ State write(int64_t offset, State state) const {
    y.store(offset, state.value());
    return Scaled::of(state.value());
  }
};

struct IntegerProduct {
  using State = uint64_t;

  Elements<int64_t> x;
  Elements<int64_t> y;
  int64_t back;

  __device__ State read(int64_t offset, int64_t index) const { return back != 0 && index == 0 ? 1 : x[offset + back]; }
  __device__ static State combine(State a, State b) { return a * b; }
  __device__ State write(int64_t offset, State state) const {
    y.store(offset, static_cast<int64_t>(state));
    return state;
  }
};

struct Recurrence {
  /// What a stretch makes of the value before it.
  struct State {
    Scaled factor;
    double term;
  };

  Elements<double> factors;
  Elements<double> terms;
  Elements<double> y;

  __device__ State read(int64_t offset, int64_t /*index*/) const {
    return {Scaled::of(factors[offset]), terms[offset]};
  }
  __device__ static State combine(State a, State b) {
    return {a.factor * b.factor, (b.factor * Scaled::of(a.term)).value() + b.term};
  }
  __device__ State write(int64_t offset, State state) const {
    y.store(offset, state.term);
    return state;
  }
};

template <typename T>
struct Extreme {
  struct State {
    T value;
    int64_t index;
  };

  Elements<T> x;
  Elements<T> values;
  int64_t* indices;
  bool largest;

  __device__ State read(int64_t offset, int64_t index) const { return {x[offset], index}; }
  __device__ State combine(State a, State b) const {
    const bool holds = (a.value != a.value && b.value == b.value) ||
                       (largest ? is_below(b.value, a.value, x.dtype()) : is_below(a.value, b.value, x.dtype()));
    return holds ? a : b;
  }
  __device__ State write(int64_t offset, State state) const {
    values.store(offset, state.value);
    indices[offset] = state.index;
    return state;
  }
};

/// The lines of the tensor, or those of the summaries of the level below, which are scanned in place.
template <typename State>
struct Level {
  Lines lines;
  bool reverse;
  int64_t chunk_length;
  Divisor chunks;
  /// Null on the first level.
  State* elements;
  /// Laid out like the lines, with a chunk for an element.
  State* summaries;
};

template <typename Scan, typename State = typename Scan::State>
__global__ void __launch_bounds__(kBlock) chunk_kernel(Level<State> level, Scan scan, bool sums_up) {
  const Lines& lines = level.lines;
  const int64_t number = thread_number();
  if (number >= lines.count * level.chunks.value()) return;
  int64_t before = number;
  const int64_t after = lines.inner.peel(before);
  const int64_t start = level.chunks.peel(before) * level.chunk_length;
  const int64_t end = std::min(start + level.chunk_length, lines.length);
  const bool continues = !sums_up && start > 0;
  State state = continues ? level.summaries[number - lines.step()] : State{};
#pragma unroll 1
  for (int64_t index = start; index < end; ++index) {
    const int64_t offset =
        (before * lines.length + (level.reverse ? lines.length - 1 - index : index)) * lines.step() + after;
    const State next = level.elements != nullptr ? level.elements[offset] : scan.read(offset, index);
    state = continues || index > start ? scan.combine(state, next) : next;
    if (sums_up) continue;
    if (level.elements != nullptr) {
      level.elements[offset] = state;
    } else {
      state = scan.write(offset, state);
    }
  }
  if (sums_up) level.summaries[number] = state;
}

/// `scan_of` gives the scan for a call.
template <typename Scan, typename State = typename Scan::State, typename ScanOf>
Kernel make_scan(Gpu& gpu, Lines lines, bool reverse, ScanOf scan_of) {
  constexpr int64_t kShortLine = 64;
  constexpr int64_t kLeastChunk = 16;
  const int64_t busy_threads = int64_t{512} * gpu.multiprocessors();
  ScratchPlan scratch;
  std::vector<std::pair<Level<State>, ScratchPlan::Array<State>>> levels;
  do {
    const int64_t wanted = lines.length <= kShortLine ? 1 : ceil_div(busy_threads, std::max<int64_t>(lines.count, 1));
    const int64_t chunk_length = wanted == 1 ? lines.length : std::max(ceil_div(lines.length, wanted), kLeastChunk);
    const int64_t chunks = wanted == 1 ? 1 : ceil_div(lines.length, chunk_length);
    levels.emplace_back(Level<State>{lines, reverse && levels.empty(), chunk_length, Divisor(chunks)},
                        scratch.reserve<State>(chunks > 1 ? lines.count * chunks : 0));
    lines.length = chunks;
  } while (lines.length > 1);

  const auto run = [=, &gpu](const KernelCall& call) {
    const auto pass = [&](size_t index, bool sums_up) {
      Level<State> level = levels[index].first;
      level.elements = index > 0 ? levels[index - 1].second.in(call.scratch()) : nullptr;
      level.summaries = levels[index].second.in(call.scratch());
      launch(gpu, chunk_kernel<Scan>, {ceil_div(level.lines.count * level.chunks.value(), kBlock)}, level,
             scan_of(call), sums_up);
    };
    for (size_t index = 0; index + 1 < levels.size(); ++index) pass(index, true);
    for (size_t index = levels.size(); index-- > 0;) pass(index, false);
  };
  return {.run = run, .scratch_bytes = scratch.bytes()};
}

Kernel prepare_cumprod(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::CumprodAttributes::of(setup.node);
  const Lines lines(setup.node.output().dims(), attributes.flatten ? 0 : attributes.axis);
  const int64_t back = !attributes.exclusive ? 0 : attributes.reverse ? lines.step() : -lines.step();
  return visit_wide(setup.node.output().dtype(), [&]<typename T>(T) {
    using Product = std::conditional_t<std::is_integral_v<T>, IntegerProduct, FloatProduct>;
    return make_scan<Product>(gpu, lines, attributes.reverse, [back](const KernelCall& call) {
      return Product{Elements<T>(call.input()), Elements<T>(call.output()), back};
    });
  });
}

Kernel prepare_linear_scan(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::LinearScanAttributes::of(setup.node);
  return make_scan<Recurrence>(gpu, Lines(setup.node.output().dims(), attributes.axis), attributes.reverse,
                               [](const KernelCall& call) {
                                 return Recurrence{Elements<double>(call.input(0)), Elements<double>(call.input(1)),
                                                   Elements<double>(call.output())};
                               });
}

template <bool Largest, typename Attributes>
Kernel prepare_extremes(const KernelSetup& setup, Gpu& gpu) {
  const Lines lines(setup.node.input().dims(), Attributes::of(setup.node).axis);
  return visit_wide(setup.node.input().dtype(), [&]<typename T>(T) {
    return make_scan<Extreme<T>>(gpu, lines, false, [](const KernelCall& call) {
      return Extreme<T>{Elements<T>(call.input()), Elements<T>(call.output(0)), call.output(1).data<int64_t>(),
                        Largest};
    });
  });
}

}  // namespace

void add_ordered_scan_kernels(KernelTable& table) {
  table.add(ops::cumprod_op(), prepare_cumprod);
  table.add(ops::linear_scan_op(), prepare_linear_scan);
  table.add(ops::cummax_op(), prepare_extremes<true, ops::CummaxAttributes>);
  table.add(ops::cummin_op(), prepare_extremes<false, ops::CumminAttributes>);
}

}  // namespace lockstep::cuda

#pragma once

#include "ops/cuda/elements.cuh"
#include "ops/cuda/fast_math.cuh"

// What each scan carries from one element to the next. A scan that runs in tiles can also `reduce` a thread's run
// of elements, in any order, and `scan` it in place from a state.
namespace lockstep::cuda {

inline constexpr int kRun = 16;

template <typename Scan, typename T>
__device__ void scan_stepwise(typename Scan::State state, bool exclusive, T* run, int stride) {
#pragma unroll 2
  for (int i = 0; i < kRun; ++i) {
    const auto next = Scan::combine(state, Scan::lift(run[i * stride]));
    run[i * stride] = Scan::finish(exclusive ? state : next);
    state = next;
  }
}

template <typename T>
struct RunningSum {
  using Element = T;
  using State = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  static constexpr T kNeutral = 0;

  __device__ static State identity() { return 0; }
  __device__ static State lift(T element) { return element; }
  __device__ static State combine(State a, State b) { return a + b; }
  __device__ static T finish(State state) { return static_cast<T>(state); }

  __device__ static State reduce(const T (&items)[kRun]) {
    State sum = 0;
    for (const T item : items) sum += item;
    return sum;
  }
  __device__ static void scan(State state, bool exclusive, T* run, int stride) {
    scan_stepwise<RunningSum>(state, exclusive, run, stride);
  }
};

template <typename T>
struct RunningLogSum {
  using Element = T;
  /// Stands for `largest + log1p(rest)`, so that combining takes one exponential and no logarithm.
  struct alignas(2 * sizeof(T)) State {
    T largest;
    T rest;
  };
  static constexpr T kNeutral = -kInfinity<T>;

  /// The error of the hardware's exponential grows with the gap, as the term's share of the sum shrinks.
  __device__ static T share(T gap) {
    if constexpr (std::is_same_v<T, float>) {
      return fast_exp(gap);
    } else {
      return exp(gap);
    }
  }

  __device__ static State identity() { return {kNeutral, 0}; }
  __device__ static State lift(T element) { return {element, 0}; }
  __device__ static State combine(State a, State b) {
    // The difference of equal infinities would be NaN. A NaN element spreads through `rest`.
    const T factor = share(a.largest == b.largest ? 0 : -fabs(a.largest - b.largest));
    const State high = a.largest > b.largest ? a : b;
    const State low = a.largest > b.largest ? b : a;
    return {high.largest, high.rest + fma(low.rest, factor, factor)};
  }
  __device__ static T finish(State state) { return state.largest + log1p(state.rest); }

  __device__ static State reduce(const T (&items)[kRun]) {
    T largest = kNeutral;
    for (const T item : items) largest = fmax(largest, item);
    // Counted apart, the ones do not round away terms that are far smaller.
    T ties = -1;
    T rest = 0;
#pragma unroll
    for (const T item : items) {
      const T term = share(item - largest);
      ties += item == largest ? 1 : 0;
      rest += item == largest ? 0 : term;
    }
    return {largest, rest + ties};
  }

  /// Past a line's first elements the sum is above 2, where the hardware's logarithm is accurate, and no element is
  /// much larger than `largest`. That can then stay as it is, and the scan becomes one of plain sums.
  __device__ static bool is_settled(State state, const T (&items)[kRun]) {
    constexpr T kMostRise = 4;
    T largest = kNeutral;
    for (const T item : items) largest = fmax(largest, item);
    return state.rest >= 1 && largest - state.largest <= kMostRise && state.largest < kInfinity<T>;
  }

  /// Turns the items into the running sum of their shares, and gives the last.
  __device__ static T sum_shares(State settled, T (&items)[kRun]) {
    T sum = 0;
    for (T& item : items) item = sum += share(item - settled.largest);
    return sum;
  }

  __device__ static void finish_shares(State settled, const T (&sums)[kRun], bool exclusive, T* run, int stride) {
    const T before = 1 + settled.rest;
    // An exclusive scan is an inclusive one moved on by one.
    if (exclusive) run[0] = settled.largest + fast_log(before);
    for (int i = 0; i < kRun; ++i) {
      if (i + 1 < kRun || !exclusive) run[(i + exclusive) * stride] = settled.largest + fast_log(before + sums[i]);
    }
  }

  __device__ static void scan(State state, bool exclusive, T* run, int stride) {
    if constexpr (std::is_same_v<T, float>) {
      T items[kRun];
      for (int i = 0; i < kRun; ++i) items[i] = run[i * stride];
      if (is_settled(state, items)) {
        sum_shares(state, items);
        return finish_shares(state, items, exclusive, run, stride);
      }
    }
    scan_stepwise<RunningLogSum>(state, exclusive, run, stride);
  }
};

}  // namespace lockstep::cuda

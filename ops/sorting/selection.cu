// `topk` by radix selection. Each pass keeps the best `k` of every chunk of a line, in their order, until so few are
// left that each can count those that beat it.

#include "ops/cuda/indices.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/sorting/keys.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kItems = 16;
constexpr int kChunk = kItems * kBlock;
constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;

/// The lowest key is the best.
struct Candidate {
  uint64_t key;
  int64_t position;
};

/// What is left of each line.
struct Candidates {
  Keys keys;
  Lines lines;
  bool largest;
  int64_t length;
  /// As [lines, length]. Null before the first pass.
  const Candidate* kept;

  __device__ Candidate at(int64_t line, int64_t first, int64_t index) const {
    if (kept != nullptr) return kept[line * length + index];
    const uint64_t key = keys[first + index * lines.step()];
    return {largest ? keys.largest() - key : key, index};
  }
};

/// The sum of the lanes before this one.
__device__ int lanes_before(int value) {
  int sum = value;
  for (int step = 1; step < kWarp; step *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, sum, step);
    if (threadIdx.x % kWarp >= step) sum += earlier;
  }
  return sum - value;
}

/// The worst key that is kept, and how many that equal it are.
struct Threshold {
  uint64_t key;
  int ties;
};

/// Finds it digit by digit, from the counts of the keys that agree with it so far.
__device__ Threshold find_threshold(const uint64_t (&keys)[kItems], int own, int bits, int wanted) {
  __shared__ int counts[kDigits];
  __shared__ Threshold found;
  Threshold threshold{0, wanted};
#pragma unroll 1
  for (int shift = bits - kDigitBits; shift >= 0; shift -= kDigitBits) {
    for (int digit = threadIdx.x; digit < kDigits; digit += blockDim.x) counts[digit] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const uint64_t digit = (keys[i] ^ threshold.key) >> shift;
      if (i < own && digit < kDigits) atomicAdd(&counts[digit], 1);
    }
    __syncthreads();
    if (threadIdx.x < kWarp) {
      constexpr int kPerLane = kDigits / kWarp;
      const int first = threadIdx.x * kPerLane;
      int sum = 0;
      for (int i = 0; i < kPerLane; ++i) sum += counts[first + i];
      int missing = threshold.ties - lanes_before(sum);
      for (int digit = first; digit < first + kPerLane; missing -= counts[digit++]) {
        if (missing > 0 && missing <= counts[digit]) found = {threshold.key | uint64_t(digit) << shift, missing};
      }
    }
    __syncthreads();
    threshold = found;
  }
  return threshold;
}

__global__ void __launch_bounds__(kBlock) select_kernel(const __grid_constant__ Candidates from, Divisor chunks, int k,
                                                        int64_t kept_length, Candidate* kept) {
  const auto [line, chunk] = chunks.divide(blockIdx.x);
  const int64_t first = from.lines.first(line);
  const int64_t start = chunk * kChunk + threadIdx.x * kItems;
  const int length = static_cast<int>(std::min<int64_t>(from.length - chunk * kChunk, +kChunk));
  const int own = length - threadIdx.x * kItems;
  uint64_t keys[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) keys[i] = from.at(line, first, std::min(start + i, from.length - 1)).key;
  const Threshold threshold = find_threshold(keys, own, from.keys.bits(), min(k, length));

  // The better keys are counted in the low half, and the ties in the high one.
  constexpr int kTie = 1 << 16;
  uint32_t better = 0;
  uint32_t equal = 0;
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    better |= (i < own && keys[i] < threshold.key) << i;
    equal |= (i < own && keys[i] == threshold.key) << i;
  }
  const int counts = __popc(better) + __popc(equal) * kTie;
  int before = lanes_before(counts);
  __shared__ int of_warp[kBlock / kWarp];
  if (threadIdx.x % kWarp == kWarp - 1) of_warp[threadIdx.x / kWarp] = before + counts;
  __syncthreads();
  for (int warp = 0; warp < threadIdx.x / kWarp; ++warp) before += of_warp[warp];
  kept += line * kept_length + chunk * k;
  for (uint32_t left = better | equal; left != 0; left &= left - 1) {
    const int i = __ffs(left) - 1;
    const bool is_tie = (equal >> i & 1) != 0;
    if (!is_tie || before / kTie < threshold.ties)
      kept[before % kTie + min(before / kTie, threshold.ties)] = from.at(line, first, start + i);
    before += is_tie ? kTie : 1;
  }
}

void write_in_order(Gpu& gpu, const Candidates& from, const Lines& to, void* values, int64_t* indices) {
  const Divisor length(from.length);
  for_each(gpu, from.lines.count * from.length, [=] __device__(int64_t number) {
    const auto [line, own] = length.divide(number);
    const int64_t first = from.lines.first(line);
    const Candidate candidate = from.at(line, first, own);
    int64_t rank = 0;
#pragma unroll 4
    for (int other = 0; other < from.length; ++other) {
      const uint64_t key = from.at(line, first, other).key;
      rank += key < candidate.key || (key == candidate.key && other < own);
    }
    if (rank >= to.length) return;
    const int64_t target = to.first(line) + rank * to.step();
    from.keys.copy(first + candidate.position * from.lines.step(), values, target);
    indices[target] = candidate.position;
  });
}

}  // namespace

Kernel make_selection(const Node& node, Gpu& gpu, int64_t axis, bool largest) {
  constexpr int64_t kFewCandidates = 32;
  const Lines from(node.input().dims(), axis);
  const Lines to(node.output().dims(), axis);
  const int64_t k = to.length;
  if (k > kChunk / 4 || (k > kFewCandidates && k > from.length / 4)) return {};
  ScratchPlan scratch;
  std::vector<std::pair<int64_t, ScratchPlan::Array<Candidate>>> passes;
  for (int64_t length = from.length; length > std::max(k, kFewCandidates);) {
    length = length / kChunk * k + std::min(length % kChunk, k);
    passes.emplace_back(length, scratch.reserve<Candidate>(from.count * length));
  }
  const auto run = [=, &gpu](const KernelCall& call) {
    Candidates left{Keys(call.input()), from, largest, from.length, nullptr};
    for (const auto& [length, memory] : passes) {
      const int64_t chunks = ceil_div(left.length, kChunk);
      const auto threads = static_cast<int>(std::min<int64_t>(round_up(ceil_div(left.length, kItems), kWarp), kBlock));
      launch(gpu, select_kernel, {from.count * chunks, threads}, left, Divisor(chunks), static_cast<int>(k), length,
             memory.in(call.scratch()));
      left.length = length;
      left.kept = memory.in(call.scratch());
    }
    write_in_order(gpu, left, to, call.output(0).data(), call.output(1).data<int64_t>());
  };
  return {.run = run, .scratch_bytes = scratch.bytes(), .name = "selection"};
}

}  // namespace lockstep::cuda

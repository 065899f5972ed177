// CUB's radix sort takes long to compile, so this is its only use, for one type of key.

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>

#include "ops/cuda/primitives.h"

namespace lockstep::cuda {
namespace {

constexpr int kKeyBits = 64;

/// Each array is twice `count` long, for CUB to go back and forth. Without a workspace it only says how large.
PairSort::Pairs sort(Gpu& gpu, PairSort::Pairs pairs, int64_t count, int bits, void* workspace, size_t& bytes) {
  cub::DoubleBuffer<uint64_t> keys(pairs.keys, pairs.keys == nullptr ? nullptr : pairs.keys + count);
  cub::DoubleBuffer<int64_t> positions(pairs.positions, pairs.keys == nullptr ? nullptr : pairs.positions + count);
  check(cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, positions, count, 0, bits, gpu.stream()), "sorting");
  return {keys.Current(), positions.Current()};
}

}  // namespace

PairSort::PairSort(Gpu& gpu, ScratchPlan& scratch, int64_t count)
    : count_(count), keys_(scratch.reserve<uint64_t>(2 * count)), positions_(scratch.reserve<int64_t>(2 * count)) {
  sort(gpu, {nullptr, nullptr}, count, kKeyBits, nullptr, workspace_bytes_);
  workspace_ = scratch.reserve(static_cast<int64_t>(workspace_bytes_));
}

PairSort::Pairs PairSort::run(Gpu& gpu, void* scratch, int bits) const {
  size_t bytes = workspace_bytes_;
  return sort(gpu, unsorted(scratch), count_, std::max(bits, 1), workspace_.in(scratch), bytes);
}

}  // namespace lockstep::cuda

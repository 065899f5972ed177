#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/cuda/gpu.h"

// Launching kernels, and what their threads do together.
namespace lockstep::cuda {

inline constexpr unsigned kAllLanes = 0xffffffff;

/// The least power of two that reaches `count`, but at most `limit`.
constexpr int power_of_two_for(int64_t count, int limit) {
  int power = 1;
  while (power < count && power < limit) power *= 2;
  return power;
}

template <typename... Parameters>
void launch(Gpu& gpu, void (*kernel)(Parameters...), const Grid& grid,
            const std::type_identity_t<Parameters>&... arguments) {
  const void* addresses[] = {&arguments...};
  gpu.launch(reinterpret_cast<const void*>(kernel), grid, const_cast<void**>(addresses));
}

/// Lets the next kernel start early, and waits until the ones before have finished. See `Grid::starts_early`.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

/// Has the L2 cache fetch a line. It reads no value, so it may come before `await_inputs`.
__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// The calling thread's number in the whole grid.
__device__ inline int64_t thread_number() { return static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x; }

/// The block's `Grid::shared_bytes`, aligned for any pack.
template <typename T>
__device__ T* shared_memory() {
  extern __shared__ __align__(16) std::byte memory[];
  return reinterpret_cast<T*>(memory);
}

template <bool StartsEarly, typename Body>
__global__ void __launch_bounds__(kBlock) for_each_kernel(int64_t count, const __grid_constant__ Body body) {
  const int64_t index = thread_number();
  if constexpr (StartsEarly) await_inputs();
  if (index < count) body(index);
}

/// Runs `body(index)` on a thread of its own for each index below `count`.
template <bool StartsEarly = false, typename Body>
void for_each(Gpu& gpu, int64_t count, const Body& body) {
  launch(gpu, for_each_kernel<StartsEarly, Body>, {ceil_div(count, kBlock), kBlock, 0, StartsEarly}, count, body);
}

__device__ inline void raise(const Fault& fault, int64_t value = 0) {
  if (atomicExch(fault.claimed, 1) == 0) *fault.record = {fault.site, value};
}

/// `team_reduce` for a team that is no larger than a warp.
template <typename T, typename Combine>
__device__ T lane_reduce(T value, int team, Combine combine) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) {
    if (step < team) value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

template <typename T>
__device__ T lane_sum(T value, int team) {
  return lane_reduce(value, team, [](T a, T b) { return a + b; });
}

/// Passes over NaN.
__device__ inline float lane_max(float value, int team) {
  return lane_reduce(value, team, [](float a, float b) { return fmaxf(a, b); });
}

/// `lane_sum` of several values, over every `spacing`th lane of a team.
template <int Count>
__device__ void lane_sums(float (&values)[Count], int team, int spacing = 1) {
#pragma unroll 1
  for (int step = team / 2; step >= spacing; step /= 2) {
    for (float& value : values) value += __shfl_xor_sync(kAllLanes, value, step);
  }
}

/// Combines the values of each team of `team` neighbouring threads, and gives all of them the result. `team` is a
/// power of two. Every thread of the block must call it, and `combine` must be commutative.
template <typename T, typename Combine>
__device__ T team_reduce(T value, int team, Combine combine) {
  value = lane_reduce(value, team, combine);
  if (team <= kWarp) return value;
  __shared__ T of_warp[kWarp];
  __syncthreads();
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  const int warps = team / kWarp;
  return lane_reduce(of_warp[(threadIdx.x & ~(team - 1)) / kWarp + (threadIdx.x & (warps - 1))], warps, combine);
}

template <typename T>
__device__ T team_sum(T value, int team) {
  return team_reduce(value, team, [](T a, T b) { return a + b; });
}

/// Passes over NaN.
template <typename T>
__device__ T team_max(T value, int team) {
  return team_reduce(value, team, [](T a, T b) { return fmax(a, b); });
}

}  // namespace lockstep::cuda

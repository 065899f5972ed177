#pragma once

#include "ops/cuda/elements.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/fused/ops.h"

// What the attention kernels share.
namespace lockstep::cuda {

using ZeroRows = ops::FusedAttentionAttributes::ZeroRows;

/// A tensor seen as [batch, heads, rows, columns].
struct Heads {
  void* data = nullptr;
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t row_stride = 0;

  __device__ int64_t start(int64_t entry, int64_t head) const { return entry * batch_stride + head * head_stride; }
};

struct Attention {
  DType dtype;
  Heads query;
  Heads key;
  Heads value;
  Heads y;
  int64_t batch;
  Divisor heads;
  Divisor heads_per_group;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
  double scale;
  bool causal;
  ZeroRows zero_rows;
  Heads mask;
  int64_t mask_key_stride;
  bool mask_selects;
  bool has_mask;
  /// Of a cache, how many keys are filled in. The others hold anything.
  const int64_t* length;
  bool has_length;
  /// The widest word that all rows of the operands consist of.
  int word_bytes;
  Divisor query_tiles;
  Divisor column_tiles;
};

__device__ inline int64_t filled_keys(const Attention& plan) {
  return plan.has_length ? std::clamp<int64_t>(*plan.length, 0, plan.keys) : plan.keys;
}

/// How many keys a query sees, from the first.
__device__ inline int64_t visible_keys(const Attention& plan, int64_t query) {
  return plan.causal ? std::min(plan.keys, query + 1) : plan.keys;
}

/// What the mask adds to a score. A kernel that knows the stored type names it.
template <typename T, typename Stored = void>
__device__ T mask_term(const Attention& plan, int64_t mask_start, int64_t query, int64_t key) {
  const int64_t offset = mask_start + query * plan.mask.row_stride + key * plan.mask_key_stride;
  if (plan.mask_selects) return static_cast<const bool*>(plan.mask.data)[offset] ? 0 : -kInfinity<T>;
  if constexpr (std::is_void_v<Stored>) {
    return Elements<T>(plan.mask.data, plan.dtype)[offset];
  } else {
    return static_cast<T>(static_cast<const Stored*>(plan.mask.data)[offset]);
  }
}

/// Whether a query whose weights add up to `total` gives zeros.
template <typename T>
__device__ bool gives_zeros(const Attention& plan, T total) {
  return plan.keys == 0 || (total == 0 && plan.zero_rows != ZeroRows::None) ||
         (total != total && plan.zero_rows == ZeroRows::Undefined);
}

struct AttentionMethod {
  std::function<void(const Attention& plan, void* scratch)> run;
  int64_t scratch_bytes = 0;
  std::string name;
};

/// These are given a plan without its addresses, and have nothing to run where the dtype, the sizes or the card do not
/// suit them.
AttentionMethod split_attention(Gpu& gpu, const Attention& sizes);
AttentionMethod hopper_attention(Gpu& gpu, const Attention& sizes);
AttentionMethod tensor_core_attention(Gpu& gpu, const Attention& sizes);

}  // namespace lockstep::cuda

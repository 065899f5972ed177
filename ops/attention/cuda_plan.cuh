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
  bool is_packed;
  Divisor query_tiles;
  Divisor column_tiles;
};

/// How many keys a query sees, from the first.
__device__ inline int64_t visible_keys(const Attention& plan, int64_t query) {
  return plan.causal ? std::min(plan.keys, query + 1) : plan.keys;
}

/// What the mask adds to a score.
template <typename T>
__device__ T mask_term(const Attention& plan, int64_t mask_start, int64_t query, int64_t key) {
  const int64_t offset = mask_start + query * plan.mask.row_stride + key * plan.mask_key_stride;
  if (!plan.mask_selects) return Elements<T>(plan.mask.data, plan.dtype)[offset];
  return static_cast<const bool*>(plan.mask.data)[offset] ? 0 : -kInfinity<T>;
}

/// Whether a query whose weights add up to `total` gives zeros.
template <typename T>
__device__ bool gives_zeros(const Attention& plan, T total) {
  return plan.keys == 0 || (total == 0 && plan.zero_rows != ZeroRows::None) ||
         (total != total && plan.zero_rows == ZeroRows::Undefined);
}

/// For operands whose rows are aligned to 16 bytes. False where the dtype, the sizes or the card do not suit.
bool attend_on_tensor_cores(Gpu& gpu, Attention plan);

}  // namespace lockstep::cuda

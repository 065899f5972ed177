// Attention in float16 and bfloat16, by the method of kernels.cu, with both products on the tensor cores. Each warp
// has 16 queries, and its scores stay in registers from the one product to the other.

#include <cuda_pipeline.h>

#include "ops/attention/cuda_plan.cuh"

namespace lockstep::cuda {
namespace {

/// The tensor cores multiply a 16x16 matrix by a 16x8 one. Of a result, each thread of a quad holds two neighbouring
/// columns, in the quad's row and in the eighth below it.
constexpr int kStep = 16;
constexpr int kResultColumns = 8;
constexpr int kQuad = 4;
using Operand = Pack<uint32_t, 4>;
using Result = float[2][2];

constexpr int kThreads = 128;
/// Of queries and of keys alike.
constexpr int kTileRows = kThreads / kWarp * kStep;
constexpr int kPerWord = 8;
constexpr int kLeastArchitecture = 80;

/// The spare word keeps a column's elements in different banks.
template <int Side>
using Tile = uint4[kTileRows][Side / kPerWord + 1];

/// Starts to fill a tile from `first` on, with zeros beyond the rows and columns that are left.
template <typename Stored, int Side>
__device__ void fetch(Tile<Side>& tile, const Stored* first, int64_t row_stride, int64_t rows, int64_t columns) {
  constexpr int kWords = Side / kPerWord;
  const int word = threadIdx.x % kWords;
#pragma unroll
  for (int pass = 0; pass < kTileRows * kWords / kThreads; ++pass) {
    const int row = pass * (kThreads / kWords) + threadIdx.x / kWords;
    if (row < rows && word * kPerWord < columns) {
      __pipeline_memcpy_async(&tile[row][word], first + row * row_stride + word * kPerWord, sizeof(uint4));
    } else {
      tile[row][word] = {};
    }
  }
  __pipeline_commit();
}

template <typename Stored>
using MaskTile = Stored[kTileRows][kTileRows + kPerWord];

/// Of a mask that is the same for all queries, it fills one row.
template <typename Stored>
__device__ void load_mask(const Attention& plan, MaskTile<Stored>& tile, int64_t mask_start, int64_t first_query,
                          int64_t first_key) {
  const int column = threadIdx.x % kTileRows;
  if (first_key + column >= plan.keys) return;
  const auto rows =
      static_cast<int>(plan.mask.row_stride == 0 ? 1 : std::min<int64_t>(plan.queries - first_query, +kTileRows));
#pragma unroll 4
  for (int row = threadIdx.x / kTileRows; row < rows; row += kThreads / kTileRows)
    tile[row][column] = static_cast<Stored>(mask_term<float>(plan, mask_start, first_query + row, first_key + column));
}

__device__ void await_tiles() {
  __pipeline_wait_prior(0);
  __syncthreads();
}

/// Four 8x8 matrices, whose rows the lanes of the warp point at in turn.
template <bool Transposed>
__device__ Operand load_matrices(const uint4& row) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(&row));
  Operand m;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(address)
                 : "memory");
  }
  return m;
}

/// `c += a @ b` for a 16x16 `b`, and so for two results side by side.
template <typename Stored>
__device__ void multiply_add([[maybe_unused]] Result* c, [[maybe_unused]] const Operand& a,
                             [[maybe_unused]] const Operand& b) {
#if __CUDA_ARCH__ >= 800
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if constexpr (std::is_same_v<Stored, __half>) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(c[i][0][0]), "+f"(c[i][0][1]), "+f"(c[i][1][0]), "+f"(c[i][1][1])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * i]), "r"(b[2 * i + 1]));
    } else {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
          : "+f"(c[i][0][0]), "+f"(c[i][0][1]), "+f"(c[i][1][0]), "+f"(c[i][1][1])
          : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * i]), "r"(b[2 * i + 1]));
    }
  }
#endif
}

/// One query's softmax so far, of which this thread has a quarter.
struct RunningSoftmax {
  float peak = -kInfinity<float>;
  float total = 0;

  /// Turns the scores in `row` of the results into weights, and rescales what the earlier weights have summed.
  template <int Scores, int Sums>
  __device__ void take(int row, Result (&scores)[Scores], Result (&sums)[Sums]) {
    float highest = peak;
#pragma unroll
    for (const Result& score : scores) highest = fmaxf(highest, fmaxf(score[row][0], score[row][1]));
    highest = team_max(highest, kQuad);
    const float base = highest == -kInfinity<float> ? 0 : highest;
    const float rescale = __expf(peak - base);
    peak = highest;
    total *= rescale;
#pragma unroll
    for (Result& score : scores) {
      for (float& weight : score[row]) total += weight = __expf(weight - base);
    }
#pragma unroll
    for (Result& sum : sums) {
      for (float& part : sum[row]) part *= rescale;
    }
  }
};

/// `Side` is at least the depth and the width.
template <typename Stored, int Side>
__global__ void __launch_bounds__(kThreads) tensor_core_kernel(const __grid_constant__ Attention plan) {
  __shared__ Tile<Side> keys;
  // It holds the queries first.
  __shared__ Tile<Side> values;
  __shared__ MaskTile<Stored> mask;
  int64_t entry = blockIdx.x;
  // Under a causal mask the last queries have the most work, so they go first.
  const int64_t first_query = (plan.query_tiles.value() - 1 - plan.query_tiles.peel(entry)) * kTileRows;
  const int64_t head = plan.heads.peel(entry);
  const int64_t group = plan.heads_per_group.divide(head).quotient;
  const int lane = threadIdx.x % kWarp;
  const int warp_row = threadIdx.x / kWarp * kStep;
  const int own_row = warp_row + lane / kQuad;
  const int own_column = lane % kQuad * 2;
  const auto fetch_rows = [&](Tile<Side>& tile, const Heads& source, int64_t of, int64_t first, int64_t rows,
                              int64_t columns) {
    const Stored* start = static_cast<const Stored*>(source.data) + source.start(entry, of) + first * source.row_stride;
    fetch<Stored, Side>(tile, start, source.row_stride, rows - first, columns);
  };

  fetch_rows(values, plan.query, head, first_query, plan.queries, plan.depth);
  fetch_rows(keys, plan.key, group, 0, plan.keys, plan.depth);
  await_tiles();
  Operand queries[Side / kStep];
#pragma unroll
  for (int step = 0; step < Side / kStep; ++step)
    queries[step] = load_matrices<false>(values[warp_row + lane % kStep][2 * step + lane / kStep]);

  Result sums[Side / kResultColumns] = {};
  RunningSoftmax softmax[2];
  const int64_t visible = visible_keys(plan, first_query + kTileRows - 1);
#pragma unroll 1
  for (int64_t first_key = 0; first_key < visible; first_key += kTileRows) {
    // Each tile arrives while the other is multiplied.
    await_tiles();
    fetch_rows(values, plan.value, group, first_key, plan.keys, plan.width);
    if (plan.mask.data != nullptr) load_mask(plan, mask, plan.mask.start(entry, head), first_query, first_key);
    Result scores[kTileRows / kResultColumns] = {};
#pragma unroll
    for (int step = 0; step < Side / kStep; ++step) {
#pragma unroll
      for (int part = 0; part < kTileRows / kStep; ++part) {
        const uint4& row = keys[part * kStep + lane / kStep * 8 + lane % 8][2 * step + lane / 8 % 2];
        multiply_add<Stored>(scores + 2 * part, queries[step], load_matrices<false>(row));
      }
    }
    await_tiles();
    const int64_t next_key = first_key + kTileRows;
    if (next_key < visible) fetch_rows(keys, plan.key, group, next_key, plan.keys, plan.depth);

#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int64_t left = visible_keys(plan, first_query + own_row + row * 8) - first_key - own_column;
      const int limit = static_cast<int>(std::clamp<int64_t>(left, 0, +kTileRows));
      const Stored* terms = &mask[plan.mask.row_stride == 0 ? 0 : own_row + row * 8][own_column];
#pragma unroll
      for (int i = 0; i < kTileRows / kQuad; ++i) {
        const int column = i / 2 * kResultColumns + i % 2;
        float& score = scores[i / 2][row][i % 2];
        const float term = plan.mask.data == nullptr ? 0 : static_cast<float>(terms[column]);
        score = column < limit ? fmaf(score, static_cast<float>(plan.scale), term) : -kInfinity<float>;
      }
      softmax[row].take(row, scores, sums);
    }

#pragma unroll
    for (int step = 0; step < kTileRows / kStep; ++step) {
      Operand weights;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float (&pair)[2] = scores[2 * step + i / 2][i % 2];
        weights[i] = rounded_pair<Stored>(pair[0], pair[1]);
      }
#pragma unroll
      for (int part = 0; part < Side / kStep; ++part) {
        const uint4& row = values[step * kStep + lane % kStep][2 * part + lane / kStep];
        multiply_add<Stored>(sums + 2 * part, weights, load_matrices<true>(row));
      }
    }
  }

#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float total = team_sum(softmax[row].total, kQuad);
    const int64_t query = first_query + own_row + row * 8;
    Stored* y = static_cast<Stored*>(plan.y.data) + plan.y.start(entry, head) + query * plan.y.row_stride + own_column;
#pragma unroll
    for (int part = 0; part < Side / kResultColumns; ++part) {
      if (query >= plan.queries || part * kResultColumns >= plan.width) continue;
      *reinterpret_cast<uint32_t*>(y + part * kResultColumns) =
          gives_zeros(plan, total) ? 0 : rounded_pair<Stored>(sums[part][row][0] / total, sums[part][row][1] / total);
    }
  }
}

template <int Side>
auto kernel_for(DType dtype) {
  return dtype == DType::F16 ? tensor_core_kernel<__half, Side> : tensor_core_kernel<__nv_bfloat16, Side>;
}

}  // namespace

AttentionMethod tensor_core_attention(Gpu& gpu, const Attention& sizes) {
  const int64_t side = std::max(sizes.depth, sizes.width);
  if (!is_half(sizes.dtype) || side > 128 || sizes.word_bytes < 16 || sizes.has_length ||
      gpu.properties().major * 10 < kLeastArchitecture) {
    return {};
  }
  const auto kernel = side > 64 ? kernel_for<128>(sizes.dtype) : kernel_for<64>(sizes.dtype);
  // A build for older cards alone runs on this one, but without the products.
  cudaFuncAttributes built{};
  check(cudaFuncGetAttributes(&built, kernel), "loading a kernel");
  if (built.ptxVersion < kLeastArchitecture) return {};
  const auto run = [&gpu, kernel](Attention plan, void* /*scratch*/) {
    plan.query_tiles = Divisor(ceil_div(plan.queries, kTileRows));
    launch(gpu, kernel, {plan.batch * plan.heads.value() * plan.query_tiles.value(), kThreads}, plan);
  };
  return {.run = run, .name = "tensor cores"};
}

}  // namespace lockstep::cuda

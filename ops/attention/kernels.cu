// A block takes a tile of one head's queries past all keys, a tile at a time, and rescales what it has summed
// whenever a larger score turns up. The scores never reach device memory.

#include "ops/attention/cuda_plan.cuh"
#include "ops/attention/ops.h"
#include "ops/cuda/kernel_table.h"

namespace lockstep::cuda {
namespace {

/// A team of threads shares a few queries, and each of its threads has one 16-byte pack of their keys or columns.
constexpr int kTeam = 16;
constexpr int kOwnQueries = 4;
constexpr int kThreads = 128;
constexpr int kQueries = kThreads / kTeam * kOwnQueries;
template <typename T>
constexpr int kWidth = 16 / sizeof(T);
template <typename T>
constexpr int kSide = kTeam * kWidth<T>;
/// The spare pack keeps a column's elements in different banks.
template <typename T>
using TileRow = Pack<T, kWidth<T>>[kTeam + 1];

/// Fills a tile from `start` on, and with zeros beyond the rows and columns that are left.
template <typename T, int Rows>
__device__ void load_tile(const Attention& plan, const Heads& source, int64_t start, int64_t rows, int64_t columns,
                          TileRow<T> (&tile)[Rows]) {
  using Values = Pack<T, kWidth<T>>;
  constexpr int kTeams = kThreads / kTeam;
  const Elements<T> elements(source.data, plan.dtype);
  const int member = threadIdx.x % kTeam;
  const int team = threadIdx.x / kTeam;
  const int column = member * kWidth<T>;
  start += column;
  if (!plan.is_packed) {
#pragma unroll 1
    for (int item = 0; item < Rows / kTeams * kWidth<T>; ++item) {
      const int row = item / kWidth<T> * kTeams + team;
      const int i = item % kWidth<T>;
      tile[row][member][i] = row < rows && column + i < columns ? elements[start + row * source.row_stride + i] : 0;
    }
    return;
  }
  elements.visit([&]<typename Stored>(Stored* data) {
    Pack<Stored, kWidth<T>> stored[Rows / kTeams] = {};
    for (int item = 0; item < Rows / kTeams; ++item) {
      const int row = item * kTeams + team;
      if (row < rows && column < columns) {
        stored[item] = *reinterpret_cast<Pack<Stored, kWidth<T>>*>(data + start + row * source.row_stride);
      }
    }
    for (int item = 0; item < Rows / kTeams; ++item) {
      Values values;
      for (int i = 0; i < kWidth<T>; ++i) values[i] = Elements<T>::widen(stored[item][i]);
      tile[item * kTeams + team][member] = values;
    }
  });
}

/// `scores += queries @ keys^T` for this thread's queries, and for every `kTeam`th key.
template <typename T>
__device__ void add_scores(const TileRow<T>* queries, const TileRow<T>* keys, int packs,
                           T (&scores)[kOwnQueries][kWidth<T>]) {
#pragma unroll 2
  for (int pack = 0; pack < packs; ++pack) {
    Pack<T, kWidth<T>> key[kWidth<T>];
    for (int k = 0; k < kWidth<T>; ++k) key[k] = keys[k * kTeam + threadIdx.x % kTeam][pack];
#pragma unroll
    for (int q = 0; q < kOwnQueries; ++q) {
      const auto query = queries[q][pack];
      for (int i = 0; i < kWidth<T>; ++i) {
        for (int k = 0; k < kWidth<T>; ++k) scores[q][k] = fma(query[i], key[k][i], scores[q][k]);
      }
    }
  }
}

/// `sums += weights @ values` for this thread's queries and columns.
template <typename T>
__device__ void add_values(const TileRow<T>* weights, const TileRow<T>* values, T (&sums)[kOwnQueries][kWidth<T>]) {
#pragma unroll 2
  for (int pack = 0; pack < kTeam; ++pack) {
    Pack<T, kWidth<T>> value[kWidth<T>];
    for (int k = 0; k < kWidth<T>; ++k) value[k] = values[pack * kWidth<T> + k][threadIdx.x % kTeam];
#pragma unroll
    for (int q = 0; q < kOwnQueries; ++q) {
      const auto weight = weights[q][pack];
      for (int k = 0; k < kWidth<T>; ++k) {
        for (int i = 0; i < kWidth<T>; ++i) sums[q][i] = fma(weight[k], value[k][i], sums[q][i]);
      }
    }
  }
}

template <typename T>
__device__ T masked(const Attention& plan, T product, int64_t mask_start, int64_t query, int64_t key) {
  if (query >= plan.queries || key >= visible_keys(plan, query)) return -kInfinity<T>;
  const T score = product * static_cast<T>(plan.scale);
  return plan.mask.data == nullptr ? score : score + mask_term<T>(plan, mask_start, query, key);
}

template <typename T>
__global__ void __launch_bounds__(kThreads) attention_kernel(const __grid_constant__ Attention plan) {
  // They hold queries and keys, and then weights and values.
  __shared__ TileRow<T> left[kQueries];
  __shared__ TileRow<T> right[kSide<T>];
  int64_t entry = blockIdx.x;
  const int64_t first_column = plan.column_tiles.peel(entry) * kSide<T>;
  const int64_t first_query = plan.query_tiles.peel(entry) * kQueries;
  const int64_t head = plan.heads.peel(entry);
  const int64_t group = plan.heads_per_group.divide(head).quotient;
  const int member = threadIdx.x % kTeam;
  const int own_row = threadIdx.x / kTeam * kOwnQueries;

  T sums[kOwnQueries][kWidth<T>] = {};
  T totals[kOwnQueries] = {};
  T peaks[kOwnQueries];
  for (T& peak : peaks) peak = -kInfinity<T>;
  const int64_t visible = visible_keys(plan, first_query + kQueries - 1);
#pragma unroll 1
  for (int64_t first_key = 0; first_key < visible; first_key += kSide<T>) {
    T scores[kOwnQueries][kWidth<T>] = {};
#pragma unroll 1
    for (int64_t done = 0; done < plan.depth; done += kSide<T>) {
      const int64_t rest = plan.depth - done;
      __syncthreads();
      load_tile<T>(plan, plan.query, plan.query.start(entry, head) + first_query * plan.query.row_stride + done,
                   plan.queries - first_query, rest, left);
      load_tile<T>(plan, plan.key, plan.key.start(entry, group) + first_key * plan.key.row_stride + done,
                   plan.keys - first_key, rest, right);
      __syncthreads();
      add_scores<T>(left + own_row, right, static_cast<int>(std::min<int64_t>(ceil_div(rest, kWidth<T>), +kTeam)),
                    scores);
    }
    __syncthreads();
    load_tile<T>(plan, plan.value, plan.value.start(entry, group) + first_key * plan.value.row_stride + first_column,
                 plan.keys - first_key, plan.width - first_column, right);
#pragma unroll
    for (int q = 0; q < kOwnQueries; ++q) {
      T peak = peaks[q];
#pragma unroll
      for (int k = 0; k < kWidth<T>; ++k) {
        scores[q][k] = masked(plan, scores[q][k], plan.mask.start(entry, head), first_query + own_row + q,
                              first_key + k * kTeam + member);
        peak = fmax(peak, scores[q][k]);
      }
      peak = team_max(peak, kTeam);
      const T base = peak == -kInfinity<T> ? 0 : peak;
      const T rescale = exp(peaks[q] - base);
      peaks[q] = peak;
      totals[q] *= rescale;
#pragma unroll
      for (int k = 0; k < kWidth<T>; ++k) {
        const int key = k * kTeam + member;
        totals[q] += left[own_row + q][key / kWidth<T>][key % kWidth<T>] = exp(scores[q][k] - base);
        sums[q][k] *= rescale;
      }
    }
    __syncthreads();
    add_values<T>(left + own_row, right, sums);
  }

  const Elements<T> y(plan.y.data, plan.dtype);
#pragma unroll
  for (int q = 0; q < kOwnQueries; ++q) {
    const T total = team_sum(totals[q], kTeam);
    const bool is_zero = gives_zeros(plan, total);
    const int64_t query = first_query + own_row + q;
    const int64_t column = first_column + member * kWidth<T>;
    const int64_t start = plan.y.start(entry, head) + query * plan.y.row_stride + column;
    y.visit([&]<typename Stored>(Stored* data) {
      for (int i = 0; i < kWidth<T>; ++i) {
        if (query < plan.queries && column + i < plan.width) {
          data[start + i] = static_cast<Stored>(is_zero ? 0 : sums[q][i] / total);
        }
      }
    });
  }
}

void attend(Gpu& gpu, Attention plan, const Tensor& mask) {
  if (mask) {
    const Dims strides = ops::broadcast_strides(mask.dims(), {plan.batch, plan.heads.value(), plan.queries, plan.keys});
    plan.mask = {mask.data(), strides[0], strides[1], strides[2]};
    plan.mask_key_stride = strides[3];
    plan.mask_selects = mask.dtype() == DType::Bool;
  }
  const int64_t bytes = size_of(plan.dtype);
  const int64_t sizes = plan.depth | plan.width | plan.query.row_stride | plan.key.row_stride | plan.value.row_stride;
  const int64_t word = widest_word({sizes * bytes}, {plan.query.data, plan.key.data, plan.value.data});
  if (word == sizeof(uint4) && attend_on_tensor_cores(gpu, plan)) return;
  visit_floating(plan.dtype, [&]<typename T>(T) {
    plan.is_packed = word >= kWidth<T> * bytes;
    plan.query_tiles = Divisor(ceil_div(plan.queries, kQueries));
    plan.column_tiles = Divisor(ceil_div(plan.width, kSide<T>));
    const int64_t tiles = plan.batch * plan.heads.value() * plan.query_tiles.value() * plan.column_tiles.value();
    launch(gpu, attention_kernel<T>, {tiles, kThreads}, plan);
  });
}

void run_attention(const KernelCall& call, Gpu& gpu) {
  const auto attributes = ops::AttentionAttributes::of(call.node());
  const auto heads_of = [](const Tensor& tensor) {
    const Dims strides = dense_strides(tensor.dims());
    return Heads{tensor.data(), strides[0], strides[1], strides[2]};
  };
  const Tensor& query = call.input(0);
  const auto depth = static_cast<double>(std::max<int64_t>(query.dim(3), 1));
  const Attention plan{.dtype = query.dtype(),
                       .query = heads_of(query),
                       .key = heads_of(call.input(1)),
                       .value = heads_of(call.input(2)),
                       .y = heads_of(call.output()),
                       .batch = query.dim(0),
                       .heads = Divisor(query.dim(1)),
                       .heads_per_group = Divisor(query.dim(1) / call.input(1).dim(1)),
                       .queries = query.dim(2),
                       .keys = call.input(1).dim(2),
                       .depth = query.dim(3),
                       .width = call.output().dim(3),
                       .scale = attributes.scale ? attributes.scale->real() : 1 / std::sqrt(depth),
                       .causal = attributes.causal,
                       .zero_rows = ZeroRows::Masked};
  attend(gpu, plan, call.input(3));
}

void run_fused_attention(const KernelCall& call, Gpu& gpu) {
  const auto attributes = ops::FusedAttentionAttributes::of(call.node());
  const auto heads_of = [&](const Tensor& tensor, int64_t offset) {
    return Heads{tensor.data() + offset * size_of(tensor.dtype()), tensor.dim(1) * tensor.dim(2), attributes.head_size,
                 tensor.dim(2)};
  };
  const Tensor& y = call.output();
  const Attention plan{.dtype = y.dtype(),
                       .query = heads_of(call.input(0), attributes.offsets[0]),
                       .key = heads_of(call.input(1), attributes.offsets[1]),
                       .value = heads_of(call.input(2), attributes.offsets[2]),
                       .y = heads_of(y, 0),
                       .batch = y.dim(0),
                       .heads = Divisor(attributes.heads),
                       .heads_per_group = Divisor(1),
                       .queries = y.dim(1),
                       .keys = call.input(1).dim(1),
                       .depth = attributes.head_size,
                       .width = attributes.head_size,
                       .scale = attributes.scale,
                       .causal = attributes.causal,
                       .zero_rows = attributes.zero_rows};
  attend(gpu, plan, call.input(3));
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add(ops::attention_op(), run_attention);
  table.add(ops::fused_attention_op(), run_fused_attention);
}

}  // namespace lockstep::cuda

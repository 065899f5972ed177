// A block takes a tile of one head's queries past all keys, a tile at a time, and rescales what it has summed
// whenever a larger score turns up. The scores never reach device memory.

#include "ops/attention/cuda_plan.cuh"
#include "ops/attention/ops.h"
#include "ops/cuda/kernel_table.h"
#include "ops/decoding/ops.h"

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
  if (plan.word_bytes < kWidth<T> * (plan.dtype == DType::F64 ? 8 : plan.dtype == DType::F32 ? 4 : 2)) {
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
__device__ T masked(const Attention& plan, T product, int64_t mask_start, int64_t query, int64_t key, int64_t keys) {
  if (query >= plan.queries || key >= std::min(keys, visible_keys(plan, query))) return -kInfinity<T>;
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
  const int64_t keys = filled_keys(plan);
  const int64_t visible = std::min(keys, visible_keys(plan, first_query + kQueries - 1));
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
                   keys - first_key, rest, right);
      __syncthreads();
      add_scores<T>(left + own_row, right, static_cast<int>(std::min<int64_t>(ceil_div(rest, kWidth<T>), +kTeam)),
                    scores);
    }
    __syncthreads();
    load_tile<T>(plan, plan.value, plan.value.start(entry, group) + first_key * plan.value.row_stride + first_column,
                 keys - first_key, plan.width - first_column, right);
#pragma unroll
    for (int q = 0; q < kOwnQueries; ++q) {
      T peak = peaks[q];
#pragma unroll
      for (int k = 0; k < kWidth<T>; ++k) {
        scores[q][k] = masked(plan, scores[q][k], plan.mask.start(entry, head), first_query + own_row + q,
                              first_key + k * kTeam + member, keys);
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
    const bool is_zero = gives_zeros(plan, total) || keys == 0;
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

AttentionMethod tiled_attention(Gpu& gpu, const Attention& /*sizes*/) {
  return {.run = [&gpu](Attention plan, void* /*scratch*/) {
    visit_floating(plan.dtype, [&]<typename T>(T) {
      plan.query_tiles = Divisor(ceil_div(plan.queries, kQueries));
      plan.column_tiles = Divisor(ceil_div(plan.width, kSide<T>));
      const int64_t tiles = plan.batch * plan.heads.value() * plan.query_tiles.value() * plan.column_tiles.value();
      launch(gpu, attention_kernel<T>, {tiles, kThreads}, plan);
    });
  }};
}

/// `offsets` are those of the first head in the query, the key and the value.
Kernel make_attention(const Node& node, Gpu& gpu, Attention sizes, const Dims& offsets = {0, 0, 0}) {
  if (const Value mask = node.input(3)) {
    const Dims strides =
        ops::broadcast_strides(mask.dims(), {sizes.batch, sizes.heads.value(), sizes.queries, sizes.keys});
    sizes.mask = {nullptr, strides[0], strides[1], strides[2]};
    sizes.mask_key_stride = strides[3];
    sizes.mask_selects = mask.dtype() == DType::Bool;
    sizes.has_mask = true;
  }
  const int64_t bytes = size_of(sizes.dtype);
  const int64_t steps = sizes.depth | sizes.width | sizes.query.row_stride | sizes.key.row_stride |
                        sizes.value.row_stride | offsets[0] | offsets[1] | offsets[2];
  sizes.word_bytes = static_cast<int>(widest_word({steps * bytes}, {}));
  AttentionMethod method;
  for (const auto offer : {split_attention, hopper_attention, tensor_core_attention, tiled_attention}) {
    if (!method.run) method = offer(gpu, sizes);
  }
  const auto run = [=](const KernelCall& call) {
    Attention plan = sizes;
    plan.query.data = call.input(0).data() + offsets[0] * bytes;
    plan.key.data = call.input(1).data() + offsets[1] * bytes;
    plan.value.data = call.input(2).data() + offsets[2] * bytes;
    plan.mask.data = call.input(3).data();
    plan.length = plan.has_length ? call.input(4).data<int64_t>() : nullptr;
    plan.y.data = call.output().data();
    method.run(plan, call.scratch());
  };
  return {run, method.scratch_bytes, method.name};
}

/// For operands of [batch, heads, rows, columns]. With `by_position`, keys and values have their rows before their
/// heads.
Attention sizes_of(const Node& node, std::optional<double> scale, bool by_position = false) {
  const auto heads_of = [](Value tensor, bool rows_first = false) {
    const Dims strides = dense_strides(tensor.dims());
    return Heads{nullptr, strides[0], strides[rows_first ? 2 : 1], strides[rows_first ? 1 : 2]};
  };
  const Dims query = node.input(0).dims();
  Dims value = node.input(2).dims();
  if (by_position) std::swap(value[1], value[2]);
  return {.dtype = node.output().dtype(),
          .query = heads_of(node.input(0)),
          .key = heads_of(node.input(1), by_position),
          .value = heads_of(node.input(2), by_position),
          .y = heads_of(node.output()),
          .batch = query[0],
          .heads = Divisor(query[1]),
          .heads_per_group = Divisor(query[1] / value[1]),
          .queries = query[2],
          .keys = value[2],
          .depth = query[3],
          .width = value[3],
          .scale = scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(query[3], 1)))),
          .zero_rows = ZeroRows::Masked};
}

Kernel prepare_attention(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::AttentionAttributes::of(setup.node);
  Attention sizes = sizes_of(setup.node, attributes.scale ? std::optional(attributes.scale->real()) : std::nullopt);
  sizes.causal = attributes.causal;
  return make_attention(setup.node, gpu, sizes);
}

Kernel prepare_cached_attention(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::CachedAttentionAttributes::of(setup.node);
  Attention sizes = sizes_of(setup.node, attributes.scale, attributes.by_position);
  sizes.zero_rows = static_cast<ZeroRows>(attributes.zero_rows);
  sizes.has_length = static_cast<bool>(setup.node.input(4));
  return make_attention(setup.node, gpu, sizes);
}

Kernel prepare_fused_attention(const KernelSetup& setup, Gpu& gpu) {
  const Node& node = setup.node;
  const auto attributes = ops::FusedAttentionAttributes::of(node);
  const auto heads_of = [&](Value tensor) {
    const Dims strides = dense_strides(tensor.dims());
    return Heads{nullptr, strides[0], attributes.head_size, strides[1]};
  };
  const Attention sizes{.dtype = node.output().dtype(),
                        .query = heads_of(node.input(0)),
                        .key = heads_of(node.input(1)),
                        .value = heads_of(node.input(2)),
                        .y = heads_of(node.output()),
                        .batch = node.output().dims()[0],
                        .heads = Divisor(attributes.heads),
                        .heads_per_group = Divisor(attributes.heads_per_group),
                        .queries = node.output().dims()[1],
                        .keys = node.input(1).dims()[1],
                        .depth = attributes.head_size,
                        .width = attributes.head_size,
                        .scale = attributes.scale,
                        .causal = attributes.causal,
                        .zero_rows = attributes.zero_rows};
  return make_attention(node, gpu, sizes, attributes.offsets);
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add(ops::attention_op(), prepare_attention);
  table.add(ops::cached_attention_op(), prepare_cached_attention);
  table.add(ops::fused_attention_op(), prepare_fused_attention);
}

}  // namespace lockstep::cuda

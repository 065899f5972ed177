// Attention for a few queries, as a decoder has in each step. Its time is that of reading the keys and the values, so
// the heads of a group share one reading, and the keys are split among blocks. A second kernel joins their results.

#include "ops/attention/cuda_plan.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kThreads = 128;
/// A row is one query of one head. A block takes so many of one group's.
constexpr int kRows = 4;
/// A team of lanes shares a key, and each has so many of its columns.
constexpr int kColumns = 8;
/// The keys that a team has in flight.
constexpr int kKeys = 4;
using Columns = Pack<float, kColumns>;

/// A stretch of keys' part in a softmax.
struct alignas(8) Weight {
  float peak;
  float total;
};

struct Split {
  Attention plan;
  int team;
  SmallDivisor chunks;
  SmallDivisor row_tiles;
  SmallDivisor groups;
  SmallDivisor queries;
  int rows_per_group;
  /// As [batch, heads, queries, chunks], and the same with the width.
  Weight* weights;
  float* sums;
};

/// What brings a part with this peak to the scale of one with a higher peak.
__device__ float rescale(float peak, float highest) { return peak == -kInfinity<float> ? 0 : expf(peak - highest); }

template <typename Stored>
__global__ void __launch_bounds__(kThreads) split_kernel(const __grid_constant__ Split split) {
  const Attention& plan = split.plan;
  int entry = blockIdx.x;
  const int chunk = split.chunks.peel(entry);
  const int first_row = split.row_tiles.peel(entry) * kRows;
  const int group = split.groups.peel(entry);
  const int team = split.team;
  const int teams = kThreads / team;
  const int own_team = threadIdx.x / team;
  const int column = threadIdx.x % team * kColumns;
  using Packed = Pack<Stored, kColumns>;
  const auto fetch = [&](const Heads& tensor, int64_t head, int64_t row, bool exists) {
    const int64_t offset = tensor.start(entry, head) + row * tensor.row_stride + column;
    return exists ? load_pack<kColumns>(static_cast<const Stored*>(tensor.data) + offset) : Packed{};
  };
  await_inputs();

  const int length = static_cast<int>(filled_keys(plan));
  Columns queries[kRows];
  int query_of[kRows];
  int64_t mask_starts[kRows];
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const auto [own_head, query] = split.queries.divide(min(first_row + row, split.rows_per_group - 1));
    const int64_t head = group * plan.heads_per_group.value() + own_head;
    queries[row] = widened(fetch(plan.query, head, query, column < plan.depth));
    query_of[row] = query;
    mask_starts[row] = plan.mask.start(entry, head);
  }
  const int share = split.chunks.divide(length + split.chunks.value() - 1).quotient;
  const int end = min(length, (chunk + 1) * share);

  Columns sums[kRows] = {};
  Weight weights[kRows];
  for (Weight& weight : weights) weight = {-kInfinity<float>, 0};
#pragma unroll 1
  for (int first = chunk * share; first < end; first += kKeys * teams) {
    const auto key_of = [&](int i) { return first + i * teams + own_team; };
    Packed keys[kKeys];
    Packed values[kKeys];
    float scores[kRows][kKeys] = {};
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      keys[i] = fetch(plan.key, group, key_of(i), key_of(i) < end && column < plan.depth);
      values[i] = fetch(plan.value, group, key_of(i), key_of(i) < end && column < plan.width);
    }
    if (plan.has_mask) {
#pragma unroll
      for (int i = 0; i < kRows * kKeys; ++i) {
        scores[i / kKeys][i % kKeys] = mask_term<float, Stored>(plan, mask_starts[i / kKeys], query_of[i / kKeys],
                                                                min(key_of(i % kKeys), end - 1));
      }
    }
    float products[kRows * kKeys] = {};
#pragma unroll
    for (int i = 0; i < kRows * kKeys; ++i) {
      const Columns key = widened(keys[i % kKeys]);
      for (int c = 0; c < kColumns; ++c) products[i] = fmaf(queries[i / kKeys][c], key[c], products[i]);
    }
    lane_sums(products, team);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int visible = plan.causal ? min(end, query_of[row] + 1) : end;
      float peak = weights[row].peak;
#pragma unroll
      for (int i = 0; i < kKeys; ++i) {
        const float score = products[row * kKeys + i] * static_cast<float>(plan.scale) + scores[row][i];
        scores[row][i] = key_of(i) < visible ? score : -kInfinity<float>;
        peak = fmaxf(peak, scores[row][i]);
      }
      const float factor = rescale(weights[row].peak, peak);
      weights[row] = {peak, weights[row].total * factor};
      for (float& sum : sums[row].items) sum *= factor;
#pragma unroll
      for (int i = 0; i < kKeys; ++i) {
        const float weight = rescale(scores[row][i], peak);
        const Columns value = widened(values[i]);
        weights[row].total += weight;
        for (int c = 0; c < kColumns; ++c) sums[row][c] = fmaf(weight, value[c], sums[row][c]);
      }
    }
  }

  // A warp joins the teams' parts of one row. Its lanes stand for teams as before.
  static_assert(kRows * kWarp == kThreads);
  __shared__ Weight all_weights[kRows][kThreads];
  __shared__ Columns all_sums[kRows][kThreads];
  for (int row = 0; row < kRows; ++row) {
    all_weights[row][threadIdx.x] = weights[row];
    all_sums[row][threadIdx.x] = sums[row];
  }
  __syncthreads();
  const int row = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  float peak = -kInfinity<float>;
  for (int part = lane; part < kThreads; part += kWarp) peak = fmaxf(peak, all_weights[row][part].peak);
  peak = lane_max(peak, kWarp);
  float joined[kColumns + 1] = {};
  for (int part = lane; part < kThreads; part += kWarp) {
    const float factor = rescale(all_weights[row][part].peak, peak);
    for (int c = 0; c < kColumns; ++c) joined[c] = fmaf(all_sums[row][part][c], factor, joined[c]);
    joined[kColumns] = fmaf(all_weights[row][part].total, factor, joined[kColumns]);
  }
  lane_sums(joined, kWarp, team);
  if (lane >= team || first_row + row >= split.rows_per_group) return;
  const int64_t part =
      (int64_t{entry * split.groups.value() + group} * split.rows_per_group + first_row + row) * split.chunks.value() +
      chunk;
  if (lane == 0) split.weights[part] = {peak, joined[kColumns]};
  if (column >= plan.width) return;
  for (int c = 0; c < kColumns; ++c) split.sums[part * plan.width + column + c] = joined[c];
}

/// A team of lanes, one for each chunk, makes a few columns of the result.
__global__ void __launch_bounds__(kBlock)
    join_kernel(const __grid_constant__ Split split, SmallDivisor packs, int count, int team) {
  const Attention& plan = split.plan;
  const int chunk = threadIdx.x % team;
  const int number = static_cast<int>(thread_number()) / team;
  const auto [row, pack] = packs.divide(number);
  await_inputs();
  Weight weight{-kInfinity<float>, 0};
  Columns sums{};
  if (number < count && chunk < split.chunks.value()) {
    const int64_t part = int64_t{row} * split.chunks.value() + chunk;
    weight = split.weights[part];
    sums = load_pack<kColumns>(split.sums + part * plan.width + pack * kColumns);
  }
  const float factor = rescale(weight.peak, lane_max(weight.peak, team));
  const float total = lane_sum(weight.total * factor, team);
  for (float& sum : sums.items) sum *= factor;
  lane_sums(sums.items, team);
  if (number >= count || chunk != 0) return;
  const bool is_zero = gives_zeros(plan, total) || filled_keys(plan) == 0;
  for (float& sum : sums.items) sum = is_zero ? 0 : sum / total;
  const auto [matrix, query] = split.queries.divide(row);
  const auto [entry, head] = plan.heads.divide(matrix);
  Elements<float>(plan.y.data, plan.dtype)
      .store(plan.y.start(entry, head) + query * plan.y.row_stride + pack * kColumns, sums);
}

}  // namespace

AttentionMethod split_attention(Gpu& gpu, const Attention& sizes) {
  constexpr int64_t kMostQueries = 4;
  const int64_t side = std::max(sizes.depth, sizes.width);
  const int64_t rows = sizes.batch * sizes.heads.value() * sizes.queries;
  const bool is_packed = sizes.word_bytes == 16 && sizes.depth % kColumns == 0 && sizes.width % kColumns == 0;
  if (sizes.dtype == DType::F64 || !is_packed || side > kWarp * kColumns ||
      (sizes.queries > kMostQueries && !sizes.has_length) ||
      std::max(rows * kWarp * kWarp, sizes.keys) > INT32_MAX / 2) {
    return {};
  }
  const int team = power_of_two_for(side / kColumns, kWarp);
  const int64_t groups = sizes.heads.value() / sizes.heads_per_group.value();
  const int64_t rows_per_group = sizes.heads_per_group.value() * sizes.queries;
  const int64_t tiles = sizes.batch * groups * ceil_div(rows_per_group, kRows);
  constexpr int64_t kResidentBlocks = 3;
  const int64_t worthwhile =
      std::min(ceil_div(sizes.keys, kKeys * kThreads / team), kResidentBlocks * gpu.multiprocessors() / tiles);
  const int64_t chunks = std::clamp<int64_t>(worthwhile, 1, +kWarp);
  ScratchPlan scratch;
  const auto weights = scratch.reserve<Weight>(rows * chunks);
  const auto sums = scratch.reserve<float>(rows * chunks * sizes.width);
  const auto run = [=, &gpu](const Attention& plan, void* memory) {
    const Split split{.plan = plan,
                      .team = team,
                      .chunks = SmallDivisor(chunks),
                      .row_tiles = SmallDivisor(ceil_div(rows_per_group, kRows)),
                      .groups = SmallDivisor(groups),
                      .queries = SmallDivisor(plan.queries),
                      .rows_per_group = static_cast<int>(rows_per_group),
                      .weights = weights.in(memory),
                      .sums = sums.in(memory)};
    visit_narrow(plan.dtype, [&]<typename Stored>(Stored) {
      launch(gpu, split_kernel<Stored>, {tiles * chunks, kThreads, 0, true}, split);
    });
    const int64_t packs = plan.width / kColumns;
    const int joiners = power_of_two_for(chunks, kWarp);
    launch(gpu, join_kernel, {ceil_div(rows * packs * joiners, kBlock), kBlock, 0, true}, split, SmallDivisor(packs),
           static_cast<int>(rows * packs), joiners);
  };
  return {run, scratch.bytes(), "split"};
}

}  // namespace lockstep::cuda

// Half-precision attention by the method of kernels.cu, on Hopper's tensor cores. A block stays on its multiprocessor
// and goes from one tile of queries to the next. Each consumer has half of the tile, and takes the softmax of one tile
// of keys while the values of the one before are multiplied.

#include "ops/attention/cuda_plan.cuh"
#include "ops/cuda/fast_math.cuh"
#include "ops/cuda/hopper.cuh"

namespace lockstep::cuda {
namespace {

using namespace hopper;

/// Of queries and of keys alike.
constexpr int kTile = kConsumers * kProductRows;
constexpr int kConsumerThreads = kConsumers * kWarpgroup;
using Scores = Fragment<kTile>;

/// What a mask does to a tile of scores. Most masks hide whole tiles, and leave most others alone.
enum class Masking : uint8_t { None, Some, All };

/// What a mask adds to a tile of scores, in the order that the consumers' threads read it.
using Terms = Pack<uint32_t, 4>[Scores::kPairs / 4][kConsumerThreads];

/// A mask cut into [entries, heads, query tiles, key tiles]. The first three are 1 where it is broadcast.
struct MaskTiles {
  SmallDivisor heads;
  SmallDivisor query_tiles;
  SmallDivisor key_tiles;
  int entries;
  Masking* masking;
  /// Written for `Masking::Some` alone.
  Terms* terms;

  int64_t count() const { return int64_t{entries} * heads.value() * query_tiles.value() * key_tiles.value(); }

  __device__ int first(int entry, int head, int query_tile) const {
    const int matrix = min(entry, entries - 1) * heads.value() + min(head, heads.value() - 1);
    return (matrix * query_tiles.value() + min(query_tile, query_tiles.value() - 1)) * key_tiles.value();
  }
};

template <typename Stored>
__global__ void __launch_bounds__(kConsumerThreads)
    cut_mask_kernel(const __grid_constant__ Attention plan, MaskTiles tiles) {
  int entry = blockIdx.x;
  const int first_key = tiles.key_tiles.peel(entry) * kTile;
  const int first_query = tiles.query_tiles.peel(entry) * kTile + threadIdx.x / kWarpgroup * kProductRows;
  const int head = tiles.heads.peel(entry);
  const int64_t start = plan.mask.start(entry, head);
  await_inputs();
  Pack<uint32_t, 4> pairs[Scores::kPairs / 4];
  bool shows = false;
  bool changes = false;
#pragma unroll
  for (int pair = 0; pair < Scores::kPairs; ++pair) {
    const int64_t query = std::min<int64_t>(first_query + Scores::row(pair), plan.queries - 1);
    float terms[2];
    for (int i = 0; i < 2; ++i) {
      const int64_t key = std::min<int64_t>(first_key + Scores::column(pair) + i, plan.keys - 1);
      terms[i] = mask_term<float, Stored>(plan, start, query, key);
      shows |= terms[i] != -kInfinity<float>;
      changes |= terms[i] != 0;
    }
    pairs[pair / 4][pair % 4] = rounded_pair<Stored>(terms[0], terms[1]);
  }
  // The first tile is never left out, so that every query meets one.
  const bool is_shown = __syncthreads_or(shows || first_key == 0);
  const Masking masking = !__syncthreads_or(changes) ? Masking::None : is_shown ? Masking::Some : Masking::All;
  if (threadIdx.x == 0) tiles.masking[blockIdx.x] = masking;
  if (masking != Masking::Some) return;
  for (int i = 0; i < Scores::kPairs / 4; ++i) tiles.terms[blockIdx.x][i][threadIdx.x] = pairs[i];
}

struct Tiling {
  CUtensorMap query;
  CUtensorMap key;
  CUtensorMap value;
  CUtensorMap y;
  Attention plan;
  MaskTiles mask;
  SmallDivisor heads;
  SmallDivisor heads_per_group;
  int query_tiles;
  /// Under a causal mask, late queries have more work than early ones. A share of one tile of each evens that out.
  bool pairs_tiles;
  SmallDivisor shares_per_head;
  int shares;

  /// Calls `visit(entry, head, query tile)` for this block's tiles.
  template <typename Visit>
  __device__ void for_each_tile(Visit visit) const {
#pragma unroll 1
    for (int share = blockIdx.x; share < shares; share += gridDim.x) {
      int entry = share;
      const int early = shares_per_head.peel(entry);
      const int late = query_tiles - 1 - early;
      const int head = heads.peel(entry);
#pragma unroll 1
      for (int i = 0; i < (pairs_tiles && early < late ? 2 : 1); ++i) visit(entry, head, i == 0 ? late : early);
    }
  }
};

/// What the producer tells of a tile of keys.
struct Step {
  int bits;

  __device__ static Step of(int tile, bool is_masked, bool is_last) { return {tile * 4 + is_masked * 2 + is_last}; }
  __device__ int tile() const { return bits >> 2; }
  __device__ bool is_masked() const { return (bits & 2) != 0; }
  __device__ bool is_last() const { return (bits & 1) != 0; }
};

/// `Side` is at least the depth and the width.
template <int Side>
struct Buffers {
  static constexpr int kPanels = Side / kPanelColumns;
  static constexpr int kStages = 4 / kPanels;
  using Tile = Panel<kTile>[kPanels];

  Tile queries[2];
  Tile keys[kStages];
  Tile values[kStages];
  Panel<kProductRows> results[kConsumers][kPanels];
  Step steps[kStages];
  Ring<2> query_ring;
  Ring<kStages> key_ring;
  Ring<kStages> value_ring;
  Turns turns;
};

template <int Side>
__device__ void produce(const Tiling& tiling, Buffers<Side>& buffers) {
  unsigned query_item = 0;
  unsigned item = 0;
  tiling.for_each_tile([&](int entry, int head, int query_tile) {
    const auto load = [&](auto& ring, auto& tiles, unsigned number, const CUtensorMap& map, int tile, int of) {
      Barrier& done = ring.fill(number, sizeof(tiles[0]));
      for (int panel = 0; panel < Buffers<Side>::kPanels; ++panel)
        tiles[ring.stage(number)][panel].load(map, done, {panel * kPanelColumns, tile * kTile, of, entry});
    };
    buffers.query_ring.await_room(query_item);
    load(buffers.query_ring, buffers.queries, query_item++, tiling.query, query_tile, head);

    const int group = tiling.heads_per_group.divide(head).quotient;
    const int first = tiling.mask.first(entry, head, query_tile);
    const auto masking = [&](int tile) {
      return tiling.plan.has_mask ? tiling.mask.masking[first + tile] : Masking::None;
    };
    int last = static_cast<int>(visible_keys(tiling.plan, query_tile * kTile + kTile - 1) - 1) / kTile;
    while (masking(last) == Masking::All) --last;
#pragma unroll 1
    for (int tile = 0; tile <= last; ++tile) {
      const Masking own = masking(tile);
      if (own == Masking::All) continue;
      buffers.key_ring.await_room(item);
      buffers.steps[buffers.key_ring.stage(item)] = Step::of(tile, own == Masking::Some, tile == last);
      load(buffers.key_ring, buffers.keys, item, tiling.key, tile, group);
      buffers.value_ring.await_room(item);
      load(buffers.value_ring, buffers.values, item++, tiling.value, tile, group);
    }
  });
}

/// The softmax so far of a thread's two queries. Four threads share each.
struct RunningSoftmax {
  float peaks[2] = {-kInfinity<float>, -kInfinity<float>};
  float totals[2] = {};
  /// What the sums of the earlier weights must be multiplied by.
  float rescales[2] = {};

  /// Turns `scores`, times a positive `scale`, into weights.
  __device__ void take(Scores& scores, float scale) {
    constexpr float kLog2e = std::numbers::log2e_v<float>;
    float bases[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float highest[2] = {-kInfinity<float>, -kInfinity<float>};
#pragma unroll
      for (int pair = row; pair < Scores::kPairs; pair += 2) {
        for (int i = 0; i < 2; ++i) highest[i] = fmaxf(highest[i], scores.values[2 * pair + i]);
      }
      const float peak = fmaxf(peaks[row], lane_max(fmaxf(highest[0], highest[1]), 4) * scale);
      bases[row] = peak == -kInfinity<float> ? 0 : peak;
      rescales[row] = fast_exp(peaks[row] - bases[row]);
      peaks[row] = peak;
    }
    // One multiply-add for the scale, the base and the logarithm would lose a large base's last digits.
    constexpr float kLargeBase = 256;
    if (__any_sync(kAllLanes, fmaxf(fabsf(bases[0]), fabsf(bases[1])) > kLargeBase)) {
#pragma unroll
      for (int i = 0; i < 2 * Scores::kPairs; ++i) scores.values[i] = scores.values[i] * scale - bases[i / 2 % 2];
      scale = 1;
      bases[0] = bases[1] = 0;
    }
    for (int row = 0; row < 2; ++row) totals[row] *= rescales[row];
#pragma unroll
    for (int i = 0; i < 2 * Scores::kPairs; ++i) {
      scores.values[i] = fast_exp2(fmaf(scores.values[i], scale * kLog2e, bases[i / 2 % 2] * -kLog2e));
      totals[i / 2 % 2] += scores.values[i];
    }
  }
};

template <typename Stored, int Side>
class Consumer {
 public:
  __device__ Consumer(const Tiling& tiling, Buffers<Side>& buffers, int number)
      : tiling_(tiling), buffers_(buffers), number_(number) {}

  __device__ void attend(int entry, int head, int query_tile) {
    const int first_query = query_tile * kTile + number_ * kProductRows;
    const Terms* const terms = tiling_.mask.terms + tiling_.mask.first(entry, head, query_tile);
    Fragment<Side> sums{};
    Scores scores;
    uint32_t weights[Scores::kPairs];
    RunningSoftmax softmax;
    const auto take_scores = [&](Step step) {
      scores.pin();
      buffers_.key_ring.release(item_++);
      softmax.take(scores, mask(scores, step, first_query, terms));
    };
    const auto round_weights = [&] {
#pragma unroll
      for (int pair = 0; pair < Scores::kPairs; ++pair)
        weights[pair] = rounded_pair<Stored>(scores.values[2 * pair], scores.values[2 * pair + 1]);
    };

    buffers_.query_ring.await(query_item_);
    Step step = start_scores(scores);
    pass();
    await_products<0>();
    take_scores(step);
    round_weights();
#pragma unroll 1
    while (!step.is_last()) {
      const unsigned weighed = item_ - 1;
      step = start_scores(scores);
      start_sums(sums, weights, weighed);
      pass();
      await_products<1>();
      take_scores(step);
      scores.pin();
      finish_sums(sums, weighed);
      round_weights();
#pragma unroll
      for (int i = 0; i < Side / 2; ++i) sums.values[i] *= softmax.rescales[i / 2 % 2];
    }
    buffers_.query_ring.release(query_item_++);
    start_sums(sums, weights, item_ - 1);
    finish_sums(sums, item_ - 1);
    store(sums, softmax, {0, first_query, head, entry});
  }

 private:
  __device__ void pass() { buffers_.turns.pass(number_); }

  __device__ Step start_scores(Scores& scores) {
    const unsigned stage = buffers_.key_ring.stage(item_);
    buffers_.key_ring.await(item_);
    const Step step{uniform(buffers_.steps[stage].bits)};
    const auto& queries = buffers_.queries[buffers_.query_ring.stage(query_item_)];
    buffers_.turns.await(number_, item_);
    begin_products();
#pragma unroll
    for (int depth = 0; depth < Side; depth += kProductDepth) {
      const int panel = depth / kPanelColumns;
      multiply<Stored>(scores, queries[panel].operand(number_ * kProductRows, depth % kPanelColumns),
                       buffers_.keys[stage][panel].operand(0, depth % kPanelColumns), depth);
    }
    commit_products();
    return step;
  }

  __device__ void start_sums(Fragment<Side>& sums, const uint32_t* weights, unsigned item) {
    buffers_.value_ring.await(item);
    sums.pin();
    begin_products();
#pragma unroll
    for (int key = 0; key < kTile; key += kProductDepth)
      multiply_add<Stored>(sums, weights + key / 4,
                           buffers_.values[buffers_.value_ring.stage(item)][0].operand(key, 0));
    commit_products();
  }

  __device__ void finish_sums(Fragment<Side>& sums, unsigned item) {
    await_products<0>();
    sums.pin();
    buffers_.value_ring.release(item);
  }

  /// Gives the scale that is still to be applied.
  __device__ float mask(Scores& scores, Step step, int first_query, const Terms* terms) const {
    const Attention& plan = tiling_.plan;
    auto scale = static_cast<float>(plan.scale);
    if (step.is_masked()) {
#pragma unroll
      for (int word = 0; word < Scores::kPairs / 4; ++word) {
        const Pack<uint32_t, 4> pairs = terms[step.tile()][word][threadIdx.x - kWarpgroup];
#pragma unroll
        for (int i = 0; i < 8; ++i)
          scores.values[8 * word + i] =
              fmaf(scores.values[8 * word + i], scale, widened_pair<Stored>(pairs[i / 2])[i % 2]);
      }
      scale = 1;
    }
    const auto seen_by = [&](int query) { return static_cast<int>(visible_keys(plan, query)) - step.tile() * kTile; };
    if (seen_by(first_query) < kTile) {
      const int limits[2] = {seen_by(first_query + Scores::row(0)) - Scores::column(0),
                             seen_by(first_query + Scores::row(1)) - Scores::column(0)};
#pragma unroll
      for (int i = 0; i < 2 * Scores::kPairs; ++i) {
        if (i / 4 * 8 + i % 2 >= limits[i / 2 % 2]) scores.values[i] = -kInfinity<float>;
      }
    }
    return scale;
  }

  __device__ void store(const Fragment<Side>& sums, const RunningSoftmax& softmax, int4 corner) {
    const bool is_first = threadIdx.x % kWarpgroup == 0;
    if (is_first) await_stores();
    sync_consumer(number_);
    auto& results = buffers_.results[number_];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float total = lane_sum(softmax.totals[row], 4);
      const float factor = fast_reciprocal(total);
      const bool is_zero = gives_zeros(tiling_.plan, total);
#pragma unroll
      for (int pair = row; pair < sums.kPairs; pair += 2) {
        results[pair * 4 / kPanelColumns].pair_at(sums.row(pair), sums.column(pair % (kPanelColumns / 4))) =
            is_zero ? 0 : rounded_pair<Stored>(sums.values[2 * pair] * factor, sums.values[2 * pair + 1] * factor);
      }
    }
    fence_for_copies();
    sync_consumer(number_);
    for (int panel = 0; panel < Buffers<Side>::kPanels && is_first; ++panel, corner.x += kPanelColumns)
      results[panel].store(tiling_.y, corner);
  }

  const Tiling& tiling_;
  Buffers<Side>& buffers_;
  int number_;
  unsigned query_item_ = 0;
  unsigned item_ = 0;
};

template <typename Stored, int Side>
__global__ void __launch_bounds__(kThreads, 1) attention_kernel(const __grid_constant__ Tiling tiling) {
  auto& buffers = block_memory<Buffers<Side>>();
  const auto reset = [&] {
    buffers.query_ring.reset(kConsumers);
    buffers.key_ring.reset(kConsumers);
    buffers.value_ring.reset(kConsumers);
    buffers.turns.reset();
  };
  const auto consume = [&](int number) {
    Consumer<Stored, Side> consumer(tiling, buffers, number);
    tiling.for_each_tile([&](int entry, int head, int query_tile) { consumer.attend(entry, head, query_tile); });
    await_stores();
  };
  run_roles(reset, [&] { produce(tiling, buffers); }, consume);
}

Tiling tiling_of(const Gpu& gpu, const Attention& plan, const MaskTiles& mask) {
  const int64_t heads = plan.heads.value();
  const int64_t groups = heads / plan.heads_per_group.value();
  const auto map = [&](const Heads& tensor, int64_t count, int64_t rows, int64_t columns, int panel_rows) {
    return map_panels(tensor.data, {plan.batch, count, rows, columns},
                      {tensor.batch_stride, tensor.head_stride, tensor.row_stride, 1}, {panel_rows});
  };
  const int64_t query_tiles = ceil_div(plan.queries, kTile);
  const bool may_be_causal = plan.causal || mask.query_tiles.value() > 1;
  const bool pairs_tiles = may_be_causal && plan.batch * heads * query_tiles > gpu.multiprocessors();
  const int64_t shares_per_head = ceil_div(query_tiles, pairs_tiles ? 2 : 1);
  return {.query = map(plan.query, heads, plan.queries, plan.depth, kTile),
          .key = map(plan.key, groups, plan.keys, plan.depth, kTile),
          .value = map(plan.value, groups, plan.keys, plan.width, kTile),
          .y = map(plan.y, heads, plan.queries, plan.width, kProductRows),
          .plan = plan,
          .mask = mask,
          .heads = SmallDivisor(heads),
          .heads_per_group = SmallDivisor(plan.heads_per_group.value()),
          .query_tiles = static_cast<int>(query_tiles),
          .pairs_tiles = pairs_tiles,
          .shares_per_head = SmallDivisor(shares_per_head),
          .shares = static_cast<int>(plan.batch * heads * shares_per_head)};
}

}  // namespace

AttentionMethod hopper_attention(Gpu& gpu, const Attention& sizes) {
  constexpr int64_t kMostMaskBytes = 512 << 20;
  const int64_t side = std::max(sizes.depth, sizes.width);
  // Shorter sequences would leave most of a tile empty.
  const bool fills_tiles = std::min(sizes.queries, sizes.keys) > kTile / 2;
  const bool is_small = std::max(sizes.batch * sizes.heads.value() * sizes.queries, sizes.keys) <= INT32_MAX / 2;
  if (!gpu.is_hopper() || !is_half(sizes.dtype) || sizes.word_bytes < 16 || side > 128 || sizes.depth == 0 ||
      sizes.has_length || !fills_tiles || !is_small || !(static_cast<float>(sizes.scale) > 0)) {
    return {};
  }
  const MaskTiles cut{.heads = SmallDivisor(sizes.mask.head_stride == 0 ? 1 : sizes.heads.value()),
                      .query_tiles = SmallDivisor(sizes.mask.row_stride == 0 ? 1 : ceil_div(sizes.queries, kTile)),
                      .key_tiles = SmallDivisor(ceil_div(sizes.keys, kTile)),
                      .entries = static_cast<int>(sizes.mask.batch_stride == 0 ? 1 : sizes.batch)};
  const int64_t mask_tiles = sizes.has_mask ? cut.count() : 0;
  ScratchPlan scratch;
  const auto masking = scratch.reserve<Masking>(mask_tiles);
  const auto terms = scratch.reserve<Terms>(mask_tiles);
  if (scratch.bytes() > kMostMaskBytes) return {};

  const auto run = [=, &gpu](const Attention& plan, void* memory) {
    MaskTiles mask = cut;
    mask.masking = masking.in(memory);
    mask.terms = terms.in(memory);
    const Tiling tiling = tiling_of(gpu, plan, mask);
    const int64_t blocks = std::min(tiling.shares, gpu.multiprocessors());
    visit_half(plan.dtype, [&]<typename Stored>(Stored) {
      launch(gpu, cut_mask_kernel<Stored>, {mask_tiles, kConsumerThreads, 0, true}, plan, mask);
      if (side > 64)
        return launch(gpu, attention_kernel<Stored, 128>, {blocks, kThreads, sizeof(Buffers<128>), true}, tiling);
      launch(gpu, attention_kernel<Stored, 64>, {blocks, kThreads, sizeof(Buffers<64>), true}, tiling);
    });
  };
  return {run, scratch.bytes(), "hopper"};
}

}  // namespace lockstep::cuda

// Norms over contiguous rows that fit a team's registers, which spares all reading but the first.

#include "ops/cuda/elements.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/normalization/cuda_rows.h"

namespace lockstep::cuda {
namespace {

constexpr int kLargestTeam = 1024;
/// A thread holds so many at most.
constexpr int kPacks = 4;

struct Rows {
  int64_t count;
  int packs;
  int team;
  double per_element;
  RowNorm norm;
};

template <typename Stored>
__global__ void __launch_bounds__(kLargestTeam)
    rows_kernel(Rows rows, const Stored* x, const Stored* weight, const Stored* bias, Stored* y) {
  constexpr int kWidth = kFullWidth<Stored>;
  const int64_t row = thread_number() >> (__ffs(rows.team) - 1);
  const int64_t start = row * rows.packs * kWidth;
  const auto for_each_pack = [&, packs = row < rows.count ? rows.packs : 0](auto visit) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const int pack = (threadIdx.x & (rows.team - 1)) + i * rows.team;
      if (pack < packs) visit(i, pack * kWidth);
    }
  };
  if (row == 0 && weight != nullptr) for_each_pack([&](int /*i*/, int column) { prefetch(weight + column); });
  await_inputs();
  FullPack<Stored> held[kPacks];
  for_each_pack([&](int i, int column) { held[i] = load_pack<kWidth>(x + start + column); });

  // In float, squares would overflow. Measured from one of the elements, they cancel no more than double can bear.
  const double origin = rows.norm.centered && row < rows.count ? static_cast<float>(x[start]) : 0;
  double sum = 0;
  double squares = 0;
  for_each_pack([&](int i, int /*column*/) {
    for (const Stored element : held[i].items) {
      const double distance = static_cast<float>(element) - origin;
      sum += distance;
      squares = fma(distance, distance, squares);
    }
  });
  const double shift = rows.norm.centered ? team_sum(sum, rows.team) * rows.per_element : 0;
  const double variance = team_sum(squares, rows.team) * rows.per_element - shift * shift;
  const auto scale = static_cast<float>(rsqrt(variance + rows.norm.epsilon));
  const auto center = static_cast<float>(origin + shift);
  const auto lost = static_cast<float>(origin + shift - center);

  for_each_pack([&](int i, int column) {
    Pack<float, kWidth> values = widened(held[i]);
    for (float& value : values.items) value = (value - center - lost) * scale;
    if (rows.norm.rounds_first) {
      for (float& value : values.items) value = static_cast<float>(static_cast<Stored>(value));
    }
    Pack<float, kWidth> terms{};
    if (bias != nullptr) terms = widened(load_pack<kWidth>(bias + column));
    if (weight != nullptr) {
      const auto factors = widened(load_pack<kWidth>(weight + column));
      for (int c = 0; c < kWidth; ++c) values[c] = fmaf(values[c], factors[c], terms[c]);
    } else {
      for (int c = 0; c < kWidth; ++c) values[c] += terms[c];
    }
    store_pack(y + start + column, values);
  });
}

}  // namespace

bool normalize_in_registers(const KernelCall& call, Gpu& gpu, int64_t length, const RowNorm& norm) {
  const Tensor& x = call.input();
  const int64_t width = 16 / size_of(x.dtype());
  if (x.dtype() == DType::F64 || length % width != 0 || length / width > kLargestTeam * kPacks) return false;
  const int64_t count = x.count() / length;
  const int64_t packs = length / width;
  // Where there are rows enough, smaller teams wait less.
  const bool fills_card = count * packs >= kPacks * kLargestTeam * gpu.multiprocessors() / 2;
  const int team = std::max(power_of_two_for(ceil_div(packs, kPacks), kLargestTeam),
                            power_of_two_for(packs, fills_card ? 4 : kBlock));
  const int threads = std::max(team, kBlock);
  const Rows rows{count, static_cast<int>(packs), team, 1 / static_cast<double>(length), norm};
  visit_narrow(x.dtype(), [&]<typename Stored>(Stored) {
    launch(gpu, rows_kernel<Stored>, {ceil_div(count, threads / team), threads, 0, true}, rows, x.data<Stored>(),
           call.input(1).data<Stored>(), norm.centered ? call.input(2).data<Stored>() : nullptr,
           call.output().data<Stored>());
  });
  return true;
}

}  // namespace lockstep::cuda

// A team of threads reads a few rows of the weight side by side, each element once and as it is stored. A format says
// how a word of them becomes floats.

#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/matrix_vector.h"

namespace lockstep::cuda {
namespace {

/// The rows of the weight that a team reads.
constexpr int kOutputs = 4;

template <typename Stored, int Width>
struct Floats {
  static constexpr int kWidth = Width;
  static constexpr int kInFlight = 2;
  using Word = Pack<Stored, Width>;

  struct Values {
    Word word;

    __device__ float operator[](int index) const { return static_cast<float>(word[index]); }
    __device__ float add_to(float total, float sum) const { return total + sum; }
  };

  __device__ Values read(const Word* word, int /*output*/, int /*input*/) const { return {*word}; }
};

template <typename Stored, int Bits>
struct Codes {
  static constexpr int kWidth = 128 / Bits;
  static constexpr int kInFlight = 1;
  using Word = Pack<uint32_t, 4>;

  struct Values {
    Word word;
    float zero;
    float scale;

    /// Converting an integer is slow. Its bits, put into those of a power of two, are that power plus the integer.
    __device__ float operator[](int index) const {
      const int bit = index * Bits % 32;
      const uint32_t bits = word[index * Bits / 32] >> bit / 16 * 16 & ((1U << Bits) - 1) << bit % 16;
      const auto power = static_cast<float>(1 << (23 - bit % 16));
      return __uint_as_float(bits | (150 - bit % 16) << 23) - power - zero;
    }
    __device__ float add_to(float total, float sum) const { return fmaf(sum, scale, total); }
  };

  const Stored* scale;
  const Stored* zero_point;
  SmallDivisor block;
  int blocks;
  bool is_signed;

  __device__ Values read(const Word* word, int output, int input) const {
    const int64_t own = int64_t{output} * blocks + block.divide(input).quotient;
    Values values{*word, zero_point != nullptr ? static_cast<float>(zero_point[own]) : 0,
                  static_cast<float>(scale[own])};
    // With its sign bit flipped, a signed code is an unsigned one with another zero.
    for (uint32_t& codes : values.word.items) codes ^= !is_signed ? 0 : Bits == 8 ? 0x80808080 : 0x88888888;
    values.zero += is_signed ? 1 << (Bits - 1) : 0;
    return values;
  }
};

struct Sizes {
  int rows;
  int outputs;
  /// In a row of the weight.
  int words;
  int team;
  SmallDivisor row_tiles;
};

struct Operands {
  const void* x;
  const void* weight;
  const void* multiplier;
  ElementEpilogue<float> epilogue;
  Elements<float> residual;
  Elements<float> y;
};

template <typename Stored, typename Format, int Rows>
__global__ void __launch_bounds__(kBlock)
    product_kernel(Sizes sizes, const __grid_constant__ Operands operands, Format format) {
  using Word = typename Format::Word;
  constexpr int kPiece = std::min(Format::kWidth, kFullWidth<Stored>);
  const int team_bits = __ffs(sizes.team) - 1;
  const int member = threadIdx.x & (sizes.team - 1);
  const auto [block, row_tile] = sizes.row_tiles.divide(blockIdx.x);
  // With a multiplier, half of a team's rows come from each weight.
  const int own_outputs = operands.multiplier != nullptr ? kOutputs / 2 : kOutputs;
  const int first_output = (block * (kBlock >> team_bits) + (threadIdx.x >> team_bits)) * own_outputs;
  int outputs[kOutputs];
  const Word* weights[kOutputs];
#pragma unroll
  for (int i = 0; i < kOutputs; ++i) {
    outputs[i] = min(first_output + (i & (own_outputs - 1)), sizes.outputs - 1);
    weights[i] = static_cast<const Word*>(i < own_outputs ? operands.weight : operands.multiplier) +
                 int64_t{outputs[i]} * sizes.words;
    for (int word = member; word < min(sizes.words, 2 * sizes.team); word += sizes.team) prefetch(weights[i] + word);
  }
  const Stored* x[Rows];
  for (int row = 0; row < Rows; ++row)
    x[row] = static_cast<const Stored*>(operands.x) +
             int64_t{min(row_tile * Rows + row, sizes.rows - 1)} * sizes.words * Format::kWidth;
  await_inputs();

  float totals[Rows * kOutputs] = {};
#pragma unroll(Format::kInFlight)
  for (int word = member; word < sizes.words; word += sizes.team) {
    typename Format::Values values[kOutputs];
    for (int i = 0; i < kOutputs; ++i) values[i] = format.read(weights[i] + word, outputs[i], word * Format::kWidth);
    float sums[Rows * kOutputs] = {};
#pragma unroll
    for (int piece = 0; piece < Format::kWidth; piece += kPiece) {
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        const auto inputs = widened(load_pack<kPiece>(x[row] + word * Format::kWidth + piece));
#pragma unroll
        for (int i = 0; i < kOutputs * kPiece; ++i) {
          float& sum = sums[row * kOutputs + i % kOutputs];
          sum = fmaf(values[i % kOutputs][piece + i / kOutputs], inputs[i / kOutputs], sum);
        }
      }
    }
    for (int i = 0; i < Rows * kOutputs; ++i) totals[i] = values[i % kOutputs].add_to(totals[i], sums[i]);
  }

  // A part is a team's share of a warp.
  __shared__ float of_part[kBlock / (Rows * kOutputs)][Rows * kOutputs];
  const int lanes = min(sizes.team, +kWarp);
  const int part = threadIdx.x >> min(team_bits, 5);
  lane_sums(totals, lanes);
  if ((member & (lanes - 1)) == 0) {
    for (int i = 0; i < Rows * kOutputs; ++i) of_part[part][i] = totals[i];
  }
  __syncthreads();
  const int row = row_tile * Rows + member / kOutputs;
  const int output = first_output + member % kOutputs;
  if (member >= Rows * kOutputs || member % kOutputs >= own_outputs || row >= sizes.rows || output >= sizes.outputs)
    return;
  const auto total_of = [&](int slot) {
    float total = 0;
    for (int i = 0; i < max(sizes.team / kWarp, 1); ++i) total += of_part[part + i][slot];
    return total;
  };
  const int64_t place = int64_t{row} * sizes.outputs + output;
  const float result = operands.epilogue(total_of(member), operands.residual ? operands.residual[place] : 0, output);
  operands.y.store(place, operands.multiplier != nullptr ? result * total_of(member + own_outputs) : result);
}

template <typename Stored, int Rows, typename Format>
void launch_rows(Gpu& gpu, const MatrixVector& product, const Format& format) {
  const int64_t outputs = product.y.dim(-1);
  const int64_t rows = product.y.count() / outputs;
  const int64_t words = product.x.dim(-1) / Format::kWidth;
  const int64_t teams = ceil_div(outputs, product.multiplier != nullptr ? kOutputs / 2 : kOutputs);
  // Teams are as small as keeps the card busy, since a large one spends longer on adding up.
  constexpr int64_t kBusyThreads = 512;
  const int64_t wanted = std::max<int64_t>(kBusyThreads * gpu.multiprocessors() / teams, +kWarp);
  const int team = std::max(power_of_two_for(std::min(words, wanted), kBlock), Rows * kOutputs);
  const Sizes sizes{static_cast<int>(rows), static_cast<int>(outputs), static_cast<int>(words), team,
                    SmallDivisor(ceil_div(rows, Rows))};
  const Operands operands{product.x.data(),
                          product.weight,
                          product.multiplier,
                          ElementEpilogue<float>(product.epilogue),
                          Elements<float>(product.epilogue.residual),
                          Elements<float>(product.y)};
  const Grid grid{ceil_div(teams * team, kBlock) * sizes.row_tiles.value(), kBlock, 0, true};
  launch(gpu, product_kernel<Stored, Format, Rows>, grid, sizes, operands, format);
}

template <typename Stored, typename Format>
void launch_format(Gpu& gpu, const MatrixVector& product, const Format& format) {
  if (product.y.count() == product.y.dim(-1)) return launch_rows<Stored, 1>(gpu, product, format);
  launch_rows<Stored, kFewRows>(gpu, product, format);
}

}  // namespace

void multiply_vectors(Gpu& gpu, const MatrixVector& product) {
  visit_narrow(product.y.dtype(), [&]<typename Stored>(Stored) {
    if (!fills_words(product.x.dim(-1), 8 * sizeof(Stored)))
      return launch_rows<Stored, 1>(gpu, product, Floats<Stored, 1>{});
    launch_format<Stored>(gpu, product, Floats<Stored, kFullWidth<Stored>>{});
  });
}

void multiply_vectors(Gpu& gpu, const MatrixVector& product, const WeightCodes& codes) {
  visit_narrow(product.y.dtype(), [&]<typename Stored>(Stored) {
    const auto run = [&]<typename Format>(Format) {
      launch_format<Stored>(gpu, product,
                            Format{codes.scale.data<Stored>(), codes.zero_point.data<Stored>(),
                                   SmallDivisor(codes.block), static_cast<int>(codes.scale.dim(1)), codes.is_signed});
    };
    codes.bits == 8 ? run(Codes<Stored, 8>{}) : run(Codes<Stored, 4>{});
  });
}

}  // namespace lockstep::cuda

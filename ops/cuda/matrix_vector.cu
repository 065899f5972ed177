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
  static constexpr bool kTakesNorm = true;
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
  static constexpr bool kTakesNorm = false;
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
  /// In a row of the weight.
  int words;
  int team;
  SmallDivisor row_tiles;
};

struct Product {
  int first_block = INT32_MAX;
  int outputs = 0;
  const void* weight = nullptr;
  const void* multiplier = nullptr;
  ElementEpilogue<float> epilogue;
  Elements<float> residual;
  Elements<float> y;
};

struct Operands {
  const void* x;
  const void* norm;
  float epsilon;
  Product products[3];

  __device__ const Product& product_of(int block) const {
    return products[(block >= products[1].first_block) + (block >= products[2].first_block)];
  }
};

/// A norm needs no pass of its own: a team reads all of `x` anyway, and scales its sums at the end.
/// With the registers of four blocks to spend, the compiler issues all loads of a word before the norm uses the first.
template <typename Stored, typename Format, int Rows, bool IsNormed>
__global__ void __launch_bounds__(kBlock, IsNormed&& Rows == 1 ? 4 : 0)
    product_kernel(Sizes sizes, const __grid_constant__ Operands operands, Format format) {
  using Word = typename Format::Word;
  constexpr int kPiece = std::min(Format::kWidth, kFullWidth<Stored>);
  const int team_bits = __ffs(sizes.team) - 1;
  const int member = threadIdx.x & (sizes.team - 1);
  const auto [block, row_tile] = sizes.row_tiles.divide(blockIdx.x);
  const Product& product = operands.product_of(block);
  // With a multiplier, half of a team's rows come from each weight.
  const int own_outputs = product.multiplier != nullptr ? kOutputs / 2 : kOutputs;
  const int first_output =
      ((block - product.first_block) * (kBlock >> team_bits) + (threadIdx.x >> team_bits)) * own_outputs;
  int outputs[kOutputs];
  const Word* weights[kOutputs];
#pragma unroll
  for (int i = 0; i < kOutputs; ++i) {
    outputs[i] = min(first_output + (i & (own_outputs - 1)), product.outputs - 1);
    weights[i] = static_cast<const Word*>(i < own_outputs ? product.weight : product.multiplier) +
                 int64_t{outputs[i]} * sizes.words;
    for (int word = member; word < min(sizes.words, 2 * sizes.team); word += sizes.team) prefetch(weights[i] + word);
  }
  const Stored* x[Rows];
  for (int row = 0; row < Rows; ++row)
    x[row] = static_cast<const Stored*>(operands.x) +
             int64_t{min(row_tile * Rows + row, sizes.rows - 1)} * sizes.words * Format::kWidth;
  const auto* const norm = static_cast<const Stored*>(operands.norm);
  if (IsNormed && blockIdx.x == 0) {
    for (int word = threadIdx.x; word < sizes.words; word += kBlock) prefetch(norm + word * Format::kWidth);
  }
  await_inputs();

  // Those of the products, and then each row's squares.
  constexpr int kTotals = Rows * kOutputs + (IsNormed ? Rows : 0);
  float totals[kTotals] = {};
#pragma unroll(Format::kInFlight)
  for (int word = member; word < sizes.words; word += sizes.team) {
    typename Format::Values values[kOutputs];
    for (int i = 0; i < kOutputs; ++i) values[i] = format.read(weights[i] + word, outputs[i], word * Format::kWidth);
    float sums[Rows * kOutputs] = {};
#pragma unroll
    for (int piece = 0; piece < Format::kWidth; piece += kPiece) {
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        auto inputs = widened(load_pack<kPiece>(x[row] + word * Format::kWidth + piece));
        if constexpr (IsNormed) {
          const auto factors = widened(load_pack<kPiece>(norm + word * Format::kWidth + piece));
          float& squares = totals[Rows * kOutputs + row];
          for (int i = 0; i < kPiece; ++i) {
            squares = fmaf(inputs[i], inputs[i], squares);
            inputs[i] *= factors[i];
          }
        }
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
  __shared__ float of_part[kBlock / (Rows * kOutputs)][kTotals];
  const int lanes = min(sizes.team, +kWarp);
  const int part = threadIdx.x >> min(team_bits, 5);
  lane_sums(totals, lanes);
  if ((member & (lanes - 1)) == 0) {
    for (int i = 0; i < kTotals; ++i) of_part[part][i] = totals[i];
  }
  __syncthreads();
  const int row = row_tile * Rows + member / kOutputs;
  const int output = first_output + member % kOutputs;
  if (member >= Rows * kOutputs || member % kOutputs >= own_outputs || row >= sizes.rows || output >= product.outputs)
    return;
  const auto total_of = [&](int slot) {
    float total = 0;
    for (int i = 0; i < max(sizes.team / kWarp, 1); ++i) total += of_part[part + i][slot];
    return total;
  };
  const auto count = static_cast<float>(sizes.words * Format::kWidth);
  const float scale =
      IsNormed ? 1 / sqrtf(total_of(Rows * kOutputs + member / kOutputs) / count + operands.epsilon) : 1;
  const int64_t place = int64_t{row} * product.outputs + output;
  const float result =
      product.epilogue(total_of(member) * scale, product.residual ? product.residual[place] : 0, output);
  product.y.store(place, product.multiplier != nullptr ? result * (total_of(member + own_outputs) * scale) : result);
}

int64_t rows_of(const Tensor& x) { return element_count(std::span(x.dims()).first(x.rank() - 1)); }

int64_t teams_for(const MatrixVector& product) {
  return ceil_div(product.y.dim(-1), product.multiplier != nullptr ? kOutputs / 2 : kOutputs);
}

template <typename Stored, int Rows, typename Format>
void launch_rows(Gpu& gpu, std::span<const MatrixVector> products, const Format& format) {
  const Tensor& x = products.front().x;
  const int64_t rows = rows_of(x);
  const int64_t words = x.dim(-1) / Format::kWidth;
  int64_t teams = 0;
  for (const MatrixVector& product : products) teams += teams_for(product);
  // Teams are as small as keeps the card busy, since a large one spends longer on adding up.
  constexpr int64_t kBusyThreads = 512;
  const int64_t wanted = std::max<int64_t>(kBusyThreads * gpu.multiprocessors() / teams, +kWarp);
  const int team = std::max(power_of_two_for(std::min(words, wanted), kBlock), Rows * kOutputs);
  const Sizes sizes{static_cast<int>(rows), static_cast<int>(words), team, SmallDivisor(ceil_div(rows, Rows))};
  const auto& norm = products.front().norm;
  Operands operands{x.data(), norm.weight.data(), static_cast<float>(norm.epsilon)};
  int64_t blocks = 0;
  for (size_t i = 0; i < products.size(); ++i) {
    const MatrixVector& product = products[i];
    operands.products[i] = {
        static_cast<int>(blocks),  static_cast<int>(product.y.dim(-1)),      product.weight,
        product.multiplier,        ElementEpilogue<float>(product.epilogue), Elements<float>(product.epilogue.residual),
        Elements<float>(product.y)};
    blocks += ceil_div(teams_for(product) * team, kBlock);
  }
  const Grid grid{blocks * sizes.row_tiles.value(), kBlock, 0, true};
  if constexpr (Format::kTakesNorm) {
    if (norm.weight) return launch(gpu, product_kernel<Stored, Format, Rows, true>, grid, sizes, operands, format);
  }
  launch(gpu, product_kernel<Stored, Format, Rows, false>, grid, sizes, operands, format);
}

template <typename Stored, typename Format>
void launch_format(Gpu& gpu, std::span<const MatrixVector> products, const Format& format) {
  if (rows_of(products.front().x) == 1) return launch_rows<Stored, 1>(gpu, products, format);
  launch_rows<Stored, kFewRows>(gpu, products, format);
}

}  // namespace

void multiply_vectors(Gpu& gpu, const MatrixVector& product) { multiply_vectors(gpu, std::span(&product, 1)); }

void multiply_vectors(Gpu& gpu, std::span<const MatrixVector> products) {
  const Tensor& x = products.front().x;
  visit_narrow(x.dtype(), [&]<typename Stored>(Stored) {
    if (!fills_words(x.dim(-1), 8 * sizeof(Stored))) return launch_rows<Stored, 1>(gpu, products, Floats<Stored, 1>{});
    launch_format<Stored>(gpu, products, Floats<Stored, kFullWidth<Stored>>{});
  });
}

void multiply_vectors(Gpu& gpu, const MatrixVector& product, const WeightCodes& codes) {
  visit_narrow(product.y.dtype(), [&]<typename Stored>(Stored) {
    const auto run = [&]<typename Format>(Format) {
      launch_format<Stored>(gpu, std::span(&product, 1),
                            Format{codes.scale.data<Stored>(), codes.zero_point.data<Stored>(),
                                   SmallDivisor(codes.block), static_cast<int>(codes.scale.dim(1)), codes.is_signed});
    };
    codes.bits == 8 ? run(Codes<Stored, 8>{}) : run(Codes<Stored, 4>{});
  });
}

}  // namespace lockstep::cuda

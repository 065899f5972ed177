#include "ops/cpu/bfloat16_tiles.h"

#ifdef __x86_64__

#include <immintrin.h>

#include <cstring>

#include "ops/cpu/amx.h"
#include "ops/cpu/extensions.h"
#include "ops/cpu/threads.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kColumns = Bfloat16Block::kColumns;
constexpr int64_t kStripColumns = Bfloat16Block::kStripColumns;
constexpr int64_t kStrips = kColumns / kStripColumns;
constexpr int64_t kLineElements = 32;

constexpr int64_t kVectorTileRows = 6;

[[gnu::target("avx512f,avx512bf16")]] void multiply_in_vectors(const Bfloat16Block& block) {
  const int64_t strip_size = block.depth * kStripColumns;
  const int64_t ahead_step = divide_up(2 * kColumns, divide_up(block.row_count, kVectorTileRows));
  const uint16_t* ahead = block.upcoming;
  for (int64_t row = 0; row < block.row_count; row += kVectorTileRows) {
    __m512 sums[kVectorTileRows * kStrips];
#pragma GCC unroll 24
    for (__m512& sum : sums) sum = _mm512_setzero_ps();
    for (int64_t k = 0; k < block.depth; k += 2, ahead += ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      __m512i weights[kStrips];
#pragma GCC unroll 4
      for (int64_t s = 0; s < kStrips; ++s)
        weights[s] = _mm512_loadu_si512(block.panel + s * strip_size + k * kStripColumns);
#pragma GCC unroll 6
      for (int64_t r = 0; r < kVectorTileRows; ++r) {
        int32_t pair = 0;
        std::memcpy(&pair, block.rows + (row + r) * block.row_stride + k, sizeof(pair));
        const auto factors = reinterpret_cast<__m512bh>(_mm512_set1_epi32(pair));
#pragma GCC unroll 4
        for (int64_t s = 0; s < kStrips; ++s)
          sums[r * kStrips + s] =
              _mm512_dpbf16_ps(sums[r * kStrips + s], factors, reinterpret_cast<__m512bh>(weights[s]));
      }
    }
#pragma GCC unroll 24
    for (int64_t i = 0; i < kVectorTileRows * kStrips; ++i)
      _mm512_storeu_ps(block.sums + row * kColumns + i * kStripColumns, sums[i]);
  }
}

/// Two tiles of rows meet two strips at a time.
void multiply_in_amx(const Bfloat16Block& block) {
  constexpr int64_t kSumBytes = kColumns * sizeof(float);
  const int64_t row_bytes = block.row_stride * static_cast<int64_t>(sizeof(uint16_t));
  const int64_t strip_size = block.depth * kStripColumns;
  const int64_t lines = divide_up(kColumns / 2, divide_up(block.row_count, 2 * amx::kTileRows));
  const uint16_t* ahead = block.upcoming;
  amx::configure();
  for (int64_t row = 0; row < block.row_count; row += 2 * amx::kTileRows) {
    const uint16_t* const upper = block.rows + row * block.row_stride;
    const uint16_t* const lower = upper + amx::kTileRows * block.row_stride;
    for (int64_t strip = 0; strip < kStrips; strip += 2) {
      amx::zero_sums();
      for (int64_t k = 0; k < block.depth; k += Bfloat16Block::kDepthUnit) {
        const uint16_t* const weights = block.panel + strip * strip_size + k * kStripColumns;
        amx::load<4>(upper + k, row_bytes);
        amx::load<6>(weights, amx::kRowBytes);
        amx::add_bfloat16_products<0, 4, 6>();
        amx::load<7>(weights + strip_size, amx::kRowBytes);
        amx::add_bfloat16_products<1, 4, 7>();
        amx::load<5>(lower + k, row_bytes);
        amx::add_bfloat16_products<2, 5, 6>();
        amx::add_bfloat16_products<3, 5, 7>();
        for (int64_t line = 0; line < lines; ++line, ahead += kLineElements) __builtin_prefetch(ahead, 0, 2);
      }
      float* const sums = block.sums + row * kColumns + strip * kStripColumns;
      amx::store<0>(sums, kSumBytes);
      amx::store<1>(sums + kStripColumns, kSumBytes);
      amx::store<2>(sums + amx::kTileRows * kColumns, kSumBytes);
      amx::store<3>(sums + amx::kTileRows * kColumns + kStripColumns, kSumBytes);
    }
  }
  amx::release();
}

}  // namespace

const Bfloat16Tiles* bfloat16_tiles() {
  static constexpr Bfloat16Tiles kAmx = {"amx", 2 * amx::kTileRows, multiply_in_amx};
  static constexpr Bfloat16Tiles kVectors = {"bfloat16", kVectorTileRows, multiply_in_vectors};
  if (!extensions().avx512_bfloat16) return nullptr;
  // Every processor with AMX has it for bfloat16 too.
  return has_amx() ? &kAmx : &kVectors;
}

}  // namespace lockstep::cpu

#else

const lockstep::cpu::Bfloat16Tiles* lockstep::cpu::bfloat16_tiles() { return nullptr; }

#endif

#include "ops/quantization/cpu_amx.h"

#include <array>

#include "ops/cpu/threads.h"

#ifdef __x86_64__

// In assembly, since GCC's intrinsics do not tell the compiler what memory they read and write.
namespace lockstep::cpu {
namespace {

constexpr int64_t kTileRows = 16;
constexpr int64_t kTileBytes = kTileRows * AmxTiles::kDepth;
constexpr int64_t kCacheLine = 64;

struct alignas(kCacheLine) Configuration {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved = {};
  std::array<uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
};

template <int Tile>
void load(const void* x, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(x), "r"(stride), "i"(Tile) : "memory");
}

template <int Tile>
void store_sums(int32_t* y) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(y), "r"(kBlockColumns * sizeof(int32_t)), "i"(Tile) : "memory");
}

template <int Sums, int Codes, int Weights>
void add_products() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Codes), "i"(Weights));
}

}  // namespace

AmxTiles::AmxTiles() {
  static constexpr Configuration kConfiguration;
  asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
}

AmxTiles::~AmxTiles() { asm volatile("tilerelease"); }

void AmxTiles::multiply(const CodeBlock& block, const uint8_t* rows, int64_t depth, int32_t* sums) {
  const int64_t lines = divide_up(std::ssize(block.upcoming), divide_up(block.strips, 2) * depth / kDepth * kCacheLine);
  const int8_t* upcoming = block.upcoming.data();
  for (int64_t strip = 0; strip < block.strips; strip += 2) {
    asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
    const int8_t* weights = block.weights + strip * block.strip_bytes;
    for (int64_t k = 0; k < depth; k += kDepth, weights += kTileBytes) {
      load<4>(rows + k, depth);
      load<6>(weights, kDepth);
      add_products<0, 4, 6>();
      load<7>(weights + block.strip_bytes, kDepth);
      add_products<1, 4, 7>();
      load<5>(rows + kTileRows * depth + k, depth);
      add_products<2, 5, 6>();
      add_products<3, 5, 7>();
      for (int64_t line = 0; line < lines; ++line, upcoming += kCacheLine) __builtin_prefetch(upcoming, 0, 2);
    }
    int32_t* const y = sums + strip * kTileRows;
    store_sums<0>(y);
    store_sums<1>(y + kTileRows);
    store_sums<2>(y + kTileRows * kBlockColumns);
    store_sums<3>(y + kTileRows * kBlockColumns + kTileRows);
  }
}

}  // namespace lockstep::cpu

#else

namespace lockstep::cpu {

AmxTiles::AmxTiles() = default;
AmxTiles::~AmxTiles() = default;
void AmxTiles::multiply(const CodeBlock&, const uint8_t*, int64_t, int32_t*) {}

}  // namespace lockstep::cpu

#endif

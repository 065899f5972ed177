#pragma once

#include <array>
#include <cstdint>

// AMX's instructions, for code that has asked `has_amx`. In assembly, since GCC's intrinsics do not tell the compiler
// what memory they read and write.
namespace lockstep::cpu::amx {

inline constexpr int64_t kTileRows = 16;
inline constexpr int64_t kRowBytes = 64;

#ifdef __x86_64__

/// Gives the thread eight tiles of the full size.
inline void configure() {
  struct alignas(64) Configuration {
    uint8_t palette = 1;
    std::array<uint8_t, 15> reserved = {};
    std::array<uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Configuration kConfiguration;
  asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
}

inline void release() { asm volatile("tilerelease"); }

/// Tiles 0 to 3, which hold sums.
inline void zero_sums() { asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3"); }

template <int Tile>
void load(const void* x, int64_t stride_bytes) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(x), "r"(stride_bytes), "i"(Tile) : "memory");
}

template <int Tile>
void store(void* y, int64_t stride_bytes) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(y), "r"(stride_bytes), "i"(Tile) : "memory");
}

/// Unsigned rows and signed weights.
template <int Sums, int Rows, int Weights>
void add_byte_products() {
  asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Rows), "i"(Weights));
}

template <int Sums, int Rows, int Weights>
void add_bfloat16_products() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Rows), "i"(Weights));
}

#endif

}  // namespace lockstep::cpu::amx

#pragma once

// Comes before any header of Highway's. Every instruction set adds to the build's time, so this leaves one of each
// kind, all with vectors of a fixed size: AVX-512, AVX2, NEON, and the baseline of the architecture.
#define HWY_DISABLED_TARGETS                                                                             \
  (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX3 - 1) | HWY_NEON | HWY_NEON_BF16 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | \
   HWY_SVE2_128 | HWY_RVV)

// Prints the GFLOP/s that one core reaches on multiply-adds in registers.
#include <algorithm>
#include <cstdio>
#include <ctime>

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

int main(int count, char** /*arguments*/) {
  using Floats [[gnu::vector_size(kVectorBytes)]] = float;
  constexpr int kSums = kVectorBytes == 32 ? 12 : 16;
  constexpr int kRounds = 1 << 20;
  const Floats half = Floats{} + 0.5F * static_cast<float>(count);
  double best = 0;
  for (int attempt = 0; attempt < 100; ++attempt) {
    Floats sums[kSums];
    for (int i = 0; i < kSums; ++i) sums[i] = half * static_cast<float>(i);
    const std::clock_t start = std::clock();
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 16
      for (Floats& sum : sums) sum = sum * half + half;
    }
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    // Each sum tends to 1. Looking at them keeps the compiler from dropping the loop.
    if (std::ranges::any_of(sums, [](const Floats& sum) { return sum[0] > 2; })) return 1;
    best = std::max(best, 2.0 * kRounds * sizeof(sums) / sizeof(float) / seconds / 1e9);
  }
  std::printf("%f\n", best);
}

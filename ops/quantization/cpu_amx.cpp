#include "ops/quantization/cpu_amx.h"

#include "ops/cpu/amx.h"
#include "ops/cpu/threads.h"

#ifdef __x86_64__

namespace lockstep::cpu {
namespace {

using amx::kTileRows;
using amx::load;

constexpr int64_t kTileBytes = kTileRows * AmxTiles::kDepth;
constexpr int64_t kSumBytes = kBlockColumns * sizeof(int32_t);
constexpr int64_t kCacheLine = 64;

}  // namespace

AmxTiles::AmxTiles() { amx::configure(); }

AmxTiles::~AmxTiles() { amx::release(); }

void AmxTiles::multiply(const CodeBlock& block, const uint8_t* rows, int64_t depth, int32_t* sums) {
  const int64_t lines = divide_up(std::ssize(block.upcoming), divide_up(block.strips, 2) * depth / kDepth * kCacheLine);
  const int8_t* upcoming = block.upcoming.data();
  for (int64_t strip = 0; strip < block.strips; strip += 2) {
    amx::zero_sums();
    const int8_t* weights = block.weights + strip * block.strip_bytes;
    for (int64_t k = 0; k < depth; k += kDepth, weights += kTileBytes) {
      load<4>(rows + k, depth);
      load<6>(weights, kDepth);
      amx::add_byte_products<0, 4, 6>();
      load<7>(weights + block.strip_bytes, kDepth);
      amx::add_byte_products<1, 4, 7>();
      load<5>(rows + kTileRows * depth + k, depth);
      amx::add_byte_products<2, 5, 6>();
      amx::add_byte_products<3, 5, 7>();
      for (int64_t line = 0; line < lines; ++line, upcoming += kCacheLine) __builtin_prefetch(upcoming, 0, 2);
    }
    int32_t* const y = sums + strip * kTileRows;
    amx::store<0>(y, kSumBytes);
    amx::store<1>(y + kTileRows, kSumBytes);
    amx::store<2>(y + kTileRows * kBlockColumns, kSumBytes);
    amx::store<3>(y + kTileRows * kBlockColumns + kTileRows, kSumBytes);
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

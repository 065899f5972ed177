#pragma once

#include <cstdint>
#include <string_view>

// Products of bfloat16 with sums in float32, on the instructions that some processors have for them. Those take
// subnormal numbers for zero.
namespace lockstep::cpu {

/// `sums = rows @ panel`
struct Bfloat16Block {
  static constexpr int64_t kColumns = 64;
  /// A panel is four strips of this many columns, each of them [depth / 2, columns, 2].
  static constexpr int64_t kStripColumns = 16;
  static constexpr int64_t kDepthUnit = 32;

  const uint16_t* rows = nullptr;
  int64_t row_stride = 0;
  /// Both `rows` and `sums` have room for whole tiles.
  int64_t row_count = 0;
  /// A multiple of `kDepthUnit`.
  int64_t depth = 0;
  const uint16_t* panel = nullptr;
  /// The panel to bring into the cache meanwhile.
  const uint16_t* upcoming = nullptr;
  /// [row_count, kColumns]
  float* sums = nullptr;
};

struct Bfloat16Tiles {
  std::string_view name;
  int64_t tile_rows;
  void (*multiply)(const Bfloat16Block& block);
};

/// The best that this machine has and that LOCKSTEP_CPU_VECTORS allows. Null where there are none.
const Bfloat16Tiles* bfloat16_tiles();

}  // namespace lockstep::cpu

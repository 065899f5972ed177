#pragma once

#include <cstdint>

#include "ops/quantization/cpu_loops.h"

namespace lockstep::cpu {

/// The thread's AMX tiles, set up for products of bytes while this lives. It needs `has_amx`.
class AmxTiles {
 public:
  /// The codes of a row that one instruction takes.
  static constexpr int64_t kDepth = 64;

  AmxTiles();
  AmxTiles(const AmxTiles&) = delete;
  AmxTiles& operator=(const AmxTiles&) = delete;
  ~AmxTiles();

  /// As `CodeLoops::multiply`, on `kBlockRows` rows of `depth` codes that follow each other at `rows`. It reads the
  /// strips in pairs.
  static void multiply(const CodeBlock& block, const uint8_t* rows, int64_t depth, int32_t* sums);
};

}  // namespace lockstep::cpu

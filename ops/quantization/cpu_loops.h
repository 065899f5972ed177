#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/tensors/dtype.h"

// The inner loops of the quantized kernels. Each runs on one thread, and exists once for every instruction set;
// ops/cpu/simd_codes.cpp defines them.
namespace lockstep::cpu {

/// A `quantize` to bytes with a positive, normal scale.
struct Rounding {
  float step = 1;
  float inverse = 1;
  bool divides = true;
  int32_t zero = 0;
  /// The values that the lowest and the highest code stand for.
  float lowest = 0;
  float highest = 0;
};

/// Bytes that stand for `(code - zero) * scale`.
struct Codes {
  const uint8_t* data = nullptr;
  bool is_signed = false;
  int32_t zero = 0;
  float scale = 1;
};

/// The sums of a block lie in rows of this many, of which there are at most `kBlockRows`.
inline constexpr int64_t kBlockColumns = 64;
inline constexpr int64_t kBlockRows = 32;
/// One instruction multiplies this many neighbours of a row by as many weights of each column.
inline constexpr int64_t kQuad = 4;

/// A block of a product of u8 rows and i8 weights.
struct CodeBlock {
  const uint8_t* x = nullptr;
  /// Where each row starts, and where each of its runs of adjacent codes lies from there.
  std::span<const int64_t> starts;
  std::span<const int64_t> runs;
  int64_t quads_per_run = 0;
  /// Strips of one vector of columns, each as [quads, lanes, kQuad].
  const int8_t* weights = nullptr;
  int64_t strip_bytes = 0;
  int64_t strips = 0;
  /// What to bring into the cache meanwhile.
  std::span<const int8_t> upcoming;
};

/// Turns a block of sums into results. The arrays start at its first row or column, and may be null but for `totals`.
struct BlockFinish {
  int64_t rows = 0;
  int64_t columns = 0;
  /// The sums of each column's weights, a vector every `strip_bytes`, which `x_zero` takes away again.
  const int8_t* totals = nullptr;
  int64_t strip_bytes = 0;
  int32_t x_zero = 0;
  /// The same the other way round: the sums of each row's centred codes.
  const int32_t* row_totals = nullptr;
  const int32_t* weight_zeros = nullptr;
  const int32_t* offsets = nullptr;
  const float* scales = nullptr;
  const float* biases = nullptr;
  Rounding rounding;
  /// i32, f32, or codes.
  DType dtype = DType::I32;
  void* y = nullptr;
  int64_t y_stride = 0;
};

/// Float rows times weights of a few bits, for `kNarrowStrips` strips of one vector of columns.
struct NarrowProduct {
  const float* x = nullptr;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t bits = 8;
  int64_t block = 0;
  /// For each block in turn, rows of [strips, lanes]: its scales, its zero points unless all share one, and its words,
  /// which hold unsigned codes from the low bits up.
  const float* weights = nullptr;
  std::optional<float> shared_zero;
  /// May be null.
  const float* biases = nullptr;
  int64_t columns = 0;
  float* y = nullptr;
  int64_t y_stride = 0;
};

inline constexpr int64_t kNarrowStrips = 4;

struct CodeLoops {
  /// How `multiply` does it.
  const char* name = "";
  int64_t lanes = 0;
  /// The rows of a block that suit `multiply`.
  int64_t block_rows = 0;
  void (*multiply)(const CodeBlock& block, int32_t* sums) = nullptr;
  /// Each column reads its own code in each run, and its weight there is an i16 in the low half of a quad.
  void (*multiply_depthwise)(const CodeBlock& block, int32_t* sums) = nullptr;
  void (*finish)(const BlockFinish& finish, int32_t* sums) = nullptr;
  void (*multiply_narrow)(const NarrowProduct& product) = nullptr;

  void (*quantize)(const float* x, int64_t count, const Rounding& rounding, uint8_t* y) = nullptr;
  void (*dequantize)(const Codes& x, int64_t count, float* y) = nullptr;
  /// As `quantized_add`, whose `shift` may be null. Null where multiply-adds would round twice.
  void (*add)(const Codes& a, const Codes& b, const float* shift, int64_t count, const Rounding& rounding,
              uint8_t* y) = nullptr;
};

/// Those of the instruction set that `vector_kernels` has chosen. Null where that gives none.
const CodeLoops* code_loops();

/// The products use VNNI where the machine has it for vectors of the chosen width.
void choose_code_loops(CodeLoops& loops, bool has_avx512_vnni, bool has_avx_vnni);

}  // namespace lockstep::cpu

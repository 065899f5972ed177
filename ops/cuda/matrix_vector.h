#pragma once

#include <span>

#include "ops/cuda/epilogue.h"

namespace lockstep::cuda {

/// Up to so many rows, a product's time is that of reading its weight.
inline constexpr int64_t kFewRows = 4;

/// `y = epilogue(x @ weight^T)` for a few rows of f16, bf16 or f32. The weight is [outputs, inputs].
struct MatrixVector {
  Tensor x;
  const void* weight = nullptr;
  Epilogue epilogue;
  Tensor y;
  /// A second weight, whose product multiplies the result.
  const void* multiplier = nullptr;
  /// An RMS norm that `x` goes through first, where it has a weight.
  struct {
    Tensor weight;
    double epsilon = 0;
  } norm;
};

/// A weight of 8-bit or 4-bit codes, as `dequantized_linear` has it.
struct WeightCodes {
  int bits = 8;
  bool is_signed = false;
  int64_t block = 0;
  Tensor scale;
  Tensor zero_point;
};

/// Whether the rows of a weight of so many bits consist of whole 16-byte words.
constexpr bool fills_words(int64_t inputs, int64_t bits) { return inputs > 0 && inputs * bits % 128 == 0; }

void multiply_vectors(Gpu& gpu, const MatrixVector& product);
/// Up to three products of one `x` and one norm, without multipliers, in one kernel.
void multiply_vectors(Gpu& gpu, std::span<const MatrixVector> products);
/// The rows and the blocks must fill words, and there must be no norm.
void multiply_vectors(Gpu& gpu, const MatrixVector& product, const WeightCodes& codes);

}  // namespace lockstep::cuda

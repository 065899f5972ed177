#pragma once

#include <cstdint>

#include "ops/fused/activation.h"

// The inner loops for a few tokens. They stream one large operand from memory in its own dtype, and compute in float32.
namespace lockstep::cpu {

struct StreamedMatrix {
  const void* data = nullptr;
  int64_t stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

/// A product of a few rows of floats with a matrix.
struct StreamedProduct {
  const float* x = nullptr;
  int64_t x_stride = 0;
  int64_t x_rows = 0;
  StreamedMatrix matrix;
  float* y = nullptr;
  int64_t y_stride = 0;
};

/// The sum of `exp(score - peak)`. It is 0 where every score is -inf, and NaN where one is NaN or +inf.
struct Exponentials {
  float peak = 0;
  float total = 0;
};

struct TokenKernels {
  /// `y = x @ matrix^T`
  void (*dot_rows)(const StreamedProduct& product) = nullptr;
  /// `y = x @ matrix`
  void (*blend_rows)(const StreamedProduct& product) = nullptr;
  /// Replaces `x`, which has room for whole vectors, by the terms of the sum for `x * scale + bias`. `bias` may be
  /// null.
  Exponentials (*exponentiate)(float* x, int64_t count, float scale, const float* bias) = nullptr;
  /// `y += factor * x`
  void (*add_multiple)(float factor, const float* x, int64_t count, float* y) = nullptr;
  void (*activate)(const ops::Activation& activation, float* x, int64_t count) = nullptr;
};

}  // namespace lockstep::cpu

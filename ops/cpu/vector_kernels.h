#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "ops/cpu/threads.h"
#include "ops/elementwise/loops.h"
#include "ops/fused/activation.h"

// The inner loops of the float32 kernels. Each runs on one thread, and exists once for every instruction set;
// the simd_*.cpp files define them.
namespace lockstep::cpu {

/// `activation(sum * scale + bias + residual)`. Any pointer may be null. The residual is laid out like the result.
struct Epilogue {
  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  ops::Activation activation;

  /// The same for the part of the result that starts at `channel`, and `offset` elements in.
  Epilogue from(int64_t channel, int64_t offset) const {
    const auto advance = [](const float* data, int64_t distance) { return data != nullptr ? data + distance : data; };
    return {advance(scale, channel), advance(bias, channel), advance(residual, offset), activation};
  }
};

/// A matrix whose rows are made of equal runs of adjacent elements, such as the patches of an image.
struct Rows {
  const float* data = nullptr;
  /// Row i starts at `starts[i]`, or without that table at `i * stride`.
  int64_t stride = 0;
  const int64_t* starts = nullptr;
  int64_t run_length = 0;
  /// Where each run lies from the start of its row. None means one run, at the start.
  std::span<const int64_t> runs;

  int64_t depth() const { return run_length * std::max<int64_t>(std::ssize(runs), 1); }
};

/// `c = epilogue(a @ b)`. `b` is packed: panels of `panel_width` columns, each row-major and padded with zeros.
struct Product {
  Rows a;
  const float* b = nullptr;
  int64_t panel_stride = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue;
};

/// One output row of a convolution whose channels come last, in groups so narrow that a vector holds whole ones.
struct DepthwiseRow {
  struct Source {
    const float* x;
    /// [kernel, channels]
    const float* weights;
  };

  /// The input rows that the window meets, each with its row of the kernel.
  std::span<const Source> sources;
  int64_t channels = 0;
  int64_t input_width = 0;
  int64_t output_width = 0;
  int64_t kernel = 0;
  int64_t stride = 0;
  int64_t dilation = 0;
  int64_t before = 0;
  float* y = nullptr;
  Epilogue epilogue;
  /// The channels of a group. There are as many sets of weights, `turn_stride` apart. In set t, channel c has the
  /// weight that leads from it to the output t places further on in its group, counting round.
  int64_t group = 1;
  int64_t turn_stride = 0;
};

/// Pooling across several rows, element by element.
struct PoolRows {
  const float* x = nullptr;
  /// Row i starts at `places[i] * place_stride`.
  std::span<const int32_t> places;
  int64_t place_stride = 1;
  int64_t count = 0;
  float* y = nullptr;
  /// Where it is not null: the place of each maximum's row.
  int32_t* winners = nullptr;
};

/// Pooling along one row: output i takes the elements `firsts[i] + j * dilation` up to `lasts[i]`.
struct PoolColumns {
  const float* x = nullptr;
  /// What `PoolRows::winners` left, where `indices` are wanted.
  const int32_t* winners = nullptr;
  const int32_t* firsts = nullptr;
  const int32_t* lasts = nullptr;
  int32_t dilation = 1;
  int32_t widest = 1;
  int64_t count = 0;
  float* y = nullptr;
  int64_t* indices = nullptr;
};

/// `(x - center) * scale + shift`
struct Standardization {
  float center = 0;
  float scale = 1;
  float shift = 0;
};

enum class Reduction : uint8_t { Sum, Max, Min };

/// The most elements that `log_scan` takes at once.
inline constexpr int64_t kScanTile = 1024;

struct TokenKernels;

struct VectorKernels {
  /// "AVX2"
  std::string instruction_set;
  int64_t lanes = 0;

  // Products.
  int64_t panel_width = 0;
  int64_t tile_rows = 0;
  /// Computes a block of the result, whose columns start a panel. At its end it starts to fetch the `upcoming` panels,
  /// where those are not null. How the result is cut into blocks changes no bit of it.
  void (*multiply)(const Product& product, Range rows, Range columns, const float* upcoming) = nullptr;
  /// y = epilogue(x), for a matrix with a column for each channel. `x` and `y` may be the same.
  void (*finish)(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns,
                 const Epilogue& epilogue) = nullptr;
  /// y[column, row] = x[row, column], for any elements of four bytes.
  void (*transpose)(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
                    int64_t columns) = nullptr;

  /// Those for a few tokens, on weights of this dtype. Null where there are none.
  const TokenKernels* (*token_kernels)(DType dtype) = nullptr;

  // Convolutions. Winograd's transforms need as many channels as there are lanes.
  void (*depthwise)(const DepthwiseRow& row) = nullptr;
  /// Winograd's F(2x2, 3x3) on taps[channels, 9, panel_width], into 16 panels that lie `stride` apart.
  void (*winograd_weights)(const float* taps, int64_t channels, float* y, int64_t stride) = nullptr;
  /// The same on a tile of 4x4 pixels, into 16 rows that lie `stride` apart.
  void (*winograd_input)(const float* const* pixels, int64_t channels, float* y, int64_t stride) = nullptr;
  /// The way back to 2x2 pixels at `y + offsets[i]`, but for negative offsets. False where a sum is not finite.
  bool (*winograd_output)(const float* x, int64_t stride, int64_t channels, float* y, const int64_t* offsets,
                          const Epilogue& epilogue) = nullptr;

  // Elements.
  /// Null where the formula has no vector form.
  ops::ElementLoop (*element_loop)(ops::Formula formula) = nullptr;
  /// The same for a cast.
  ops::ElementLoop (*cast_loop)(DType from, DType to) = nullptr;

  // Rows.
  double (*reduce_row)(Reduction reduction, const float* x, int64_t count) = nullptr;
  /// Reduces each of `count` columns, and divides the result.
  void (*reduce_columns)(Reduction reduction, const float* x, int64_t rows, int64_t stride, int64_t count,
                         double divisor, float* y) = nullptr;
  /// What gives a row the mean 0 and the variance 1. Unless `centered`, its mean is taken to be 0.
  Standardization (*standardization)(const float* x, int64_t count, bool centered, double epsilon) = nullptr;
  /// Standardizes, then multiplies by `weight` and adds `bias`, either of which may be null.
  void (*normalize)(const float* x, int64_t count, Standardization standard, const float* weight, const float* bias,
                    float* y) = nullptr;
  void (*softmax)(const float* x, int64_t count, bool logarithm, float* y) = nullptr;
  /// Replaces `x`, which has room for whole vectors, by the softmax of `x * scale + mask`. The mask may be null.
  /// Gives the sum of the exponentials, or 0 where every score is -inf.
  double (*attention_weights)(float* x, int64_t count, float scale, const float* mask) = nullptr;
  /// Replaces x[steps, lines] by its running log-sum-exp, for lines that fill whole vectors. A line's sum so far is
  /// `exp(peak) * (1 + rest)`.
  void (*log_scan)(float* x, int64_t steps, int64_t lines, float* peaks, double* rests) = nullptr;

  // Pooling. Sums are divided by `divisor`, and by their column's entry in `divisors`.
  void (*max_of_rows)(const PoolRows& rows) = nullptr;
  void (*mean_of_rows)(const PoolRows& rows, float divisor) = nullptr;
  void (*max_of_columns)(const PoolColumns& columns) = nullptr;
  void (*mean_of_columns)(const PoolColumns& columns, float divisor, const float* divisors) = nullptr;
};

/// Those for the best instruction set of this machine that LOCKSTEP_CPU_VECTORS allows. Null where there are none.
const VectorKernels* vector_kernels();

void add_vector_products(VectorKernels& kernels);
void add_vector_windows(VectorKernels& kernels);
void add_vector_elements(VectorKernels& kernels);
void add_vector_rows(VectorKernels& kernels);
void add_vector_tokens(VectorKernels& kernels);

}  // namespace lockstep::cpu

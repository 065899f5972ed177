#include "ops/cpu/simd_targets.h"
#include "ops/cpu/token_kernels.h"
#include "ops/cpu/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_tokens.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

/// A tile has this many sums for each of its rows of `x`, and as many of those as leave registers for the operands.
constexpr int kTileWidth = 4;
constexpr int kTileHeight = kLanes >= 16 ? 4 : 2;
/// The processor's own prefetching stops at the end of each page, and starts slowly in the next.
constexpr int64_t kBytesAhead = 4096;
constexpr int64_t kLineBytes = 64;

template <typename T>
HWY_INLINE Floats widened(const T* x, int64_t left) {
  if constexpr (std::is_same_v<T, float>) {
    return load(x, left);
  } else {
    const hn::Rebind<uint16_t, hn::ScalableTag<float>> halves;
    const auto bits = load(halves, reinterpret_cast<const uint16_t*>(x), left);
    return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<T, hn::ScalableTag<float>>(), bits));
  }
}

/// Asks for the memory that follows `next`, as much as one step of a tile reads.
template <typename T>
HWY_INLINE void read_ahead(const char*& next) {
  constexpr int64_t kStepBytes = kTileWidth * kLanes * sizeof(T);
  HWY_UNROLL(4)
  for (int64_t offset = 0; offset < kStepBytes; offset += kLineBytes) __builtin_prefetch(next + offset, 0, 2);
  next += kStepBytes;
}

/// `Height` rows of `x` against the matrix's rows from `first`. Beyond its last row, that one is computed again.
template <typename T, int Height>
HWY_INLINE void dot_tile(const StreamedProduct& product, int64_t x_row, int64_t first) {
  const int64_t depth = product.matrix.columns;
  const float* x = product.x + x_row * product.x_stride;
  const T* rows[kTileWidth];
  Floats sums[kTileWidth][Height];
  HWY_UNROLL(4)
  for (int j = 0; j < kTileWidth; ++j)
    rows[j] = static_cast<const T*>(product.matrix.data) +
              std::min(first + j, product.matrix.rows - 1) * product.matrix.stride;
  HWY_UNROLL(16)
  for (int i = 0; i < kTileWidth * Height; ++i) sums[i / Height][i % Height] = splat(0);
  const auto step = [&](int64_t k, int64_t left) HWY_ATTR {
    HWY_UNROLL(4)
    for (int j = 0; j < kTileWidth; ++j) {
      const Floats weights = widened(rows[j] + k, left);
      HWY_UNROLL(4)
      for (int r = 0; r < Height; ++r)
        sums[j][r] = hn::MulAdd(load(x + r * product.x_stride + k, left), weights, sums[j][r]);
    }
  };
  const char* next = reinterpret_cast<const char*>(rows[0] + kTileWidth * product.matrix.stride) + kBytesAhead;
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    read_ahead<T>(next);
    step(k, kLanes);
  }
  if (k < depth) step(k, depth - k);
  HWY_UNROLL(16)
  for (int i = 0; i < kTileWidth * Height; ++i) {
    const int64_t column = std::min(first + i / Height, product.matrix.rows - 1);
    product.y[(x_row + i % Height) * product.y_stride + column] = hn::ReduceSum(kFloats, sums[i / Height][i % Height]);
  }
}

/// `Height` rows of the result, from the column `first` on.
template <typename T, int Height>
HWY_INLINE void blend_tile(const StreamedProduct& product, int64_t x_row, int64_t first) {
  const float* x = product.x + x_row * product.x_stride;
  const int64_t left = product.matrix.columns - first;
  Floats sums[kTileWidth][Height];
  HWY_UNROLL(16)
  for (int i = 0; i < kTileWidth * Height; ++i) sums[i / Height][i % Height] = splat(0);
  for (int64_t k = 0; k < product.matrix.rows; ++k) {
    const T* row = static_cast<const T*>(product.matrix.data) + k * product.matrix.stride + first;
    const char* next = reinterpret_cast<const char*>(row) + kBytesAhead;
    read_ahead<T>(next);
    HWY_UNROLL(4)
    for (int j = 0; j < kTileWidth; ++j) {
      if (j * kLanes >= left) continue;
      const Floats values = widened(row + j * kLanes, left - j * kLanes);
      HWY_UNROLL(4)
      for (int r = 0; r < Height; ++r) sums[j][r] = hn::MulAdd(splat(x[r * product.x_stride + k]), values, sums[j][r]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kTileWidth * Height; ++i) {
    const int64_t offset = i / Height * kLanes;
    if (offset < left)
      store(sums[i / Height][i % Height], product.y + (x_row + i % Height) * product.y_stride + first + offset,
            left - offset);
  }
}

/// Calls `tile(height, first row)` until the rows are covered, with the height as a constant.
template <int Height = kTileHeight, typename Tile>
HWY_INLINE void for_each_tile(int64_t row, int64_t rows, const Tile& tile) {
  for (; row + Height <= rows; row += Height) tile(std::integral_constant<int, Height>(), row);
  if constexpr (Height > 1) for_each_tile<Height - 1>(row, rows, tile);
}

template <typename T>
HWY_FLATTEN void dot_rows(const StreamedProduct& product) {
  for (int64_t first = 0; first < product.matrix.rows; first += kTileWidth) {
    for_each_tile(0, product.x_rows, [&](auto height, int64_t row) HWY_ATTR {
      dot_tile<T, decltype(height)::value>(product, row, first);
    });
  }
}

template <typename T>
HWY_FLATTEN void blend_rows(const StreamedProduct& product) {
  for (int64_t first = 0; first < product.matrix.columns; first += kTileWidth * kLanes) {
    for_each_tile(0, product.x_rows, [&](auto height, int64_t row) HWY_ATTR {
      blend_tile<T, decltype(height)::value>(product, row, first);
    });
  }
}

Exponentials exponentiate(float* x, int64_t count, float scale, const float* bias) {
  Floats peaks = splat(-kInfinity);
  for (int64_t i = 0; i < count; i += kLanes) {
    Floats score = load(x + i) * splat(scale);
    if (bias != nullptr) score += load(bias + i, count - i);
    if (count - i < kLanes) score = hn::IfThenElse(hn::FirstN(kFloats, count - i), score, splat(-kInfinity));
    peaks = hn::IfThenElse(score > peaks, score, peaks);
    store(score, x + i);
  }
  const float peak = hn::ReduceMax(kFloats, peaks);
  const Floats shift = splat(peak == -kInfinity ? 0 : peak);
  Floats totals = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats term = exponential2(at_least(load(x + i) - shift, splat(-88)), kLog2OfE);
    store(term, x + i);
    totals += term;
  }
  return {peak, hn::ReduceSum(kFloats, totals)};
}

void add_multiple(float factor, const float* x, int64_t count, float* y) {
  for (int64_t i = 0; i < count; i += kLanes)
    store(hn::MulAdd(splat(factor), load(x + i, count - i), load(y + i, count - i)), y + i, count - i);
}

void activate_row(const ops::Activation& activation, float* x, int64_t count) {
  if (activation.kind == ops::Activation::Kind::None) return;
  const Finisher finisher(activation);
  if (finisher.needs_pass()) return activate(activation, x, count, 1, count);
  for (int64_t i = 0; i < count; i += kLanes) {
    Floats sums[] = {load(x + i, count - i)};
    finisher.apply(sums, Epilogue(), 0, [](int /*vector*/) { return 0; });
    store(sums[0], x + i, count - i);
  }
}

template <typename T>
constexpr TokenKernels kKernelsOf = {dot_rows<T>, blend_rows<T>, exponentiate, add_multiple, activate_row};

const TokenKernels* token_kernels(DType dtype) {
  // Other instruction sets have no casts of float16 here.
  if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) {
    if (dtype == DType::F16) return &kKernelsOf<hwy::float16_t>;
  }
  if (dtype == DType::BF16) return &kKernelsOf<hwy::bfloat16_t>;
  return dtype == DType::F32 ? &kKernelsOf<float> : nullptr;
}

void fill_table(VectorKernels& kernels) { kernels.token_kernels = token_kernels; }

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(fill_table);
void add_vector_tokens(VectorKernels& kernels) { HWY_DYNAMIC_DISPATCH(fill_table)(kernels); }

}  // namespace lockstep::cpu
#endif

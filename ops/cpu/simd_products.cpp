// The matrix product, tile by tile, and the transposition that packs its operand.
#include "ops/cpu/simd_targets.h"
#include "ops/cpu/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_products.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

/// Twelve sums hide the latency of two FMA units, and leave AVX2 the registers for the operands.
constexpr int kTileRows = 6;
/// A sum starts afresh after this many terms, so its rounding error grows far slower than its length.
constexpr int64_t kSumBlock = 256;

/// Reads ahead through memory that will be needed soon, a little at each step of a product.
struct Prefetcher {
  const char* next;
  int64_t step;
};

/// Some rows of a product, across adjacent panels.
struct Strip {
  const float* rows[kTileRows];
  const float* panel;
  int64_t panel_stride;
  int64_t panels;
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
};

template <int Height, int Vectors>
HWY_INLINE void accumulate(Floats (&sums)[Vectors][Height], const float* const* rows, int64_t offset, int64_t count,
                           const float*& panel, Prefetcher& prefetcher) {
  const float* a[Height];
  HWY_UNROLL(8)
  for (int r = 0; r < Height; ++r) a[r] = rows[r] + offset + count;
  const char* next = prefetcher.next;
  const int64_t step = prefetcher.step;
  for (int64_t k = -count; k != 0; ++k, panel += kPanelWidth, next += step) {
    __builtin_prefetch(next, 0, 2);
    Floats b[Vectors];
    HWY_UNROLL(2)
    for (int v = 0; v < Vectors; ++v) b[v] = load(panel + v * kLanes);
    HWY_UNROLL(8)
    for (int r = 0; r < Height; ++r) {
      const Floats factor = splat(a[r][k]);
      HWY_UNROLL(2)
      for (int v = 0; v < Vectors; ++v) sums[v][r] = hn::MulAdd(factor, b[v], sums[v][r]);
    }
  }
  prefetcher.next = next;
}

/// For a tile whose rows come in several runs, or are longer than one block of sums.
template <int Height, int Vectors>
HWY_INLINE void accumulate_in_blocks(Floats (&sums)[Vectors][Height], const Rows& a, const float* const* rows,
                                     const float* panel, Prefetcher& prefetcher) {
  HWY_ALIGN float earlier[Vectors * Height * kLanes];
  bool has_earlier = false;
  const auto for_each_sum = [&](auto action) HWY_ATTR {
    HWY_UNROLL(12)
    for (int i = 0; i < Vectors * Height; ++i) action(sums[i / Height][i % Height], earlier + i * kLanes);
  };
  int64_t terms = 0;
  for (const int64_t run : a.runs) {
    for (int64_t done = 0; done < a.run_length; done += kSumBlock) {
      const int64_t count = std::min(kSumBlock, a.run_length - done);
      if (terms + count > kSumBlock) {
        if (has_earlier) for_each_sum([](Floats& sum, float* kept) HWY_ATTR { sum += load(kept); });
        for_each_sum([](Floats& sum, float* kept) HWY_ATTR {
          store(sum, kept);
          sum = splat(0);
        });
        has_earlier = true;
        terms = 0;
      }
      accumulate(sums, rows, run + done, count, panel, prefetcher);
      terms += count;
    }
  }
  if (has_earlier) for_each_sum([](Floats& sum, float* kept) HWY_ATTR { sum += load(kept); });
}

template <int Height, int Vectors>
void multiply_strip(const Rows& a, const Strip& strip, const Finisher& finisher, Prefetcher& prefetcher) {
  const int64_t stride = strip.c_stride;
  const bool is_short = a.runs.empty();
  for (int64_t index = 0; index < strip.panels; ++index) {
    Floats sums[Vectors][Height];
    HWY_UNROLL(12)
    for (int i = 0; i < Vectors * Height; ++i) sums[i / Height][i % Height] = splat(0);
    const float* panel = strip.panel + index * strip.panel_stride;
    const int64_t column = index * kPanelWidth;
    if (is_short) {
      accumulate(sums, strip.rows, 0, a.run_length, panel, prefetcher);
    } else {
      accumulate_in_blocks(sums, a, strip.rows, panel, prefetcher);
    }
    HWY_UNROLL(2)
    for (int v = 0; v < Vectors; ++v) {
      finisher.apply(sums[v], strip.epilogue, column + v * kLanes,
                     [&](int r) { return r * stride + column + v * kLanes; });
    }
    float* const c = strip.c + column;
    HWY_UNROLL(12)
    for (int i = 0; i < Vectors * Height; ++i)
      store(sums[i % Vectors][i / Vectors], c + i / Vectors * stride + i % Vectors * kLanes);
  }
}

using StripFunction = void (*)(const Rows&, const Strip&, const Finisher&, Prefetcher&);

StripFunction strip_function(int64_t height, int64_t width) {
  static constexpr StripFunction kFunctions[2][kTileRows] = {
      {multiply_strip<1, 1>, multiply_strip<2, 1>, multiply_strip<3, 1>, multiply_strip<4, 1>, multiply_strip<5, 1>,
       multiply_strip<6, 1>},
      {multiply_strip<1, 2>, multiply_strip<2, 2>, multiply_strip<3, 2>, multiply_strip<4, 2>, multiply_strip<5, 2>,
       multiply_strip<6, 2>}};
  return kFunctions[width > kLanes ? 1 : 0][height - 1];
}

/// A panel that ends within a vector goes through padded copies of everything that it reads and writes.
HWY_NOINLINE void multiply_ragged(const Rows& a, const Strip& strip, int64_t height, int64_t width,
                                  const Finisher& finisher, Prefetcher& prefetcher) {
  const auto padded = [&](const float* from, int64_t rows, float* to) HWY_ATTR -> const float* {
    if (from == nullptr) return nullptr;
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t i = 0; i < width; i += kLanes)
        store(load(from + r * strip.c_stride + i, width - i), to + r * kPanelWidth + i);
    }
    return to;
  };
  HWY_ALIGN float scale[kPanelWidth];
  HWY_ALIGN float bias[kPanelWidth];
  HWY_ALIGN float result[kTileRows * kPanelWidth];
  Strip whole = strip;
  whole.c = result;
  whole.c_stride = kPanelWidth;
  whole.epilogue.scale = padded(strip.epilogue.scale, 1, scale);
  whole.epilogue.bias = padded(strip.epilogue.bias, 1, bias);
  whole.epilogue.residual = padded(strip.epilogue.residual, height, result);
  strip_function(height, width)(a, whole, finisher, prefetcher);
  for (int64_t r = 0; r < height; ++r) {
    for (int64_t i = 0; i < width; i += kLanes)
      store(load(result + r * kPanelWidth + i), strip.c + r * strip.c_stride + i, width - i);
  }
}

/// A strip of rows stays in the first cache while the panels stream past it from the second.
void multiply(const Product& product, Range rows, Range columns, std::span<const float> upcoming) {
  static constexpr int64_t kOneRun[] = {0};
  Rows a = product.a;
  if (a.runs.empty() && a.run_length > kSumBlock) a.runs = kOneRun;
  const Finisher finisher(product.epilogue.activation);
  const int64_t strips = divide_up(rows.size(), kTileRows);
  const int64_t steps = strips * divide_up(columns.size(), kPanelWidth) * a.depth();
  Prefetcher prefetcher = {reinterpret_cast<const char*>(upcoming.empty() ? product.b : upcoming.data()),
                           divide_up(static_cast<int64_t>(upcoming.size_bytes()), steps)};
  const int64_t last_width = columns.size() % kPanelWidth;
  // Strips of even height, since a low one would wait on its few sums.
  const int64_t lower_height = rows.size() / strips;
  const int64_t higher_strips = rows.size() % strips;

  Strip strip;
  strip.panel_stride = product.panel_stride;
  strip.c_stride = product.c_stride;
  for (int64_t index = 0, row = rows.begin; index < strips; ++index) {
    const int64_t height = lower_height + (index < higher_strips ? 1 : 0);
    const int64_t offset = row * product.c_stride;
    for (int64_t r = 0; r < height; ++r, ++row)
      strip.rows[r] = a.data + (a.starts != nullptr ? a.starts[row] : row * a.stride);
    const auto aim = [&](int64_t column, int64_t panels) {
      strip.panel = product.b + column / kPanelWidth * product.panel_stride;
      strip.panels = panels;
      strip.c = product.c + offset + column;
      strip.epilogue = product.epilogue.from(column, offset + column);
    };
    aim(columns.begin, columns.size() / kPanelWidth);
    strip_function(height, kPanelWidth)(a, strip, finisher, prefetcher);
    if (last_width > 0) aim(columns.end - last_width, 1);
    if (last_width == kLanes) strip_function(height, kLanes)(a, strip, finisher, prefetcher);
    if (last_width % kLanes != 0) multiply_ragged(a, strip, height, last_width, finisher, prefetcher);
    if (finisher.needs_pass())
      activate(product.epilogue.activation, product.c + offset + columns.begin, columns.size(), height,
               product.c_stride);
  }
}

HWY_INLINE void transpose_four(const float* x, int64_t x_stride, float* y, int64_t y_stride) {
  const hn::FixedTag<float, 4> four;
  const auto row = [&](int64_t i) HWY_ATTR { return hn::LoadU(four, x + i * x_stride); };
  const auto even_low = hn::InterleaveLower(four, row(0), row(2));
  const auto even_high = hn::InterleaveUpper(four, row(0), row(2));
  const auto odd_low = hn::InterleaveLower(four, row(1), row(3));
  const auto odd_high = hn::InterleaveUpper(four, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(four, even_low, odd_low), four, y);
  hn::StoreU(hn::InterleaveUpper(four, even_low, odd_low), four, y + y_stride);
  hn::StoreU(hn::InterleaveLower(four, even_high, odd_high), four, y + 2 * y_stride);
  hn::StoreU(hn::InterleaveUpper(four, even_high, odd_high), four, y + 3 * y_stride);
}

void transpose(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns) {
  // A band of this many rows fills whole cache lines of the result.
  constexpr int64_t kBand = 16;
  const int64_t even_rows = rows / 4 * 4;
  const int64_t even_columns = columns / 4 * 4;
  for (int64_t band = 0; band < even_rows; band += kBand) {
    const int64_t band_end = std::min(band + kBand, even_rows);
    for (int64_t j = 0; j < even_columns; j += 4) {
      for (int64_t i = band; i < band_end; i += 4)
        transpose_four(x + i * x_stride + j, x_stride, y + j * y_stride + i, y_stride);
    }
  }
  for (int64_t i = even_columns == columns ? even_rows : 0; i < rows; ++i) {
    for (int64_t j = i < even_rows ? even_columns : 0; j < columns; ++j) {
      hwy::CopyBytes<sizeof(float)>(x + i * x_stride + j, y + j * y_stride + i);
    }
  }
}

void fill_table(VectorKernels& kernels) {
  kernels.instruction_set = hwy::TargetName(HWY_TARGET);
  kernels.lanes = kLanes;
  kernels.panel_width = kPanelWidth;
  kernels.tile_rows = kTileRows;
  kernels.multiply = multiply;
  kernels.transpose = transpose;
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(fill_table);
void add_vector_products(VectorKernels& kernels) { HWY_DYNAMIC_DISPATCH(fill_table)(kernels); }

}  // namespace lockstep::cpu
#endif

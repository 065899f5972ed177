// The matrix product, tile by tile, and the transposition that packs its operand.
#include <array>

#include "core/system/machine.h"
#include "ops/cpu/simd_targets.h"
#include "ops/cpu/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_products.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr int kRegisters = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
constexpr int kPanelVectors = kPanelWidth / kLanes;
/// Each row costs a general register and, with strides that are powers of two, a way of the L1 cache.
constexpr int kTileRows = 6;

/// The widest tile whose sums and operands fit in the registers. Low tiles need the width to hide the FMA's latency.
constexpr int widest_tile(int height) {
  const int fitting = (kRegisters - 1) / (height + 1);
  return fitting >= 8 ? 8 : fitting >= 4 ? 4 : 2;
}

/// A sum starts afresh after this many terms, so its rounding error grows far slower than its length.
constexpr int64_t kSumBlock = 256;
/// Where sums take several blocks of terms, this many of them wait for the next at a time.
constexpr int64_t kBlockColumns = 64;
constexpr int64_t kMostBlockRows = 43 * kTileRows;
/// With fewer rows, fetching the weights again takes longer than multiplying by them.
constexpr int64_t kFewestBlockRows = 11 * kTileRows;

/// One block of the terms of each sum: `length` elements from `start` on, in each of `runs`.
struct Terms {
  std::span<const int64_t> runs;
  int64_t start = 0;
  int64_t length = 0;

  int64_t count() const { return std::ssize(runs) * length; }
};

/// Cuts rows into even blocks of terms: several short runs to a block, or several blocks to a long run.
class TermBlocks {
 public:
  explicit TermBlocks(const Rows& rows)
      : runs_(rows.runs.empty() ? kOneRun : rows.runs),
        run_length_(rows.run_length),
        pieces_(divide_up(run_length_, kSumBlock)),
        count_(pieces_ > 1 ? pieces_ * std::ssize(runs_) : divide_up(std::ssize(runs_), kSumBlock / run_length_)) {}

  int64_t count() const { return count_; }

  Terms operator[](int64_t index) const {
    if (count_ == 1) return {runs_, 0, run_length_};
    if (pieces_ > 1) {
      const Range piece = Range{0, run_length_}.part(index % pieces_, pieces_);
      return {runs_.subspan(index / pieces_, 1), piece.begin, piece.size()};
    }
    const Range own = Range{0, std::ssize(runs_)}.part(index, count_);
    return {runs_.subspan(own.begin, own.size()), 0, run_length_};
  }

 private:
  static constexpr std::array<int64_t, 1> kOneRun = {0};

  std::span<const int64_t> runs_;
  int64_t run_length_;
  int64_t pieces_;
  int64_t count_;
};

/// Some rows of a product, for one block of terms and columns. The pointers are to the block's first column.
struct Strip {
  const float* rows[kTileRows];
  Terms terms;
  const float* b;
  int64_t panel_stride;
  /// The part of the next block's panels that this strip brings into the cache, and how many bytes for each term.
  const char* ahead;
  int64_t ahead_step;
  /// The sums of the blocks of terms so far. Null in the first block.
  const float* earlier;
  float* partial;
  int64_t partial_stride;
  /// Null before the last block.
  float* c;
  int64_t c_stride;
  Epilogue epilogue;
};

/// Adds the products of the rows' elements `k` and one row of the panels, which lie `stride` apart from `b` on.
template <int Height, int Vectors>
HWY_INLINE void add_term(Floats (&sums)[Vectors][Height], const float* const* rows, int64_t k, const float* b,
                         int64_t stride) {
  Floats weights[Vectors];
  HWY_UNROLL(8)
  for (int v = 0; v < Vectors; ++v) weights[v] = load(b + v / kPanelVectors * stride + v % kPanelVectors * kLanes);
  HWY_UNROLL(8)
  for (int r = 0; r < Height; ++r) {
    const Floats factor = splat(rows[r][k]);
    HWY_UNROLL(8)
    for (int v = 0; v < Vectors; ++v) sums[v][r] = hn::MulAdd(factor, weights[v], sums[v][r]);
  }
}

template <int Height, int Vectors>
HWY_INLINE void accumulate(Floats (&sums)[Vectors][Height], const Strip& strip, int64_t panel) {
  constexpr int64_t kUnrolledTerms = 16;
  const int64_t stride = strip.panel_stride;
  const int64_t length = strip.terms.length;
  const int64_t ahead_step = strip.ahead_step;
  const float* b = strip.b + panel * stride;
  const char* ahead = strip.ahead + panel * stride * sizeof(float);
  const int64_t* run = strip.terms.runs.data();
  const int64_t* const last_run = &strip.terms.runs.back();
  do {
    const float* ends[Height];
    HWY_UNROLL(8)
    for (int r = 0; r < Height; ++r) ends[r] = strip.rows[r] + *run + strip.terms.start + length;
    int64_t k = -length;
    // A tile of one vector has too little work for each term to pay for a loop.
    for (; Vectors == 1 && k <= -kUnrolledTerms; k += kUnrolledTerms, ahead += kUnrolledTerms * ahead_step) {
      __builtin_prefetch(ahead, 0, 2);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < kUnrolledTerms; ++i, b += kPanelWidth) add_term(sums, ends, k + i, b, stride);
    }
    if (Vectors == 1 && k == 0) continue;
    do {
      HWY_UNROLL(4)
      for (int v = 0; v < Vectors; v += kPanelVectors)
        __builtin_prefetch(ahead + v / kPanelVectors * stride * sizeof(float), 0, 2);
      add_term(sums, ends, k, b, stride);
      b += kPanelWidth;
      ahead += ahead_step;
    } while (++k != 0);
  } while (run++ != last_run);
}

/// The tiles of a strip, across `columns` of its block.
template <int Height, int Vectors>
HWY_NOINLINE void multiply_tiles(const Strip& strip, Range columns, const Finisher& finisher) {
  for (int64_t column = columns.begin; column < columns.end; column += Vectors * kLanes) {
    Floats sums[Vectors][Height];
    HWY_UNROLL(32)
    for (int i = 0; i < Vectors * Height; ++i) sums[i % Vectors][i / Vectors] = splat(0);
    accumulate(sums, strip, column / kPanelWidth);
    const int64_t stride = strip.c != nullptr ? strip.c_stride : strip.partial_stride;
    if (strip.earlier != nullptr) {
      HWY_UNROLL(32)
      for (int i = 0; i < Vectors * Height; ++i)
        sums[i % Vectors][i / Vectors] +=
            load(strip.earlier + column + i / Vectors * strip.partial_stride + i % Vectors * kLanes);
    }
    if (strip.c != nullptr) {
      HWY_UNROLL(8)
      for (int v = 0; v < Vectors; ++v) {
        finisher.apply(sums[v], strip.epilogue, column + v * kLanes,
                       [&](int r) { return r * stride + column + v * kLanes; });
      }
    }
    float* const target = (strip.c != nullptr ? strip.c : strip.partial) + column;
    HWY_UNROLL(32)
    for (int i = 0; i < Vectors * Height; ++i)
      store(sums[i % Vectors][i / Vectors], target + i / Vectors * stride + i % Vectors * kLanes);
  }
}

/// `finish`, but for an activation that needs a pass of its own.
HWY_NOINLINE void finish_cheaply(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
                                 int64_t columns, const Epilogue& epilogue) {
  const Finisher finisher(epilogue.activation);
  const bool is_affine = epilogue.scale != nullptr || epilogue.bias != nullptr;
  const Epilogue own = epilogue;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; i += kLanes) {
      const int64_t left = columns - i;
      Floats value = load(x + row * x_stride + i, left);
      if (is_affine) {
        value = hn::MulAdd(value, own.scale != nullptr ? load(own.scale + i, left) : splat(1),
                           own.bias != nullptr ? load(own.bias + i, left) : splat(0));
      }
      if (own.residual != nullptr) value += load(own.residual + row * y_stride + i, left);
      store(finisher.clamp(value), y + row * y_stride + i, left);
    }
  }
}

/// One tile of up to four vectors.
template <int Height>
HWY_INLINE void multiply_narrow_tile(const Strip& strip, Range columns, const Finisher& finisher) {
  if (columns.size() <= kLanes) return multiply_tiles<Height, 1>(strip, columns, finisher);
  if constexpr (widest_tile(Height) > 2) {
    if (columns.size() > 3 * kLanes) return multiply_tiles<Height, 4>(strip, columns, finisher);
    if (columns.size() > 2 * kLanes) return multiply_tiles<Height, 3>(strip, columns, finisher);
  }
  multiply_tiles<Height, 2>(strip, columns, finisher);
}

template <int Height>
void multiply_strip(Strip& strip, int64_t width, const Finisher& finisher) {
  constexpr int64_t kWidest = widest_tile(Height) * kLanes;
  constexpr int64_t kNarrow = std::min<int64_t>(kWidest, 4 * kLanes);
  float* const c = strip.c;
  int64_t done = width / kWidest * kWidest;
  if (done > 0) multiply_tiles<Height, widest_tile(Height)>(strip, {0, done}, finisher);
  for (; done < width; done += kNarrow) {
    const Range columns = {done, std::min(done + kNarrow, width)};
    // A tile that ends within a vector stops among the partial sums, which are padded.
    if (columns.end % kLanes != 0) strip.c = nullptr;
    multiply_narrow_tile<Height>(strip, columns, finisher);
    if (strip.c == c) continue;
    finish_cheaply(strip.partial + done, strip.partial_stride, c + done, strip.c_stride, Height, columns.size(),
                   strip.epilogue.from(done, done));
  }
  if (c != nullptr && finisher.needs_pass()) activate(strip.epilogue.activation, c, width, Height, strip.c_stride);
}

/// The weights of one block of columns and terms stay in the cache while all rows pass them, and meanwhile the next
/// block is fetched. So they come from memory once, and at an even pace.
class BlockedProduct {
 public:
  BlockedProduct(const Product& product, int64_t rows, int64_t columns)
      : product_(product), finisher_(product.epilogue.activation), blocks_(product.a) {
    const int64_t row_bytes = product.a.depth() * static_cast<int64_t>(sizeof(float));
    const int64_t least = std::max(kBlockColumns, rows < kTileRows ? widest_tile(static_cast<int>(rows)) * kLanes : 0);
    const int64_t fitting = std::min(l2_cache_bytes() / 16 / row_bytes, kMostBlockRows * kBlockColumns / kTileRows);
    block_columns_ = blocks_.count() > 1 ? least : std::max(least, fitting / least * least);
    // Rows are read again for each block of columns, and should then come from the L2 cache.
    block_rows_ = columns <= block_columns_
                      ? (blocks_.count() > 1 ? kMostBlockRows : rows)
                      : std::clamp(l2_cache_bytes() / 2 / row_bytes, kFewestBlockRows, kMostBlockRows);
  }

  void run(Range rows, Range columns, const float* upcoming) {
    const int64_t row_blocks = divide_up(rows.size(), block_rows_);
    for (int64_t i = 0; i < row_blocks; ++i) {
      for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
        const Range own = {column, std::min(column + block_columns_, columns.end)};
        const float* next = own.end < columns.end ? panel_at(own.end)
                            : i + 1 < row_blocks  ? panel_at(columns.begin)
                                                  : upcoming;
        run_block(row_blocks == 1 ? rows : rows.part(i, row_blocks), own, next);
      }
    }
  }

 private:
  const float* panel_at(int64_t column) const { return product_.b + column / kPanelWidth * product_.panel_stride; }

  void run_block(Range rows, Range columns, const float* upcoming) {
    static constexpr void (*kByHeight[])(Strip&, int64_t, const Finisher&) = {multiply_strip<1>, multiply_strip<2>,
                                                                              multiply_strip<3>, multiply_strip<4>,
                                                                              multiply_strip<5>, multiply_strip<6>};
    const Rows& a = product_.a;
    // Strips of even height, since a low one would wait on its few sums.
    const int64_t strips = divide_up(rows.size(), kTileRows);
    const int64_t lower_height = rows.size() / strips;
    const int64_t higher_strips = rows.size() % strips;
    Strip strip;
    strip.b = panel_at(columns.begin);
    strip.panel_stride = product_.panel_stride;
    strip.partial_stride = block_columns_;
    strip.c_stride = product_.c_stride;
    for (int64_t block = 0; block < blocks_.count(); ++block) {
      const bool is_last = block + 1 == blocks_.count();
      strip.terms = blocks_[block];
      const float* const b_end = strip.b + strip.terms.count() * kPanelWidth;
      // A row or two wait for memory all the time, and the processor's own prefetching serves them better.
      const float* const next = rows.size() <= 2 ? nullptr : is_last ? upcoming : b_end;
      strip.ahead = reinterpret_cast<const char*>(next != nullptr ? next : strip.b);
      strip.ahead_step = next != nullptr ? divide_up(kPanelWidth * sizeof(float), strips) : 0;
      for (int64_t index = 0, row = rows.begin; index < strips; ++index) {
        const int64_t height = lower_height + (index < higher_strips ? 1 : 0);
        const int64_t offset = row * product_.c_stride + columns.begin;
        strip.partial = partial_ + (blocks_.count() > 1 ? (row - rows.begin) * block_columns_ : 0);
        strip.earlier = block > 0 ? strip.partial : nullptr;
        strip.c = is_last ? product_.c + offset : nullptr;
        if (is_last) strip.epilogue = product_.epilogue.from(columns.begin, offset);
        for (int64_t r = 0; r < height; ++r, ++row)
          strip.rows[r] = a.data + (a.starts != nullptr ? a.starts[row] : row * a.stride);
        kByHeight[height - 1](strip, columns.size(), finisher_);
        strip.ahead += strip.ahead_step * strip.terms.count();
      }
      strip.b = b_end;
    }
  }

  const Product& product_;
  Finisher finisher_;
  TermBlocks blocks_;
  int64_t block_rows_;
  int64_t block_columns_;
  HWY_ALIGN float partial_[kMostBlockRows * kBlockColumns];
};

void multiply(const Product& product, Range rows, Range columns, const float* upcoming) {
  BlockedProduct(product, rows.size(), columns.size()).run(rows, columns, upcoming);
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

/// The three planes of a colour image, into pixels.
void interleave_three(const float* x, int64_t x_stride, float* y, int64_t columns) {
  for (int64_t j = 0; j < columns; j += kLanes) {
    const int64_t at = std::min(j, columns - kLanes);
    hn::StoreInterleaved3(load(x + at), load(x + x_stride + at), load(x + 2 * x_stride + at), kFloats, y + 3 * at);
  }
}

void transpose(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns) {
  if (rows == 3 && y_stride == 3 && columns >= kLanes) return interleave_three(x, x_stride, y, columns);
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
  kernels.finish = finish;
  kernels.transpose = transpose;
}

}  // namespace

void finish(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns,
            const Epilogue& epilogue) {
  finish_cheaply(x, x_stride, y, y_stride, rows, columns, epilogue);
  if (Finisher(epilogue.activation).needs_pass()) activate(epilogue.activation, y, columns, rows, y_stride);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(fill_table);
void add_vector_products(VectorKernels& kernels) { HWY_DYNAMIC_DISPATCH(fill_table)(kernels); }

}  // namespace lockstep::cpu
#endif

// The loops on quantized codes.
#include "ops/cpu/simd_targets.h"
#include "ops/quantization/cpu_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_codes.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<uint32_t> kWords;
constexpr hn::ScalableTag<int16_t> kShorts;
constexpr hn::Rebind<uint8_t, hn::ScalableTag<int32_t>> kBytes;
constexpr int64_t kVectorBytes = kLanes * kQuad;
constexpr bool kHasManyRegisters = HWY_TARGET == HWY_AVX3 || !HWY_ARCH_X86;

using Words = hn::Vec<hn::ScalableTag<uint32_t>>;

HWY_INLINE Ints load_ints(const void* x) { return hn::LoadU(kInts, static_cast<const int32_t*>(x)); }

/// Divides by a multiplication and a correction, which rounds as the division does (Brisebarre, Muller and Raina,
/// 2004).
class Rounder {
 public:
  explicit Rounder(const Rounding& rounding)
      : step_(splat(rounding.step)),
        inverse_(splat(rounding.inverse)),
        lowest_(splat(rounding.lowest)),
        highest_(splat(rounding.highest)),
        shift_(hn::Set(kInts, rounding.zero)),
        divides_(rounding.divides) {}

  /// The codes, each in the low byte of its lane.
  HWY_INLINE Words operator()(Floats x) const {
    // Both send NaN to the lowest code.
    x = hn::Min(HWY_ARCH_X86 ? hn::Max(x, lowest_) : hn::IfThenElse(x > lowest_, x, lowest_), highest_);
    Floats steps = x * inverse_;
    if (divides_) steps = HWY_NATIVE_FMA ? hn::MulAdd(hn::NegMulAdd(steps, step_, x), inverse_, steps) : x / step_;
    return hn::BitCast(kWords, hn::BitCast(kInts, steps + splat(0x1.8p23F)) + shift_);
  }

  HWY_INLINE void store(Floats x, uint8_t* y, int64_t left) const {
    const auto codes = hn::TruncateTo(kBytes, (*this)(x));
    if (HWY_LIKELY(left >= kLanes)) return hn::StoreU(codes, kBytes, y);
    hn::StoreN(codes, kBytes, y, left);
  }

  /// Stores a whole vector of codes, from `values(0)` to `values(3)`.
  template <typename Values>
  HWY_INLINE void store_four(const Values& values, uint8_t* y) const {
    const hn::ScalableTag<uint16_t> halves;
    const hn::ScalableTag<uint8_t> bytes;
    const auto low = hn::OrderedTruncate2To(halves, (*this)(values(0)), (*this)(values(1)));
    const auto high = hn::OrderedTruncate2To(halves, (*this)(values(2)), (*this)(values(3)));
    hn::StoreU(hn::OrderedTruncate2To(bytes, low, high), bytes, y);
  }

 private:
  Floats step_;
  Floats inverse_;
  Floats lowest_;
  Floats highest_;
  Ints shift_;
  bool divides_;
};

/// `code - zero` for the codes from `first` on.
HWY_INLINE Floats centred(const Codes& x, int64_t first, int64_t left) {
  const int32_t flip = x.is_signed ? 128 : 0;
  const Ints codes = hn::PromoteTo(kInts, load(kBytes, x.data + first, left)) ^ hn::Set(kInts, flip);
  return hn::ConvertTo(kFloats, codes - hn::Set(kInts, x.zero + flip));
}

void quantize(const float* x, int64_t count, const Rounding& rounding, uint8_t* y) {
  const Rounder rounder(rounding);
  for (int64_t i = 0; i < count; i += kLanes) rounder.store(load(x + i, count - i), y + i, count - i);
}

void dequantize(const Codes& codes, int64_t count, float* y) {
  const Codes x = codes;
  for (int64_t i = 0; i < count; i += kLanes) store(centred(x, i, count - i) * splat(x.scale), y + i, count - i);
}

HWY_FLATTEN void add(const Codes& first, const Codes& second, const float* shift, int64_t count,
                     const Rounding& rounding, uint8_t* y) {
  const Rounder rounder(rounding);
  // Copies, which the bytes that are stored cannot alias.
  const Codes a = first;
  const Codes b = second;
  const Floats constant = splat(shift != nullptr ? *shift : 0);
  const auto sum_at = [&](int64_t i, int64_t left) HWY_ATTR {
    const Floats x = centred(a, i, left);
    const Floats z = centred(b, i, left);
    return shift != nullptr ? hn::MulAdd(x, splat(a.scale), hn::MulAdd(z, splat(b.scale), constant))
                            : x * splat(a.scale) + z * splat(b.scale);
  };
  int64_t i = 0;
  for (; i + kVectorBytes <= count; i += kVectorBytes)
    rounder.store_four([&](int v) HWY_ATTR { return sum_at(i + v * kLanes, kLanes); }, y + i);
  for (; i < count; i += kLanes) rounder.store(sum_at(i, count - i), y + i, count - i);
}

/// Sums of products of 16-bit pairs. The instruction that multiplies bytes directly would saturate them.
struct PairDot {
  static constexpr int kRows = kHasManyRegisters ? 6 : 4;
  static constexpr int kStrips = 2;

  struct Quads {
    hn::Vec<hn::ScalableTag<int16_t>> even;
    hn::Vec<hn::ScalableTag<int16_t>> odd;
  };

  static HWY_INLINE Quads codes(Ints quads) {
    const hn::RebindToUnsigned<decltype(kShorts)> bits;
    return {hn::BitCast(kShorts, quads) & hn::Set(kShorts, 0xFF),
            hn::BitCast(kShorts, hn::ShiftRight<8>(hn::BitCast(bits, quads)))};
  }
  static HWY_INLINE Quads weights(Ints quads) {
    const auto pairs = hn::BitCast(kShorts, quads);
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), hn::ShiftRight<8>(pairs)};
  }
  static HWY_INLINE void add_quads(Ints& sum, const Quads& x, const Quads& w) {
    sum += hn::WidenMulPairwiseAdd(kInts, x.even, w.even) + hn::WidenMulPairwiseAdd(kInts, x.odd, w.odd);
  }
  static HWY_INLINE void add_pairs(Ints& sum, Ints x, Ints w) {
    sum += hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kShorts, x), hn::BitCast(kShorts, w));
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
#undef LOCKSTEP_ENCODING
#if HWY_TARGET == HWY_AVX3
#define LOCKSTEP_ENCODING ""
#else
#define LOCKSTEP_ENCODING "%{vex%} "
#endif

/// In assembly, since as a target of Highway's it would have every vector kernel built once more.
struct VnniDot {
  static constexpr int kRows = 6;
  static constexpr int kStrips = kHasManyRegisters ? 4 : 2;
  using Quads = Ints;

  static HWY_INLINE Quads codes(Ints quads) { return quads; }
  static HWY_INLINE Quads weights(Ints quads) { return quads; }
  static HWY_INLINE void add_quads(Ints& sum, Quads x, Quads w) {
    auto raw = sum.raw;
    asm(LOCKSTEP_ENCODING "vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(x.raw), "v"(w.raw));
    sum = Ints{raw};
  }
  static HWY_INLINE void add_pairs(Ints& sum, Ints x, Ints w) {
    auto raw = sum.raw;
    asm(LOCKSTEP_ENCODING "vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(x.raw), "v"(w.raw));
    sum = Ints{raw};
  }
};
#endif

/// A few rows and strips of a block, whose sums stay in registers.
struct Tile {
  const int64_t* starts;
  const int8_t* weights;
  int32_t* sums;
  const int8_t* upcoming;
  int64_t upcoming_step;
};

template <typename Dot, int Height, int Strips>
void multiply_tile(const CodeBlock& block, Tile& tile) {
  Ints sums[Height * Strips];
  HWY_UNROLL(24)
  for (Ints& sum : sums) sum = hn::Zero(kInts);
  const int8_t* weights = tile.weights;
  const int8_t* upcoming = tile.upcoming;
  const int64_t upcoming_step = tile.upcoming_step;
  const int64_t strip_bytes = block.strip_bytes;
  const uint8_t* rows[Height];
  HWY_UNROLL(6)
  for (int r = 0; r < Height; ++r) rows[r] = block.x + tile.starts[r];
  for (const int64_t run : block.runs) {
    const int64_t end = run + block.quads_per_run * kQuad;
    int64_t k = run;
    do {
      __builtin_prefetch(upcoming, 0, 2);
      typename Dot::Quads w[Strips];
      HWY_UNROLL(4)
      for (int s = 0; s < Strips; ++s) w[s] = Dot::weights(load_ints(weights + s * strip_bytes));
      HWY_UNROLL(6)
      for (int r = 0; r < Height; ++r) {
        int32_t quad = 0;
        hwy::CopyBytes<kQuad>(rows[r] + k, &quad);
        const typename Dot::Quads x = Dot::codes(hn::Set(kInts, quad));
        HWY_UNROLL(4)
        for (int s = 0; s < Strips; ++s) Dot::add_quads(sums[r * Strips + s], x, w[s]);
      }
      weights += kVectorBytes;
      upcoming += upcoming_step;
    } while ((k += kQuad) != end);
  }
  tile.upcoming = upcoming;
  int32_t* const y = tile.sums;
  HWY_UNROLL(24)
  for (int i = 0; i < Height * Strips; ++i)
    hn::Store(sums[i], kInts, y + i / Strips * kBlockColumns + i % Strips * kLanes);
}

template <typename Dot, int Height = Dot::kRows, int Strips = Dot::kStrips>
HWY_INLINE void multiply_tile_of(int64_t height, int64_t strips, const CodeBlock& block, Tile& tile) {
  if constexpr (Height > 1) {
    if (height < Height) return multiply_tile_of<Dot, Height - 1, Strips>(height, strips, block, tile);
  }
  if constexpr (Strips > 1) {
    if (strips < Strips) return multiply_tile_of<Dot, Height, Strips - 1>(height, strips, block, tile);
  }
  multiply_tile<Dot, Height, Strips>(block, tile);
}

template <typename Dot>
void multiply(const CodeBlock& block, int32_t* sums) {
  const int64_t rows = std::ssize(block.starts);
  Tile tile = {.upcoming = block.upcoming.empty() ? block.weights : block.upcoming.data()};
  if (!block.upcoming.empty()) {
    const int64_t tiles = divide_up(rows, Dot::kRows) * divide_up(block.strips, Dot::kStrips);
    tile.upcoming_step = divide_up(std::ssize(block.upcoming), tiles * std::ssize(block.runs) * block.quads_per_run);
  }
  for (int64_t strip = 0; strip < block.strips; strip += Dot::kStrips) {
    tile.weights = block.weights + strip * block.strip_bytes;
    for (int64_t row = 0; row < rows; row += Dot::kRows) {
      tile.starts = &block.starts[row];
      tile.sums = sums + row * kBlockColumns + strip * kLanes;
      multiply_tile_of<Dot>(rows - row, block.strips - strip, block, tile);
    }
  }
}

template <typename Dot>
void multiply_depthwise(const CodeBlock& block, int32_t* sums) {
  constexpr int kHeight = 8;
  static_assert(kBlockRows % kHeight == 0);
  const int64_t last = std::ssize(block.starts) - 1;
  for (int64_t row = 0; row <= last; row += kHeight) {
    const uint8_t* rows[kHeight];
    HWY_UNROLL(8)
    for (int r = 0; r < kHeight; ++r) rows[r] = block.x + block.starts[std::min(row + r, last)];
    for (int64_t strip = 0; strip < block.strips; ++strip) {
      Ints own[kHeight];
      HWY_UNROLL(8)
      for (Ints& sum : own) sum = hn::Zero(kInts);
      const int8_t* weights = block.weights + strip * block.strip_bytes;
      for (const int64_t run : block.runs) {
        const Ints w = load_ints(weights);
        const int64_t place = run + strip * kLanes;
        HWY_UNROLL(8)
        for (int r = 0; r < kHeight; ++r)
          Dot::add_pairs(own[r], hn::PromoteTo(kInts, hn::LoadU(kBytes, rows[r] + place)), w);
        weights += kVectorBytes;
      }
      HWY_UNROLL(8)
      for (int r = 0; r < kHeight; ++r) hn::Store(own[r], kInts, sums + (row + r) * kBlockColumns + strip * kLanes);
    }
  }
}

/// What follows the sums of one vector of columns.
struct Columns {
  Ints offset;
  Floats scale;
  Floats bias;

  static HWY_INLINE Columns of(const BlockFinish& finish, int64_t column) {
    const int64_t left = finish.columns - column;
    const Ints totals = load_ints(finish.totals + column / kLanes * finish.strip_bytes);
    // Adding -0 keeps the sign of a zero.
    return {(finish.offsets != nullptr ? load(kInts, finish.offsets + column, left) : hn::Zero(kInts)) -
                totals * hn::Set(kInts, finish.x_zero),
            finish.scales != nullptr ? load(finish.scales + column, left) : splat(1),
            finish.biases != nullptr ? load(finish.biases + column, left) : splat(-0.0F)};
  }

  HWY_INLINE Ints integers(const int32_t* sums) const { return hn::Load(kInts, sums) + offset; }
  HWY_INLINE Floats values(const int32_t* sums) const { return hn::ConvertTo(kFloats, integers(sums)) * scale + bias; }
};

template <typename Result>
HWY_FLATTEN void finish_as(const BlockFinish& finish, const int32_t* sums) {
  const Rounder rounder(finish.rounding);
  const int64_t stride = finish.y_stride;
  const int32_t* const end = sums + finish.rows * kBlockColumns;
  int64_t column = 0;
  if constexpr (std::is_same_v<Result, uint8_t>) {
    for (; column + kVectorBytes <= finish.columns; column += kVectorBytes) {
      const Columns four[] = {Columns::of(finish, column), Columns::of(finish, column + kLanes),
                              Columns::of(finish, column + 2 * kLanes), Columns::of(finish, column + 3 * kLanes)};
      Result* y = static_cast<Result*>(finish.y) + column;
      for (const int32_t* row = sums; row != end; row += kBlockColumns, y += stride)
        rounder.store_four([&](int v) HWY_ATTR { return four[v].values(row + column + v * kLanes); }, y);
    }
  }
  for (; column < finish.columns; column += kLanes) {
    const int64_t left = finish.columns - column;
    const Columns own = Columns::of(finish, column);
    Result* y = static_cast<Result*>(finish.y) + column;
    for (const int32_t* row = sums; row != end; row += kBlockColumns, y += stride) {
      if constexpr (std::is_same_v<Result, int32_t>) {
        store(own.integers(row + column), kInts, y, left);
      } else if constexpr (std::is_same_v<Result, float>) {
        store(own.values(row + column), y, left);
      } else {
        rounder.store(own.values(row + column), y, left);
      }
    }
  }
}

void finish(const BlockFinish& block, int32_t* sums) {
  for (int64_t column = 0; block.weight_zeros != nullptr && column < block.columns; column += kLanes) {
    const Ints zeros = load(kInts, block.weight_zeros + column, block.columns - column);
    for (int64_t row = 0; row < block.rows; ++row) {
      int32_t* const own = sums + row * kBlockColumns + column;
      hn::Store(hn::Load(kInts, own) - zeros * hn::Set(kInts, block.row_totals[row]), kInts, own);
    }
  }
  if (block.dtype == DType::I32) return finish_as<int32_t>(block, sums);
  return block.dtype == DType::F32 ? finish_as<float>(block, sums) : finish_as<uint8_t>(block, sums);
}

/// `2^Bits + code` for the code at `Position` in each word: it goes to the top of that number's mantissa.
template <int Bits, int Position>
HWY_INLINE Floats raised_code(Words words) {
  constexpr int kTop = 23 - Bits;
  constexpr int kShift = kTop - Position * Bits;
  if constexpr (kShift >= 0) {
    words = hn::ShiftLeft<kShift>(words);
  } else {
    words = hn::ShiftRight<-kShift>(words);
  }
  return hn::BitCast(kFloats, hn::OrAnd(hn::Set(kWords, uint32_t{127 + Bits} << 23), words,
                                        hn::Set(kWords, ((uint32_t{1} << Bits) - 1) << kTop)));
}

/// Adds the products of `Height` rows and `Strips` strips over `inputs`, which lie in one block.
template <int Bits, int Height, int Strips>
HWY_INLINE void accumulate_narrow(const NarrowProduct& product, const float* x, int64_t strip, int64_t block,
                                  Range inputs, Floats (&sums)[Height * Strips]) {
  constexpr int kPerWord = 32 / Bits;
  constexpr int64_t kWidth = kNarrowStrips * kLanes;
  const int64_t parameter_rows = product.shared_zero ? 1 : 2;
  const float* const start =
      product.weights + block * (parameter_rows + product.block / kPerWord) * kWidth + strip * kLanes;
  const auto read_ahead = [](const float* row) {
    constexpr int64_t kDistance = 1024;
    HWY_UNROLL(4)
    for (int s = 0; s < Strips; ++s) __builtin_prefetch(row + kDistance + s * kLanes);
  };
  for (int64_t row = 0; row < parameter_rows; ++row) read_ahead(start + row * kWidth);
  Floats scales[Strips];
  Floats zeros[Strips];
  HWY_UNROLL(4)
  for (int s = 0; s < Strips; ++s) {
    scales[s] = load(start + s * kLanes);
    zeros[s] =
        (product.shared_zero ? splat(*product.shared_zero) : load(start + kWidth + s * kLanes)) + splat(1 << Bits);
  }
  const float* words = start + (parameter_rows + (inputs.begin - block * product.block) / kPerWord) * kWidth;
  for (int64_t k = inputs.begin; k < inputs.end; k += kPerWord, words += kWidth) {
    read_ahead(words);
    const auto add_position = [&]<int Position>() HWY_ATTR {
      HWY_UNROLL(4)
      for (int s = 0; s < Strips; ++s) {
        const Floats weight =
            (raised_code<Bits, Position>(hn::BitCast(kWords, load(words + s * kLanes))) - zeros[s]) * scales[s];
        HWY_UNROLL(8)
        for (int r = 0; r < Height; ++r)
          sums[r * Strips + s] = hn::MulAdd(splat(x[r * product.depth + k + Position]), weight, sums[r * Strips + s]);
      }
    };
    [&]<int... Positions>(std::integer_sequence<int, Positions...>)
        HWY_ATTR { (add_position.template operator()<Positions>(), ...); }(std::make_integer_sequence<int, kPerWord>());
  }
}

template <int Bits, int Height, int Strips>
HWY_FLATTEN void multiply_narrow_tile(const NarrowProduct& product, int64_t row, int64_t strip) {
  // A sum starts afresh after this many terms, so its rounding error grows far slower than its length.
  constexpr int64_t kSumBlock = 256;
  HWY_ALIGN float totals[Height * Strips * kLanes] = {};
  int64_t block = 0;
  for (int64_t first = 0; first < product.depth; first += kSumBlock) {
    Floats sums[Height * Strips];
    HWY_UNROLL(16)
    for (Floats& sum : sums) sum = splat(0);
    const int64_t last = std::min(first + kSumBlock, product.depth);
    for (int64_t k = first; k < last;) {
      if (k == (block + 1) * product.block) ++block;
      const Range inputs = {k, std::min(last, (block + 1) * product.block)};
      accumulate_narrow<Bits, Height, Strips>(product, product.x + row * product.depth, strip, block, inputs, sums);
      k = inputs.end;
    }
    HWY_UNROLL(16)
    for (int i = 0; i < Height * Strips; ++i) store(load(totals + i * kLanes) + sums[i], totals + i * kLanes);
  }
  for (int i = 0; i < Height * Strips; ++i) {
    const int64_t column = (strip + i % Strips) * kLanes;
    const int64_t left = product.columns - column;
    if (left <= 0) continue;
    const Floats bias = product.biases != nullptr ? load(product.biases + column, left) : splat(0);
    store(load(totals + i * kLanes) + bias, product.y + (row + i / Strips) * product.y_stride + column, left);
  }
}

/// The more rows share a weight, the less its unpacking costs.
template <int Bits, int Height = 8>
void multiply_narrow_rows(const NarrowProduct& product, int64_t row) {
  constexpr int kStrips = std::min(kHasManyRegisters ? 16 / Height : 8 / Height, kHasManyRegisters ? 4 : 2);
  for (; row + Height <= product.rows; row += Height) {
    for (int64_t strip = 0; strip * kLanes < product.columns; strip += kStrips)
      multiply_narrow_tile<Bits, Height, kStrips>(product, row, strip);
  }
  if constexpr (Height > 1) multiply_narrow_rows<Bits, Height / 2>(product, row);
}

void multiply_narrow(const NarrowProduct& product) {
  return product.bits == 4 ? multiply_narrow_rows<4>(product, 0) : multiply_narrow_rows<8>(product, 0);
}

template <typename Dot>
CodeLoops loops_with(const char* name) {
  return {name, kLanes, 24, multiply<Dot>, multiply_depthwise<Dot>, finish, multiply_narrow, quantize, dequantize, add};
}

void fill_table(CodeLoops& loops, [[maybe_unused]] bool has_avx512_vnni, [[maybe_unused]] bool has_avx_vnni) {
  loops = loops_with<PairDot>("pairs");
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (HWY_TARGET == HWY_AVX3 ? has_avx512_vnni : has_avx_vnni) loops = loops_with<VnniDot>("vnni");
#endif
  if (!HWY_NATIVE_FMA) loops.add = nullptr;
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(fill_table);
void choose_code_loops(CodeLoops& loops, bool has_avx512_vnni, bool has_avx_vnni) {
  HWY_DYNAMIC_DISPATCH(fill_table)(loops, has_avx512_vnni, has_avx_vnni);
}

}  // namespace lockstep::cpu
#endif

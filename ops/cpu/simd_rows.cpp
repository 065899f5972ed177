// Reductions, norms, softmax and scans. Sums run in float32 over short blocks, and in float64 across them.
#include <cmath>

#include "ops/cpu/simd_targets.h"
#include "ops/cpu/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_rows.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

/// The terms that one lane adds up in float32.
constexpr int64_t kSumBlock = 16;

HWY_INLINE Floats load_or(Floats filler, const float* x, int64_t left) {
  return HWY_LIKELY(left >= kLanes) ? load(x) : hn::LoadNOr(filler, kFloats, x, left);
}

/// The sum of `term(i, left)` over the vectors of an array. Lanes beyond its end do not count.
template <typename Term>
HWY_INLINE double sum_of(int64_t count, Term term) {
  double total = 0;
  for (int64_t block = 0; block < count; block += 2 * kSumBlock * kLanes) {
    const int64_t end = std::min(count, block + 2 * kSumBlock * kLanes);
    Floats even = splat(0);
    Floats odd = splat(0);
    int64_t i = block;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even += term(i, kLanes);
      odd += term(i + kLanes, kLanes);
    }
    for (; i < end; i += kLanes) even += hn::IfThenElseZero(hn::FirstN(kFloats, end - i), term(i, end - i));
    total += hn::ReduceSum(kFloats, even + odd);
  }
  return total;
}

double sum_row(const float* x, int64_t count) {
  return sum_of(count, [&](int64_t i, int64_t left) HWY_ATTR { return load(x + i, left); });
}

/// The largest of `sign * x`, times `sign`. NaN wins.
float extreme_of_row(const float* x, int64_t count, float sign) {
  Floats best = splat(-kInfinity);
  auto unordered = hn::MaskFalse(kFloats);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats value = load_or(splat(-sign * kInfinity), x + i, count - i) * splat(sign);
    best = hn::Max(best, value);
    unordered = hn::Or(unordered, hn::IsNaN(value));
  }
  return hn::AllFalse(kFloats, unordered) ? sign * hn::ReduceMax(kFloats, best)
                                          : std::numeric_limits<float>::quiet_NaN();
}

double reduce_row(Reduction reduction, const float* x, int64_t count) {
  if (reduction == Reduction::Sum) return sum_row(x, count);
  return extreme_of_row(x, count, reduction == Reduction::Max ? 1 : -1);
}

constexpr hn::ScalableTag<double> kDoubles;
constexpr int64_t kDoubleLanes = hn::MaxLanes(kDoubles);
using Doubles = hn::Vec<hn::ScalableTag<double>>;

void sum_columns(const float* x, int64_t rows, int64_t stride, int64_t count, double divisor, float* y) {
  constexpr int64_t kWidth = 256;
  for (int64_t first = 0; first < count; first += kWidth) {
    const int64_t width = std::min(kWidth, count - first);
    HWY_ALIGN double totals[kWidth] = {};
    for (int64_t block = 0; block < rows; block += kSumBlock) {
      const int64_t height = std::min(kSumBlock, rows - block);
      for (int64_t i = 0; i < width; i += kLanes) {
        const float* const column = x + block * stride + first + i;
        Floats sum = splat(0);
        for (int64_t row = 0; row < height; ++row) sum += load(column + row * stride, width - i);
        double* const upper = totals + i + kDoubleLanes;
        hn::Store(hn::Load(kDoubles, totals + i) + hn::PromoteLowerTo(kDoubles, sum), kDoubles, totals + i);
        hn::Store(hn::Load(kDoubles, upper) + hn::PromoteUpperTo(kDoubles, sum), kDoubles, upper);
      }
    }
    for (int64_t i = 0; i < width; ++i) y[first + i] = static_cast<float>(totals[i] / divisor);
  }
}

void reduce_columns(Reduction reduction, const float* x, int64_t rows, int64_t stride, int64_t count, double divisor,
                    float* y) {
  if (reduction == Reduction::Sum) return sum_columns(x, rows, stride, count, divisor, y);
  std::copy_n(x, count, y);
  for (int64_t row = 1; row < rows; ++row) {
    for (int64_t i = 0; i < count; i += kLanes) {
      const Floats best = load(y + i, count - i);
      const Floats value = load(x + row * stride + i, count - i);
      store(reduction == Reduction::Max ? maximum(best, value) : minimum(best, value), y + i, count - i);
    }
  }
}

/// Serves rows whose sums leave the range of float32.
HWY_NOINLINE double wide_sum(const float* x, int64_t count, double center, bool squares) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += (x[i] - center) * (squares ? x[i] - center : 1);
  return total;
}

Standardization standardization(const float* x, int64_t count, bool centered, double epsilon) {
  const auto size = static_cast<double>(count);
  double total = centered ? sum_row(x, count) : 0;
  if (!std::isfinite(total)) total = wide_sum(x, count, 0, false);
  const auto center = static_cast<float>(total / size);
  const auto deviation = [&](int64_t i, int64_t left) HWY_ATTR { return load(x + i, left) - splat(center); };
  double squares =
      sum_of(count, [&](int64_t i, int64_t left) HWY_ATTR { return deviation(i, left) * deviation(i, left); });
  if (!std::isnormal(static_cast<float>(squares / size + epsilon))) squares = wide_sum(x, count, center, true);
  // Where the mean dwarfs the spread, what float32 has lost of it matters.
  const double rest = std::abs(center * total) > squares ? sum_of(count, deviation) : 0;
  const double lost = std::isfinite(rest) ? rest / size : 0;
  const double scale = 1 / std::sqrt(std::max(squares / size - lost * lost, 0.0) + epsilon);
  return {center, static_cast<float>(scale), lost == 0 ? 0 : static_cast<float>(-lost * scale)};
}

void normalize(const float* x, int64_t count, Standardization standard, const float* weight, const float* bias,
               float* y) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t left = count - i;
    Floats value = hn::MulAdd(load(x + i, left) - splat(standard.center), splat(standard.scale), splat(standard.shift));
    if (weight != nullptr) value *= load(weight + i, left);
    if (bias != nullptr) value += load(bias + i, left);
    store(value, y + i, left);
  }
}

void softmax(const float* x, int64_t count, bool logarithm, float* y) {
  const float peak = extreme_of_row(x, count, 1);
  const double total = sum_of(count, [&](int64_t i, int64_t left) HWY_ATTR {
    const Floats term = exponential(load_or(splat(peak), x + i, left) - splat(peak));
    if (!logarithm) store(term, y + i, left);
    return term;
  });
  if (logarithm) {
    normalize(x, count, {peak, 1, static_cast<float>(-std::log(total))}, nullptr, nullptr, y);
  } else {
    const Floats factor = splat(static_cast<float>(1 / total));
    for (int64_t i = 0; i < count; i += kLanes) store(load(y + i, count - i) * factor, y + i, count - i);
  }
}

double attention_weights(float* x, int64_t count, float scale, const float* mask) {
  Floats peaks = splat(-kInfinity);
  auto unordered = hn::MaskFalse(kFloats);
  for (int64_t i = 0; i < count; i += kLanes) {
    Floats score = load(x + i) * splat(scale);
    if (mask != nullptr) score += load(mask + i, count - i);
    if (count - i < kLanes) score = hn::IfThenElse(hn::FirstN(kFloats, count - i), score, splat(-kInfinity));
    peaks = hn::Max(peaks, score);
    unordered = hn::Or(unordered, hn::IsNaN(score));
    store(score, x + i);
  }
  const float peak =
      hn::AllFalse(kFloats, unordered) ? hn::ReduceMax(kFloats, peaks) : std::numeric_limits<float>::quiet_NaN();
  const int64_t padded = round_up(count, kLanes);
  const double total = sum_of(padded, [&](int64_t i, int64_t /*left*/) HWY_ATTR {
    const Floats term = exponential2(at_least(load(x + i) - splat(peak), splat(-88)), kLog2OfE);
    store(term, x + i);
    return term;
  });
  const Floats factor = splat(static_cast<float>(1 / total));
  for (int64_t i = 0; i < padded; i += kLanes) store(load(x + i) * factor, x + i);
  return peak == -kInfinity ? 0 : total;
}

/// peak + log(1 + rest), for a finite rest that is not negative.
HWY_INLINE Floats add_log_one_plus(Floats peak, Floats rest) {
  // 1 + rest = m * 2^n with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh((m - 1) / (m + 1)).
  const Ints biased = hn::ShiftRight<23>(hn::BitCast(kInts, hn::MulAdd(rest, splat(1.41421356F), splat(1.41421356F))));
  const Floats power = power_of_two(biased);
  const Floats n = hn::ConvertTo(kFloats, biased - hn::Set(kInts, 127));
  const Floats s = (rest + (splat(1) - power)) / (rest + (splat(1) + power));
  return hn::MulAdd(n, splat(kLog2High), peak) + hn::MulAdd(n, splat(kLog2Low), hn::MulAdd(s, atanh_series(s), s + s));
}

/// Three short loops, since the processor overlaps more rounds of those. Only the second, which carries the sums, is
/// in float64. It gets each exponential in two parts, so that the rounding of those near 1 does not compound.
void log_scan(float* x, int64_t steps, int64_t lines, float* peaks, double* rests) {
  HWY_ALIGN float powers[kScanTile];
  HWY_ALIGN float excesses[kScanTile];
  const auto for_each_vector = [&](auto action) HWY_ATTR {
    for (int64_t at = 0, line = 0; at < steps * lines; at += kLanes, line = line + kLanes == lines ? 0 : line + kLanes)
      action(at, line);
  };
  for_each_vector([&](int64_t at, int64_t line) HWY_ATTR {
    const Floats value = load(x + at);
    const Floats peak = load(peaks + line);
    // The difference of two equal infinities would be NaN.
    const Floats fall = hn::IfThenZeroElse(value == peak, hn::Neg(hn::Abs(value - peak)));
    const auto [shifted, excess] = split_exponential(at_least(fall, splat(-88)));
    const Floats power = power_of_two(hn::BitCast(kInts, shifted));
    // The sign marks a new peak.
    store(hn::IfThenElse(value > peak, hn::Neg(power), power), powers + at);
    store(excess, excesses + at);
    store(maximum(peak, value), peaks + line);
    store(maximum(peak, value), x + at);
  });
  for_each_vector([&](int64_t at, int64_t line) HWY_ATTR {
    const hn::Rebind<float, hn::ScalableTag<double>> half;
    HWY_UNROLL(2)
    for (int64_t i = 0; i < kLanes; i += kDoubleLanes) {
      const Doubles marked = hn::PromoteTo(kDoubles, hn::Load(half, powers + at + i));
      const Doubles term =
          hn::MulAdd(hn::Abs(marked), hn::PromoteTo(kDoubles, hn::Load(half, excesses + at + i)), hn::Abs(marked));
      const Doubles before = hn::LoadU(kDoubles, rests + line + i);
      const Doubles rest = hn::IfNegativeThenElse(marked, hn::MulAdd(before, term, term), before + term);
      hn::StoreU(rest, kDoubles, rests + line + i);
      hn::Store(hn::DemoteTo(half, rest), half, excesses + at + i);
    }
  });
  for (int64_t at = 0; at < steps * lines; at += kLanes)
    store(add_log_one_plus(load(x + at), load(excesses + at)), x + at);
}

void fill_table(VectorKernels& kernels) {
  kernels.reduce_row = reduce_row;
  kernels.reduce_columns = reduce_columns;
  kernels.standardization = standardization;
  kernels.normalize = normalize;
  kernels.softmax = softmax;
  kernels.attention_weights = attention_weights;
  kernels.log_scan = log_scan;
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(fill_table);
void add_vector_rows(VectorKernels& kernels) { HWY_DYNAMIC_DISPATCH(fill_table)(kernels); }

}  // namespace lockstep::cpu
#endif

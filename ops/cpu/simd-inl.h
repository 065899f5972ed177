// What the simd_*.cpp files share. Highway includes this once for each instruction set, hence the guard that flips.
#if defined(LOCKSTEP_OPS_CPU_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_OPS_CPU_SIMD_INL_H_
#undef LOCKSTEP_OPS_CPU_SIMD_INL_H_
#else
#define LOCKSTEP_OPS_CPU_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include <limits>

#include "ops/cpu/vector_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr int64_t kPanelWidth = 2 * kLanes;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* x) { return hn::LoadU(kFloats, x); }
HWY_INLINE void store(Floats value, float* y) { hn::StoreU(value, kFloats, y); }

/// These touch no more than the `left` elements that remain of an array. Lanes beyond them read as zero.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const hn::TFromD<Tag>* x, int64_t left) {
  return HWY_LIKELY(left >= kLanes) ? hn::LoadU(tag, x) : hn::LoadN(tag, x, left);
}

template <typename Tag>
HWY_INLINE void store(hn::Vec<Tag> value, Tag tag, hn::TFromD<Tag>* y, int64_t left) {
  if (HWY_LIKELY(left >= kLanes)) return hn::StoreU(value, tag, y);
  if (HWY_TARGET <= HWY_AVX3) return hn::StoreN(value, tag, y, std::max<int64_t>(left, 0));
  // Elsewhere a masked store is slow on some processors, and long on others.
  HWY_ALIGN hn::TFromD<Tag> lanes[kLanes];
  hn::Store(value, tag, lanes);
  for (int64_t i = 0; i < left; ++i) static_cast<volatile hn::TFromD<Tag>*>(y)[i] = lanes[i];
}

HWY_INLINE Floats load(const float* x, int64_t left) { return load(kFloats, x, left); }
HWY_INLINE void store(Floats value, float* y, int64_t left) { store(value, kFloats, y, left); }

/// Both keep a NaN in `x`, as x86 does for its second operand.
HWY_INLINE Floats at_least(Floats x, Floats low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Floats at_most(Floats x, Floats high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}

/// Both keep a NaN in either operand.
HWY_INLINE Floats maximum(Floats a, Floats b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
HWY_INLINE Floats minimum(Floats a, Floats b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }

/// Horner's rule, from the highest power down.
template <typename... Coefficients>
HWY_INLINE Floats polynomial(Floats x, float highest, Coefficients... others) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(others))), ...);
  return sum;
}

/// Adding this rounds a small float to an integer, which the sum's low bits then hold with the bias of an exponent.
inline constexpr float kRounder = 0x1.8p23F + 127;

/// 2^n for the biased n in the low bits. The ends of its range give 0 and infinity.
HWY_INLINE Floats power_of_two(Ints biased) { return hn::BitCast(kFloats, hn::ShiftLeft<23>(biased)); }

/// 2^(x * factor) where that exponent lies between -127.5 and 128.5. Subnormal results may be 0.
HWY_INLINE Floats exponential2(Floats x, float factor = 1) {
  const Floats shifted = factor == 1 ? x + splat(kRounder) : hn::MulAdd(x, splat(factor), splat(kRounder));
  const Floats whole = shifted - splat(kRounder);
  const Floats r = factor == 1 ? x - whole : hn::MulSub(x, splat(factor), whole);
  return polynomial(r, 0.00132647424F, 0.00967151765F, 0.0555073358F, 0.240222424F, 0.693147004F, 1.0F) *
         power_of_two(hn::BitCast(kInts, shifted));
}

inline constexpr float kLog2OfE = 1.44269504F;

/// log(2) in two parts, of which the first is so short that its product with an exponent is exact.
inline constexpr float kLog2High = 0.693359375F;
inline constexpr float kLog2Low = -2.12194440e-4F;

/// exp(x) as `2^n * (1 + excess)`. `shifted` is n plus `kRounder`.
struct SplitExponential {
  Floats shifted;
  Floats excess;
};

HWY_INLINE SplitExponential split_exponential(Floats x) {
  const Floats shifted = hn::MulAdd(x, splat(kLog2OfE), splat(kRounder));
  const Floats n = shifted - splat(kRounder);
  const Floats r = hn::NegMulAdd(n, splat(kLog2Low), hn::NegMulAdd(n, splat(kLog2High), x));
  return {shifted,
          hn::MulAdd(r * r, polynomial(r, 0.00138146128F, 0.00836871844F, 0.041668389F, 0.166665211F, 0.49999994F), r)};
}

/// 2 * atanh(s) / s - 2, for the s that a number between sqrt(1/2) and sqrt(2) gives as (m - 1) / (m + 1).
HWY_INLINE Floats atanh_series(Floats s) { return s * s * polynomial(s * s, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3); }

/// Within about one unit in the last place, down to the subnormal numbers and up to infinity.
HWY_INLINE Floats exponential(Floats x) {
  const auto [shifted, excess] = split_exponential(at_most(at_least(x, splat(-104.0F)), splat(89.0F)));
  const Ints n = hn::BitCast(kInts, shifted) - hn::BitCast(kInts, splat(kRounder));
  const Ints half = hn::ShiftRight<1>(n);
  const Ints bias = hn::Set(kInts, 127);
  return (excess + splat(1)) * power_of_two(half + bias) * power_of_two(n - half + bias);
}

/// The parts of an epilogue that are cheap enough to apply while the sums are in registers.
class Finisher {
 public:
  explicit Finisher(const ops::Activation& activation)
      : clamps_(activation.kind == ops::Activation::Kind::Relu || activation.kind == ops::Activation::Kind::Clamp),
        needs_pass_(!clamps_ && activation.kind != ops::Activation::Kind::None) {
    if (activation.kind != ops::Activation::Kind::Clamp) return;
    low_ = static_cast<float>(activation.alpha);
    high_ = static_cast<float>(activation.beta);
  }

  /// Whether the activation is left to `activate`.
  bool needs_pass() const { return needs_pass_; }

  HWY_INLINE Floats clamp(Floats x) const { return clamps_ ? at_most(at_least(x, splat(low_)), splat(high_)) : x; }

  /// Finishes `Count` vectors of the same channels. `offset(i)` is where vector i lies in the result.
  template <int Count, typename Offset>
  HWY_INLINE void apply(Floats (&sums)[Count], const Epilogue& epilogue, int64_t channel, Offset offset) const {
    if (epilogue.scale != nullptr || epilogue.bias != nullptr) {
      const Floats scale = epilogue.scale != nullptr ? load(epilogue.scale + channel) : splat(1);
      const Floats bias = epilogue.bias != nullptr ? load(epilogue.bias + channel) : splat(0);
      HWY_UNROLL(8)
      for (int i = 0; i < Count; ++i) sums[i] = hn::MulAdd(sums[i], scale, bias);
    }
    if (epilogue.residual != nullptr) {
      HWY_UNROLL(8)
      for (int i = 0; i < Count; ++i) sums[i] += load(epilogue.residual + offset(i));
    }
    if (clamps_) {
      HWY_UNROLL(8)
      for (int i = 0; i < Count; ++i) sums[i] = clamp(sums[i]);
    }
  }

 private:
  bool clamps_;
  bool needs_pass_;
  float low_ = 0;
  float high_ = kInfinity;
};

/// Applies an activation that `Finisher` leaves out, in place, to `rows` runs of `count` elements `stride` apart.
void activate(const ops::Activation& activation, float* x, int64_t count, int64_t rows, int64_t stride);

/// `VectorKernels::finish`
void finish(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns,
            const Epilogue& epilogue);

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

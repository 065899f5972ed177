// The elementwise formulas and casts that networks spend their time in. The polynomials are minimax fits.

// GCC interleaves independent chains of arithmetic only when asked to.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include "ops/cpu/simd_targets.h"
#include "ops/cpu/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_elements.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats logarithm(Floats x) {
  const auto subnormal = x < splat(std::numeric_limits<float>::min());
  const Ints bits = hn::BitCast(kInts, hn::IfThenElse(subnormal, x * splat(0x1p24F), x));
  // x = m * 2^n with m between sqrt(1/2) and sqrt(2), and log(m) = 2 atanh(s) for s = (m - 1) / (m + 1).
  const Ints exponent = hn::ShiftRight<23>(bits - hn::BitCast(kInts, splat(0.70710678F)));
  const Floats n = hn::ConvertTo(kFloats, exponent) - hn::IfThenElseZero(subnormal, splat(24));
  const Floats f = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent)) - splat(1);
  const Floats s = f / (f + splat(2));
  const Floats small = hn::MulAdd(n, splat(kLog2Low), hn::MulAdd(s, atanh_series(s) - f, f));
  const Floats y = hn::IfThenElse(x < splat(kInfinity), hn::MulAdd(n, splat(kLog2High), small), x);
  const Floats outside = hn::IfThenElse(x == splat(0), splat(-kInfinity), hn::NaN(kFloats));
  return hn::IfThenElse(x > splat(0), y, outside);
}

HWY_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats a = hn::Abs(x);
  const Floats square = a * a;
  const Floats series = polynomial(square, -0.00570492214F, 0.0206390321F, -0.0537397005F, 0.133314416F, -0.333332807F);
  const Floats large = splat(1) - splat(2) / (exponential(a + a) + splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(a < splat(0.625F), hn::MulAdd(a * square, series, a), large), x);
}

HWY_INLINE Floats error_function(Floats x) {
  const Floats a = at_most(hn::Abs(x), splat(4));
  const Floats small =
      a * polynomial(a * a, -0.000609032984F, 0.0050119576F, -0.0267789066F, 0.112821408F, -0.376125246F, 1.12837911F);
  const Floats log2_erfc = polynomial(a, 0.000239523477F, -0.00400243653F, 0.0306502953F, -0.147252455F, -0.922062993F,
                                      -1.62536907F, -0.000619579805F);
  return hn::CopySignToAbs(hn::IfThenElse(a < splat(0.9F), small, splat(1) - exponential2(log2_erfc)), x);
}

HWY_INLINE Floats gelu(Floats x) {
  // The base-2 logarithm of the normal distribution's tail, which reaches -127 at 13.
  const Floats tail = exponential2(polynomial(at_most(hn::Abs(x), splat(13)), 2.31970549e-08F, -9.30838951e-07F,
                                              1.30524677e-05F, -5.5816472e-05F, -0.000448873121F, 0.00744992495F,
                                              -0.0527382009F, -0.459140301F, -1.15111125F, -1.0F));
  return x * hn::IfNegativeThenElse(x, tail, splat(1) - tail);
}

HWY_INLINE Floats sigmoid(Floats x) { return splat(1) / (splat(1) + exponential(hn::Neg(x))); }
/// x * sigmoid(gate), which is 0 where the sigmoid is subnormal.
HWY_INLINE Floats gated(Floats x, Floats gate) {
  return x / (splat(1) + exponential2(at_most(at_least(gate, splat(-88.7F)), splat(80)), -kLog2OfE));
}
HWY_INLINE Floats silu(Floats x) { return gated(x, x); }
HWY_INLINE Floats gelu_tanh(Floats x) { return gated(x, x * polynomial(x * x, 0.0713548163F, 1.59576912F)); }
HWY_INLINE Floats relu(Floats x) { return at_least(x, splat(0)); }
HWY_INLINE Floats hardsigmoid(Floats x) { return at_most(relu(x + splat(3)), splat(6)) * splat(1.0F / 6); }
HWY_INLINE Floats hardswish(Floats x) { return x * hardsigmoid(x); }
HWY_INLINE Floats opposite(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats magnitude(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats reciprocal(Floats x) { return splat(1) / x; }
HWY_INLINE Floats root(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats inverse_root(Floats x) { return splat(1) / hn::Sqrt(x); }
HWY_INLINE Floats sum(Floats a, Floats b) { return a + b; }
HWY_INLINE Floats difference(Floats a, Floats b) { return a - b; }
HWY_INLINE Floats product(Floats a, Floats b) { return a * b; }
HWY_INLINE Floats quotient(Floats a, Floats b) { return a / b; }
HWY_INLINE Floats clamp(Floats x, Floats low, Floats high) { return minimum(maximum(x, low), high); }

/// The `ElementLoop` of a function of as many vectors as there are `Operands`.
template <auto Function, int... Operands>
void map(const void* const* operands, void* result, int64_t count) {
  const float* const x[] = {static_cast<const float*>(operands[Operands])...};
  auto* const y = static_cast<float*>(result);
  for (int64_t i = 0; i < count; i += kLanes) store(Function(load(x[Operands] + i, count - i)...), y + i, count - i);
}

/// Four vectors at a time, whose long chains of dependent steps the compiler then interleaves.
template <auto Function>
HWY_NOINLINE void map_curve(const void* const* operands, void* result, int64_t count) {
  const auto* x = static_cast<const float*>(operands[0]);
  auto* const y = static_cast<float*>(result);
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    const Floats values[] = {Function(load(x + i)), Function(load(x + i + kLanes)), Function(load(x + i + 2 * kLanes)),
                             Function(load(x + i + 3 * kLanes))};
    HWY_UNROLL(4)
    for (int v = 0; v < 4; ++v) store(values[v], y + i + v * kLanes);
  }
  for (; i < count; i += kLanes) store(Function(load(x + i, count - i)), y + i, count - i);
}

constexpr hn::Rebind<uint8_t, hn::ScalableTag<float>> kBytes;

HWY_INLINE Ints load_flags(const void* x, int64_t i, int64_t count) {
  return hn::PromoteTo(kInts, load(kBytes, static_cast<const uint8_t*>(x) + i, count - i));
}

template <ops::Formula Question>
void compare(const void* const* operands, void* result, int64_t count) {
  using enum ops::Formula;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats a = load(static_cast<const float*>(operands[0]) + i, count - i);
    const Floats b = load(static_cast<const float*>(operands[1]) + i, count - i);
    const auto answer = Question == Less           ? a < b
                        : Question == LessEqual    ? a <= b
                        : Question == Greater      ? a > b
                        : Question == GreaterEqual ? a >= b
                                                   : a == b;
    const Ints flags = hn::IfThenElseZero(hn::RebindMask(kInts, answer), hn::Set(kInts, 1));
    store(hn::DemoteTo(kBytes, flags), kBytes, static_cast<uint8_t*>(result) + i, count - i);
  }
}

void select(const void* const* operands, void* result, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto condition = hn::RebindMask(kFloats, load_flags(operands[0], i, count) > hn::Zero(kInts));
    const Floats a = load(static_cast<const float*>(operands[1]) + i, count - i);
    const Floats b = load(static_cast<const float*>(operands[2]) + i, count - i);
    store(hn::IfThenElse(condition, a, b), static_cast<float*>(result) + i, count - i);
  }
}

ops::ElementLoop element_loop(ops::Formula formula) {
  using enum ops::Formula;
  switch (formula) {
    case Add: return map<sum, 0, 1>;
    case Sub: return map<difference, 0, 1>;
    case Mul: return map<product, 0, 1>;
    case Div: return map<quotient, 0, 1>;
    case Maximum: return map<maximum, 0, 1>;
    case Minimum: return map<minimum, 0, 1>;
    case Clamp:
    case Hardtanh: return map<clamp, 0, 1, 2>;
    case Neg: return map<opposite, 0>;
    case Abs: return map<magnitude, 0>;
    case Reciprocal: return map<reciprocal, 0>;
    case Sqrt: return map<root, 0>;
    case Rsqrt: return map<inverse_root, 0>;
    case Exp: return map_curve<exponential>;
    case Log: return map<logarithm, 0>;
    case Tanh: return map_curve<hyperbolic_tangent>;
    case Erf: return map<error_function, 0>;
    case Sigmoid: return map_curve<sigmoid>;
    case Relu: return map<relu, 0>;
    case Gelu: return map_curve<gelu>;
    case GeluTanh: return map_curve<gelu_tanh>;
    case Silu: return map_curve<silu>;
    case Hardsigmoid: return map<hardsigmoid, 0>;
    case Hardswish: return map_curve<hardswish>;
    case Equal: return compare<Equal>;
    case Less: return compare<Less>;
    case LessEqual: return compare<LessEqual>;
    case Greater: return compare<Greater>;
    case GreaterEqual: return compare<GreaterEqual>;
    case Where: return select;
    default: return nullptr;
  }
}

constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kHalves;

void widen_flags(const void* const* operands, void* result, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::ConvertTo(kFloats, load_flags(operands[0], i, count)), static_cast<float*>(result) + i, count - i);
  }
}

void widen_bfloat16(const void* const* operands, void* result, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Ints bits = hn::PromoteTo(kInts, load(kHalves, static_cast<const uint16_t*>(operands[0]) + i, count - i));
    store(hn::BitCast(kFloats, hn::ShiftLeft<16>(bits)), static_cast<float*>(result) + i, count - i);
  }
}

void narrow_bfloat16(const void* const* operands, void* result, int64_t count) {
  const hn::ScalableTag<uint32_t> words;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats x = load(static_cast<const float*>(operands[0]) + i, count - i);
    const auto bits =
        hn::BitCast(words, hn::IfThenElse(hn::IsNaN(x), splat(std::numeric_limits<float>::quiet_NaN()), x));
    // The lowest bit that stays sends a tie to the even side.
    const auto rounded = bits + hn::Set(words, 0x7FFF) + hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    store(hn::TruncateTo(kHalves, hn::ShiftRight<16>(rounded)), kHalves, static_cast<uint16_t*>(result) + i, count - i);
  }
}

constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kFloat16s;

void widen_float16(const void* const* operands, void* result, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto bits = load(kHalves, static_cast<const uint16_t*>(operands[0]) + i, count - i);
    store(hn::PromoteTo(kFloats, hn::BitCast(kFloat16s, bits)), static_cast<float*>(result) + i, count - i);
  }
}

void narrow_float16(const void* const* operands, void* result, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto narrow = hn::DemoteTo(kFloat16s, load(static_cast<const float*>(operands[0]) + i, count - i));
    store(hn::BitCast(kHalves, narrow), kHalves, static_cast<uint16_t*>(result) + i, count - i);
  }
}

ops::ElementLoop cast_loop(DType from, DType to) {
  // Highway's emulation of float16 promises nothing at the infinities.
  constexpr bool kHasFloat16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
  const auto is = [&](DType source, DType target) { return from == source && to == target; };
  if (is(DType::Bool, DType::F32) || is(DType::U8, DType::F32)) return widen_flags;
  if (is(DType::BF16, DType::F32)) return widen_bfloat16;
  if (is(DType::F32, DType::BF16)) return narrow_bfloat16;
  if (is(DType::F16, DType::F32) && kHasFloat16) return widen_float16;
  if (is(DType::F32, DType::F16) && kHasFloat16) return narrow_float16;
  return nullptr;
}

ops::ElementLoop activation_loop(ops::Activation::Kind kind) {
  using enum ops::Activation::Kind;
  switch (kind) {
    case Sigmoid: return element_loop(ops::Formula::Sigmoid);
    case Tanh: return element_loop(ops::Formula::Tanh);
    case Silu: return element_loop(ops::Formula::Silu);
    case Hardsigmoid: return element_loop(ops::Formula::Hardsigmoid);
    case Hardswish: return element_loop(ops::Formula::Hardswish);
    case Gelu: return element_loop(ops::Formula::Gelu);
    case GeluTanh: return element_loop(ops::Formula::GeluTanh);
    default: return nullptr;
  }
}

void leak(float* x, int64_t count, float slope) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats value = load(x + i, count - i);
    store(hn::IfThenElse(value > splat(0), value, value * splat(slope)), x + i, count - i);
  }
}

void fill_table(VectorKernels& kernels) {
  kernels.element_loop = element_loop;
  kernels.cast_loop = cast_loop;
}

}  // namespace

void activate(const ops::Activation& activation, float* x, int64_t count, int64_t rows, int64_t stride) {
  if (stride == count) {
    count *= rows;
    rows = 1;
  }
  const ops::ElementLoop loop = activation_loop(activation.kind);
  for (int64_t row = 0; row < rows; ++row, x += stride) {
    const void* const operand = x;
    if (loop != nullptr) loop(&operand, x, count);
    if (activation.kind == ops::Activation::Kind::LeakyRelu) leak(x, count, static_cast<float>(activation.alpha));
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(fill_table);
void add_vector_elements(VectorKernels& kernels) { HWY_DYNAMIC_DISPATCH(fill_table)(kernels); }

}  // namespace lockstep::cpu
#endif

#pragma once

#include <numbers>

#include "ops/elementwise/formulas.h"

// The hardware's approximations, which are off by a few last bits of a float.
namespace lockstep::cuda {

/// These flush subnormal numbers to zero. Caring for those triples the cost.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float fast_exp(float x) { return fast_exp2(x * std::numbers::log2e_v<float>); }

__device__ inline float fast_log(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x * std::numbers::ln2_v<float>;
}

__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// A formula for results that are rounded to 16 bits, which hides the error. Most have no faster form than their own.
template <typename Formula>
struct ForHalf : Formula {};

template <>
struct ForHalf<ops::formulas::Sigmoid> {
  __device__ static float apply(float x) { return fast_reciprocal(1 + fast_exp(-x)); }
};

template <>
struct ForHalf<ops::formulas::Silu> {
  __device__ static float apply(float x) { return x * ForHalf<ops::formulas::Sigmoid>::apply(x); }
};

template <>
struct ForHalf<ops::formulas::GeluTanh> {
  __device__ static float apply(float x) {
    using Exact = ops::formulas::GeluTanh;
    const float slope = fmaf(x * x, static_cast<float>(Exact::kCubic), static_cast<float>(Exact::kLinear));
    return x * ForHalf<ops::formulas::Sigmoid>::apply(x * slope);
  }
};

template <>
struct ForHalf<ops::formulas::Gelu> {
  __device__ static float apply(float x) {
    // A minimax fit of the binary logarithm of the normal distribution's tail beyond |x|, highest power first. The
    // tail is off by 3e-6 of itself up to 4, and by 3e-4 up to 7. From there the fit keeps falling.
    constexpr float kFit[] = {-1.75390256e-6F, 6.01816852e-5F, -9.21058787e-4F, 8.47746496e-3F,
                              -5.39114916e-2F, -0.458500001F,  -1.15124164F,    -0.99999569F};
    float exponent = kFit[0];
#pragma unroll
    for (int i = 1; i < 8; ++i) exponent = fmaf(exponent, fabsf(x), kFit[i]);
    const float tail = fast_exp2(exponent);
    return x * (x > 0 ? 1 - tail : tail);
  }
};

template <>
struct ForHalf<ops::formulas::Hardsigmoid> {
  __device__ static float apply(float x) { return ops::formulas::Clamp::apply<float>(x + 3, 0, 6) * (1.0F / 6); }
};

template <>
struct ForHalf<ops::formulas::Hardswish> {
  __device__ static float apply(float x) { return x * ForHalf<ops::formulas::Hardsigmoid>::apply(x); }
};

}  // namespace lockstep::cuda

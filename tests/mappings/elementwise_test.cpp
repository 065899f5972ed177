#include <gtest/gtest.h>

#include "tests/support/snippets.h"

namespace lockstep {
namespace {

const std::string kFloats = "f32[n=4,9]";
const std::string kRow = "f32[9]";
const std::string kHalves = "f16[4,9]";
const std::string kIntegers = "i64[4,9]:-9..10";
const std::string kComplex = "c64[4,9]";
/// The quotient of two of these holds both zeros, both infinities, NaN and many ties.
const std::string kSmall = "i64[6,25]:-2..3";

TEST(Arithmetic, PromotesAsPyTorchDoes) {
  expect_matches_torch({
      {"(a + b, a.sub(b, alpha=3), torch.rsub(a, b, alpha=2), a * 1.5, a / b, 1 - a)", {kIntegers, "u8[9]:1..9"}},
      {"(a + b, a * b, a + 1, a ** 2, torch.square(a), torch.maximum(a, b), torch.clamp_min(a, 0.5))",
       {"bool[9]", "bool[9]"}},
      {"(a * b, a + b, torch.where(a > 0, a, b), torch.float_power(a, 2))", {kHalves, "f64[]"}},
      {"(a * 1e-3 * 70000.0, a / 70000.0, torch.addcmul(a, a, a, value=0.1), torch.lerp(a, -a, 0.7))", {kHalves}},
      {"(a.sin(), a.reciprocal(), a.round(), a.floor(), torch.atan2(a, a + 1), torch.copysign(a, -1))", {kIntegers}},
  });
}

TEST(Arithmetic, KeepsTheDigitsOfNumbersForTheWidenedRun) {
  expect_matches_torch({{"(a.clamp(-0.3, 0.7), a.masked_fill(a < 0.1, 0.3), torch.full_like(a, 0.1) + a)", {kHalves}}});
}

TEST(Arithmetic, DividesWithEveryRounding) {
  expect_matches_torch({
      {"(torch.div(a, b, rounding_mode='floor'), torch.div(a, -b, rounding_mode='trunc'), a % -b, a.fmod(b))",
       {kIntegers, "i64[9]:1..5"}},
      {"(torch.floor_divide(a, b), torch.div(a, b, rounding_mode='trunc'), a % b, a.fmod(b), a % -0.3)",
       {kFloats, kRow}},
      {"(torch.floor_divide(a * 1.0, b), (a * 1.0) % b, torch.gcd(a, b), torch.lcm(a, b))", {kSmall, kSmall}},
  });
}

TEST(Arithmetic, RaisesToPowers) {
  expect_matches_torch({
      {"[(a / b) ** p for p in [0.0, 1.0, 2.0, 3.0, 0.5, -0.5, -1.0, -2.0, 1.5]]", {kSmall, kSmall}},
      {"(a ** b, 2 ** b.abs(), torch.pow(0.5, a), torch.ldexp(a * 1.0, b))", {kSmall, kSmall}},
  });
}

TEST(FloatingPoint, KeepsSpecialValues) {
  expect_matches_torch({
      {"((a / b).nan_to_num(), (a / b).nan_to_num(1.0, 2.0, 3.0), (a / b).frac(), (a / b).angle())", {kSmall, kSmall}},
      {"((a / b).isinf(), (a / b).isneginf(), (a / b).isfinite(), (a / -3).signbit(), a.isposinf())", {kSmall, kSmall}},
      {"(torch.fmax(a / b, b / a), torch.fmin(a / b, b / a), (a / b).clamp(b / a, b / 2))", {kSmall, kSmall}},
      {"(torch.isclose(a / b, b / a, 0.5, 1.0, True), torch.heaviside(a / 2, b / 3))", {kSmall, kSmall}},
      {"(torch.xlogy(a, a / b), torch.xlogy(a, b), torch.logaddexp(a / b, b / a), (a / b).logit(0.2))",
       {kSmall, kSmall}},
      {"torch.frexp(a / b * 1e-40)", {kSmall, kSmall}},
      {"torch.nextafter(a / b, b / 2) > a / b", {kSmall, kSmall}},
      {"(a.round(decimals=2), (a * 1000).round(decimals=-2))", {kFloats}},
  });
}

TEST(Logic, CombinesTruthsAndBits) {
  expect_matches_torch({
      {"(a & b, a | 3, a ^ b, ~a, a << b, a >> b, torch.logical_xor(a, b * 0.5), a.logical_not())",
       {kIntegers, "i32[9]:0..5"}},
      {"(torch.where(a > 0, 1.0, 2.0), a.masked_fill(b < 0, 7), torch.where(b > 0, a, 1))", {kFloats, kRow}},
      {"(torch.equal(a, a), torch.equal(a, b), torch.allclose(a, a + 1e-9), torch.allclose(a, b))", {"f32[9]", kRow}},
  });
}

TEST(SpecialFunctions, MatchAcrossTheirDomains) {
  expect_matches_torch({
      {"(a.erfinv(), torch.special_ndtri(a), a.sinc(), torch.special_entr(a), a.exp2())", {"f64[50]:-1.2..1.2"}},
      {"(torch.special_erfcx(a), torch.special_log_ndtr(a), a.lgamma(), a.i0(), torch.special_i1(a))",
       {"f64[50]:-20..40"}},
      {"(a.digamma(), a.polygamma(2), a.mvlgamma(3), torch.igamma(a, b), torch.special_zeta(a, b))",
       {"f64[9]:2..9", "f64[4,1]:1..9"}},
      {"(torch.special_airy_ai(a), torch.special_bessel_y1(a), torch.special_modified_bessel_k0(a))",
       {"f32[50]:-3..6"}},
      {"(torch.special_shifted_chebyshev_polynomial_w(a, b), torch.special_laguerre_polynomial_l(a, 3))",
       {"f64[9]", "i64[4,1]:-1..9"}},
  });
}

TEST(Activations, TakeAllTheirArguments) {
  for (const std::string& x : {kFloats, kHalves}) {
    expect_matches_torch({
        {"(torch.elu(a, 0.5), torch.celu(a, 2.0), torch.selu(a), torch.mish(a))", {x}},
        {"(torch.softplus(a, 3.0, 1.0), torch.leaky_relu(a, 2.5), torch.rrelu(a))", {x}},
        {"(torch.gelu(a, approximate='tanh'), torch.log_sigmoid(a * 100))", {x}},
        {"(torch.threshold(a, 0.5, 9), a.hardshrink(0.3), torch.softshrink(a, 0.3))", {x}},
        {"(torch.prelu(a, a[0]), torch.prelu(a, a[0, :1]), torch.glu(a[:, 1:]))", {x}},
    });
  }
}

TEST(FakeQuantization, RoundsAndSaturates) {
  expect_matches_torch({
      {"torch.fake_quantize_per_tensor_affine(a, 0.02, 3, -64, 63)", {kFloats}},
      {"torch.fake_quantize_per_tensor_affine_cachemask(a, 0.02, 100, 0, 127)", {kFloats}},
      {"torch.fake_quantize_per_tensor_affine(a, b, c, 0, 15)", {kFloats, "f32[1]:0.1..0.2", "i32[1]:5..9"}},
      {"torch.fake_quantize_per_channel_affine(a, b, c, 1, 0, 15)", {"f32[n=2,3,4]", "f32[3]:0.1..0.2", "i32[3]:5..9"}},
      {"torch.fake_quantize_per_channel_affine(a, b, c, 0, 0, 15)", {"f32[3,9]", "f32[3]:0.1..0.2", "f32[3]:5..9"}},
  });
}

TEST(ComplexNumbers, ComposeFromTheirParts) {
  expect_matches_torch({
      {"(a + b, a * b, a / b, b / a, a.sub(b, alpha=2j), -a, a.conj() * 2, a ** 2, a ** b)", {kComplex, "c64[9]"}},
      {"(a * b, a.abs(), a.angle(), a.sgn(), torch.polar(b.abs(), b), torch.where(b > 0, a, b), a == a)",
       {kComplex, kRow}},
      {"(a.exp(), a.expm1(), a.log(), a.log1p(), a.sqrt(), a.rsqrt(), a.sigmoid(), a.reciprocal())", {"c128[40]"}},
      {"(a.sin(), a.cos(), a.tan(), a.sinh(), a.cosh(), a.tanh())", {"c128[40]"}},
      {"(a.asin(), a.acos(), a.atan(), a.asinh(), a.acosh(), a.atanh())", {"c128[40]"}},
      {"(a.sum(0), a.mean(), a.prod(1), a.cumsum(-1), a.cumprod(0), a.var(1), torch.linalg_vector_norm(a))",
       {kComplex}},
      {"(a * 1e30) / (b * 1e30)", {kComplex, kComplex}},
  });
}

}  // namespace
}  // namespace lockstep

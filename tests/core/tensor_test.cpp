#include "core/tensors/tensor.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include "core/tensors/element.h"
#include "tests/support/native_models.h"

namespace lockstep {
namespace {

/// Every value reads back as itself, and each midpoint between neighbours goes to the even one.
template <typename Half>
void expect_exact_rounding() {
  const auto value_of = [](uint16_t bits) -> double { return static_cast<float>(std::bit_cast<Half>(bits)); };
  for (uint16_t bits = 0; std::isfinite(value_of(bits + 1)); ++bits) {
    const double middle = (value_of(bits) + value_of(bits + 1)) / 2;
    ASSERT_EQ(Half(-value_of(bits)).bits, bits | 0x8000);
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0)).bits, bits);
    ASSERT_EQ(Half(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Half(1e300)), INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(NAN))));
}

TEST(Element, Float16RoundsToNearestEven) {
  expect_exact_rounding<Float16>();
  EXPECT_EQ(Float16(1.0).bits, 0x3C00);
  EXPECT_EQ(round_to(DType::F16, 65519), 65504);
  EXPECT_EQ(round_to(DType::F16, 65520), INFINITY);
}

TEST(Element, BFloat16RoundsToNearestEven) {
  expect_exact_rounding<BFloat16>();
  EXPECT_EQ(BFloat16(1.0).bits, 0x3F80);
}

TEST(Tensor, ConvertsAsPyTorchDoes) {
  EXPECT_EQ(floats({-1.9, 2.9, 300}).to(DType::U8).integers(), (Dims{255, 2, 44}));
  EXPECT_EQ(floats({0, 0.25, NAN}).to(DType::Bool).integers(), (Dims{0, 1, 1}));
  EXPECT_EQ(Tensor::from_integers(DType::I64, {1}, {INT64_MAX}).to(DType::U64).integers(), Dims{INT64_MAX});
  const Tensor parts = floats({0, 2, 3, 4});
  const Tensor complex(DType::C64, {2}, parts.data());
  EXPECT_EQ(complex.reals(), (std::vector<double>{0, 3}));
  EXPECT_EQ(complex.to(DType::Bool).integers(), (Dims{1, 1}));
}

TEST(Tensor, RefusesAbsurdSizes) {
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "too large", [] { Tensor(DType::F32, {1 << 30, 1 << 30, 1 << 30}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "too large", [] { Tensor(DType::F32, {1 << 30, 1 << 20}); }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "negative", [] { Tensor(DType::F32, {-1}); }));
}

TEST(Text, SpellsOutWhatATerminalWouldActOn) {
  EXPECT_EQ(printable("modèle\x1b[2J\n\xff"), "modèle\\x1b[2J\\x0a\\xff");
  EXPECT_EQ(format_text("{} and {}", "{}", Dims{1, 2}), "{} and [1,2]");
}

}  // namespace
}  // namespace lockstep

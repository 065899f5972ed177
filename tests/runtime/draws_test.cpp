#include "runtime/random/draws.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/random/ops.h"
#include "runtime/random/philox.h"

namespace lockstep {
namespace {

using ops::RandomAttributes;
using enum RandomAttributes::Distribution;

std::vector<double> draw(Draws& draws, const RandomAttributes& attributes, const Tensor& first = {},
                         const Tensor& second = {}) {
  Graph graph;
  const auto operand = [&](const Tensor& tensor) { return tensor ? graph.constant(tensor) : Value(); };
  const Value drawn = ops::random(graph, operand(first), operand(second), attributes);
  const Tensor output(drawn.dtype(), drawn.dims());
  draws.draw(*drawn.producer(), {first, second}, output);
  return output.reals();
}

/// What PyTorch 2.13 gives after `manual_seed(7)`.
struct Recorded {
  RandomAttributes attributes;
  std::array<double, 3> first_second_last;
  /// Its next `randint(1000)`, which tells how far the stream has moved.
  double next;
  double tolerance = 0;
};

TEST(SeededDraws, FollowPyTorchsCpuStream) {
  const std::vector<Recorded> recordings = {
      {{Uniform, {5}, DType::F16, {0, 1}}, {0.53515625, 0.1988525390625, 0.2327880859375}, 347},
      {{Uniform, {5}, DType::BF16, {0, 1}}, {0.53515625, 0.19921875, 0.232421875}, 347},
      {{Uniform, {5}, DType::F32, {0, 1}}, {0.5349225401878357, 0.19880318641662598, 0.23276156187057495}, 347},
      {{Uniform, {5}, DType::F64, {0, 1}}, {0.279380429906404, 0.27369371365176565, 0.9225293674529872}, 158},
      {{Normal, {5}, DType::F32, {0, 1}}, {-0.146795094, 0.786141276, 1.690790176}, 8, 1e-6},
      {{Normal, {21}, DType::F16, {0, 1}}, {-0.8203125, 0.395751953125, -1.359375}, 116, 1e-3},
      {{Normal, {21}, DType::F32, {0, 1}}, {-0.820134521, 0.395631164, 1.095580459}, 727, 1e-6},
      {{Normal, {21}, DType::F64, {0, 1}}, {0.06626753966449943, 0.04699155524392409, 0.5090420296776137}, 887, 1e-14},
      {{Integer, {5}, DType::I64, {-3, (1 << 28) - 5}}, {59306157, 171107524, 3905095}, 347},
      {{Integer, {5}, DType::I64, {0, (1 << 28) - 1}}, {171107524, 27798006, 249162937}, 158},
      {{Permutation, {10}, DType::I64}, {5, 0, 2}, 761},
      {{Uniform, {3, 7}, DType::F32, {0, 1}, {1, 0}},
       {0.5349225401878357, 0.6568902730941772, 0.8828775882720947},
       840},
      {{Normal, {3, 7}, DType::F32, {0, 1}, {1, 0}}, {-0.146795094, -1.114344001, 1.779155016}, 352, 1e-6},
  };
  for (size_t i = 0; i < recordings.size(); ++i) {
    SCOPED_TRACE(i);
    const auto& [attributes, expected, next, tolerance] = recordings[i];
    const auto draws = seeded_draws(7);
    const std::vector<double> drawn = draw(*draws, attributes);
    EXPECT_NEAR(drawn[0], expected[0], tolerance);
    EXPECT_NEAR(drawn[1], expected[1], tolerance);
    EXPECT_NEAR(drawn.back(), expected[2], tolerance);
    EXPECT_EQ(draw(*draws, {Integer, {}, DType::I64, {0, 999}}).front(), next);
  }
}

TEST(SeededDraws, FollowPyTorchsCudaStream) {
  const std::vector<double> expected = {0.98352832, 0.24216245, 0.78717530, 0.09807271, 0.63169706, 0.24216688};
  const auto draws = seeded_draws(10, RandomStream::Philox);
  const std::vector<double> drawn = draw(*draws, {Uniform, {2, 3}, DType::F32, {0, 1}});
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(drawn[i], expected[i], 1e-8);
  EXPECT_NE(draw(*draws, {Uniform, {2, 3}, DType::F32, {0, 1}}), drawn);
}

TEST(SeededDraws, FollowPyTorchsNormalsAndIntegersOnCuda) {
  const std::vector<double> expected = {0.19401880, 2.16137362, -0.17205022, 0.84906012, -1.92439902};
  const std::vector<double> drawn = draw(*seeded_draws(42, RandomStream::Philox), {Normal, {5}, DType::F32, {0, 1}});
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(drawn[i], expected[i], 2e-6);
  EXPECT_EQ(draw(*seeded_draws(42, RandomStream::Philox), {Integer, {5}, DType::I64, {2, 9}}),
            (std::vector<double>{5, 3, 8, 4, 3}));
}

TEST(Philox, GivesItsAuthorsKnownAnswer) {
  EXPECT_EQ(philox(0, 0, 0), (PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
}

/// A distribution, whose operands have these rows, with one value of its distribution function.
struct Law {
  RandomAttributes::Distribution distribution;
  std::vector<Expr> parameters;
  std::vector<std::vector<double>> operands;
  double point;
  double chance_of_at_most;
};

Tensor repeated_row(const std::vector<double>& row, int64_t rows) {
  std::vector<double> elements;
  for (int64_t i = 0; i < rows; ++i) elements.insert(elements.end(), row.begin(), row.end());
  return Tensor::from_reals(DType::F64, {rows, std::ssize(row)}, elements);
}

/// The share of the first column's draws that are at most the law's point.
double observed_chance(const Law& law, Draws& draws, int64_t rows) {
  std::vector<Tensor> operands(2);
  for (size_t i = 0; i < law.operands.size(); ++i) operands[i] = repeated_row(law.operands[i], rows);
  const int64_t columns = operands[0] ? operands[0].dim(1) : 1;
  const auto drawn =
      draw(draws, {law.distribution, {rows, columns}, DType::F64, law.parameters}, operands[0], operands[1]);
  double count = 0;
  for (int64_t row = 0; row < rows; ++row) count += drawn[row * columns] <= law.point ? 1 : 0;
  return count / static_cast<double>(rows);
}

TEST(SeededDraws, HaveTheirDistributions) {
  using std::numbers::e;
  constexpr int64_t kRows = 20000;
  constexpr double kWithinOneDeviation = 0.841344746;
  const std::vector<Law> laws = {
      {Uniform, {-1, 3}, {}, 0, 0.25},
      {Normal, {1, 2}, {}, 3, kWithinOneDeviation},
      {LogNormal, {1, 2}, {}, e * e * e, kWithinOneDeviation},
      {Integer, {2, 6}, {}, 3, 0.4},
      {Exponential, {2}, {}, 0.5, 1 - 1 / e},
      {Cauchy, {1, 2}, {}, 3, 0.75},
      {Geometric, {0.25}, {}, 2, 0.4375},
      {Bernoulli, {0.3}, {}, 0, 0.7},
      {Bernoulli, {}, {{0.3}}, 0, 0.7},
      {Poisson, {}, {{2}}, 1, 3 / (e * e)},
      {Gamma, {}, {{2}}, 1, 1 - 2 / e},
      {Dirichlet, {}, {{2, 1}}, 0.5, 0.25},
      {Binomial, {}, {{3}, {0.25}}, 1, 0.84375},
      {Categorical, {}, {{1, 2, 5}}, 1, 0.375},
      {Leak, {0.1, 0.5}, {{-1}}, 0.2, 0.25},
  };
  for (const RandomStream stream : {RandomStream::Mt19937, RandomStream::Philox}) {
    const auto draws = seeded_draws(1, stream);
    for (const Law& law : laws) {
      const double p = law.chance_of_at_most;
      const double standard_error = std::sqrt(p * (1 - p) / kRows);
      EXPECT_NEAR(observed_chance(law, *draws, kRows), p, 4 * standard_error) << static_cast<int>(law.distribution);
    }
  }
}

TEST(SeededDraws, NeverReachTheUpperBound) {
  const auto draws = seeded_draws(0);
  const std::vector<double> drawn = draw(*draws, {Uniform, {10000}, DType::BF16, {0, 1}});
  EXPECT_LT(*std::max_element(drawn.begin(), drawn.end()), 1);
}

TEST(SeededDraws, RefuseImpossibleParameters) {
  const auto draws = seeded_draws(0);
  const Tensor zeros = Tensor::zeros(DType::F32, {2});
  EXPECT_THROW(draw(*draws, {Uniform, {2}, DType::F32, {1, 0}}), Error);
  EXPECT_THROW(draw(*draws, {Normal, {2}, DType::F32, {0, -1}}), Error);
  EXPECT_THROW(draw(*draws, {Integer, {2}, DType::I64, {1, 0}}), Error);
  EXPECT_THROW(draw(*draws, {Gamma, {2}, DType::F32}, zeros), Error);
  EXPECT_THROW(draw(*draws, {Categorical, {1}, DType::I64}, zeros), Error);
}

}  // namespace
}  // namespace lockstep

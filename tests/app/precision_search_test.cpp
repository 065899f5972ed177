#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "app/precision/rounding.h"
#include "app/precision/search.h"

// tests/cli/test_precision.py converts whole models.
namespace lockstep::precision {
namespace {

/// Items whose noise adds up, and a budget for the sum.
struct Sum {
  std::vector<double> noises;
  double budget = 0;
  int experiments = 0;

  std::vector<size_t> kept() {
    const auto noise_of = [&](const std::vector<size_t>& items) {
      ++experiments;
      return std::transform_reduce(items.begin(), items.end(), 0.0, std::plus(), [&](size_t i) { return noises[i]; });
    };
    const auto suffices = [&](const std::vector<size_t>& wide) {
      std::vector<size_t> rest;
      for (size_t i = 0; i < noises.size(); ++i) {
        if (std::ranges::count(wide, i) == 0) rest.push_back(i);
      }
      return noise_of(rest) <= budget;
    };
    std::vector<size_t> items;
    for (const Kept& entry : fewest_to_keep(noises.size(), {noise_of, suffices})) items.push_back(entry.item);
    return items;
  }
};

TEST(PrecisionSearch, KeepsAsFewAsTheBestChoiceDoes) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> noise(0, 2);
  for (int round = 0; round < 200; ++round) {
    Sum sum{std::vector<double>(1 + (random() % 40))};
    std::ranges::generate(sum.noises, [&] { return noise(random); });
    sum.budget = noise(random) * 10;
    std::vector<double> sorted = sum.noises;
    std::ranges::sort(sorted);
    std::partial_sum(sorted.begin(), sorted.end(), sorted.begin());
    EXPECT_EQ(std::ssize(sum.kept()), sorted.end() - std::ranges::upper_bound(sorted, sum.budget)) << round;
  }
}

TEST(PrecisionSearch, FindsAFewAmongManyInFewExperiments) {
  Sum sum{std::vector<double>(500, 1e-3), 1};
  sum.noises[321] = 5;
  sum.noises[17] = HUGE_VAL;
  EXPECT_EQ(sum.kept(), (std::vector<size_t>{17, 321}));
  EXPECT_LT(sum.experiments, 45);
}

TEST(PrecisionRounding, KeepsTheMeanOutputOfARow) {
  // Plain rounding would take all but the first weight down by 0.4 steps, and their sum by 40.
  std::vector<double> row(101, 3.4);
  row[0] = 127;
  const Weights weights{Tensor::from_reals(DType::F32, {1, 101}, row), std::vector(101, 1.0), std::vector(101, 0.1)};
  const Codes codes = rounded_to_int8(weights, cpu::Threads(1));
  const std::vector<int64_t> values = codes.codes.integers();
  EXPECT_EQ(codes.scale.reals(), std::vector{1.0});
  EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0), 467, 1);
  EXPECT_EQ(std::ranges::count(values, 3) + std::ranges::count(values, 4), 100);
}

TEST(PrecisionRounding, PacksBlocksOfFourBitsAndSurvivesZeros) {
  std::vector<double> row(kInt4Block + 2, 0);
  for (int i = 0; i < kInt4Block; ++i) row[i] = ((i % 16) - 3) * 0.5;
  const Codes codes = rounded_to_int4({Tensor::from_reals(DType::F16, {1, kInt4Block + 2}, row)}, cpu::Threads(1));
  EXPECT_EQ(codes.scale.reals().front(), 0.5);
  EXPECT_GT(codes.scale.reals().back(), 0);
  EXPECT_EQ(codes.zero_point.integers().front(), 3);
  EXPECT_EQ(codes.codes.integers().at(1), 0x32);
  EXPECT_EQ(codes.codes.integers().back(), codes.zero_point.integers().back() * 0x11);
}

}  // namespace
}  // namespace lockstep::precision

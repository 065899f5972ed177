#include "parity/verdict/judge.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>

#include "parity/verdict/statistics.h"
#include "tests/support/native_models.h"

namespace lockstep::parity {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor made_of(DType dtype, int64_t count, const std::function<double(int)>& element) {
  std::vector<double> values;
  for (int i = 0; i < count; ++i) values.push_back(element(i));
  return Tensor::from_reals(dtype, {count}, values);
}

/// Values near 1 with an error of `size`, whose sign alternates.
Tensor off_by(double size, int64_t count = 64, DType dtype = DType::F32) {
  return made_of(dtype, count, [=](int i) { return 1 + (i / 1024.0) + (i % 2 == 0 ? size : -size); });
}

Rule with_float64(const Tensor& truth) {
  return {.float64_run = [truth](size_t /*trial*/) { return truth; }};
}

Verdict verdict_on(const Tensor& reference, const Tensor& other, const Rule& rule = {}) {
  return judge("y", {{reference, other}}, rule).report.verdict;
}

TEST(Judge, GivesEachVerdictWithoutAFloat64Run) {
  struct Row {
    const char* name;
    Tensor reference;
    Tensor other;
    Verdict verdict;
  };
  const int64_t beyond_doubles = int64_t{1} << 60;
  const std::vector<Row> rows = {
      {"equal", floats({1, kNan, kInfinity}), floats({1, kNan, kInfinity}), Verdict::Exact},
      {"within the tolerance", floats({1, 2}), floats({1.000005, 2}), Verdict::Close},
      {"outside it", floats({1, 2}), floats({1.00002, 2}), Verdict::Mismatch},
      {"tiny values against zeros", floats({1e-8, 2e-8}), floats({0, 0}), Verdict::Mismatch},
      {"tiny values, rounded", floats({1e-8, 2e-8}), floats({1.000001e-8, 2e-8}), Verdict::Close},
      {"a NaN on one side", floats({1, 2}), floats({1, kNan}), Verdict::Mismatch},
      {"the other infinity", floats({1, kInfinity}), floats({1, -kInfinity}), Verdict::Mismatch},
      {"all NaN", floats({kNan, kNan}), floats({kNan, kNan}), Verdict::Inconclusive},
      {"numbers for all NaN", floats({kNan}), floats({1}), Verdict::Mismatch},
      {"empty", floats({}), floats({}), Verdict::Inconclusive},
      {"another shape", floats({1, 2}), floats({1, 2}).reshaped({2, 1}), Verdict::Mismatch},
      {"another dtype", floats({1, 2}), floats({1, 2}).to(DType::F64), Verdict::Mismatch},
      {"integers that doubles would merge", Tensor::from_integers(DType::I64, {1}, {beyond_doubles}),
       Tensor::from_integers(DType::I64, {1}, {beyond_doubles + 1}), Verdict::Mismatch},
  };
  for (const Row& row : rows) EXPECT_EQ(verdict_on(row.reference, row.other), row.verdict) << row.name;
}

TEST(Judge, AllowsFourTimesTheReferencesOwnError) {
  const Rule rule = with_float64(off_by(0, 64, DType::F64));
  EXPECT_EQ(verdict_on(off_by(1e-4), off_by(-3.9e-4), rule), Verdict::Rounding);
  EXPECT_EQ(verdict_on(off_by(1e-4), off_by(-4.1e-4), rule), Verdict::Mismatch);
}

TEST(Judge, FindsAFaultWithinTheToleranceOnlyWhereItStaysInFloat64) {
  const auto judged = [](double error, const Tensor& others_float64, std::optional<Tolerance> tolerance = {}) {
    Rule rule = with_float64(off_by(0, 64, DType::F64));
    rule.others_float64_run = [&](size_t /*trial*/) { return others_float64; };
    rule.user_tolerance = tolerance;
    return judge("y", {{off_by(2.4e-7), off_by(error)}}, rule);
  };
  const auto wide = [](double error) { return off_by(error, 64, DType::F64); };
  EXPECT_EQ(judged(3e-6, wide(3e-6)).report.verdict, Verdict::Mismatch);
  EXPECT_EQ(judged(3e-6, wide(0)).report.verdict, Verdict::Close) << "coarse rounding";
  EXPECT_EQ(judged(3e-6, wide(0.5)).report.verdict, Verdict::Close) << "a near tie in float64";
  EXPECT_EQ(judged(1.5e-6, wide(1.5e-6)).report.verdict, Verdict::Close) << "too small to tell";
  EXPECT_EQ(judged(3e-6, wide(3e-6), Tolerance{.atol = 1e-5}).report.verdict, Verdict::Close) << "the user's rule";

  const Judgement unaccounted = judged(3e-6, Tensor());
  EXPECT_EQ(unaccounted.report.verdict, Verdict::Close);
  EXPECT_TRUE(unaccounted.is_suspect);
  EXPECT_FALSE(judged(3e-6, wide(0)).is_suspect);
}

TEST(Judge, LetsNoSingleElementHideInTheMean) {
  const Tensor other = off_by(-1e-4, 1000);
  other.data<float>()[7] += 2e-3F;
  const OutputReport report =
      judge("y", {{off_by(1e-4, 1000), other}}, with_float64(off_by(0, 1000, DType::F64))).report;
  EXPECT_LT(report.yardstick.value().ratio, 2);
  EXPECT_EQ(report.verdict, Verdict::Mismatch);
  EXPECT_EQ(report.statistics.max_abs.index, Dims{7});
}

TEST(Judge, LetsNoSmallValueHideBehindALargeOnesRounding) {
  const auto mixed = [](DType dtype, double large_error, double small_error) {
    return made_of(dtype, 128, [=](int i) { return i < 64 ? 1e6 + large_error : 1 + (i == 100 ? small_error : 0); });
  };
  const Rule rule = with_float64(mixed(DType::F64, 0, 0));
  EXPECT_EQ(verdict_on(mixed(DType::F32, 4, 0), mixed(DType::F32, -4, 0), rule), Verdict::Rounding);
  EXPECT_EQ(verdict_on(mixed(DType::F32, 4, 0), mixed(DType::F32, -4, 0.5), rule), Verdict::Mismatch);
}

TEST(Judge, PoolsTrialsUntilThereAreEnoughValues) {
  const Rule rule = with_float64(off_by(0, 1, DType::F64));
  // In the first trial the reference happens to be nearly exact.
  std::vector<Compared> trials = {{off_by(1e-6, 1), off_by(1e-4, 1)}};
  EXPECT_TRUE(judge("y", trials, rule).needs_more_values);
  trials.resize(32, {off_by(1e-4, 1), off_by(-1e-4, 1)});
  const Judgement pooled = judge("y", trials, rule);
  EXPECT_FALSE(pooled.needs_more_values);
  EXPECT_EQ(pooled.report.verdict, Verdict::Rounding);
}

TEST(Judge, TakesTheUsersToleranceAsTheOnlyRule) {
  Rule rule = with_float64(off_by(0, 64, DType::F64));
  rule.user_tolerance = {.atol = 1e-5, .from_user = true};
  const OutputReport report = judge("y", {{off_by(1e-4), off_by(-1e-4)}}, rule).report;
  EXPECT_EQ(report.verdict, Verdict::Mismatch);
  EXPECT_NE(report.reason.find("by rounding alone"), std::string::npos);
  EXPECT_EQ(verdict_on(floats({1e-8}), floats({0}), rule), Verdict::Close);
}

TEST(Judge, TrustsTheOtherSidesFloat64RunOnlyWhereTheReferenceIsNearIt) {
  Rule rule = with_float64(off_by(0, 64, DType::F64));
  rule.float64_is_others = true;
  EXPECT_EQ(verdict_on(off_by(1e-4), off_by(-1e-4), rule), Verdict::Rounding);
  EXPECT_EQ(verdict_on(off_by(1e-3), off_by(-1e-6), rule), Verdict::Mismatch);
}

TEST(Judge, FindsNothingInValuesThatAreAllRounding) {
  Rule rule = with_float64(Tensor::zeros(DType::F64, {64}));
  const auto noise = [](double size) { return made_of(DType::F32, 64, [=](int i) { return size * std::sin(i); }); };
  EXPECT_EQ(verdict_on(noise(1e-9), noise(-1e-9), rule), Verdict::Inconclusive);
  rule.noise_floor = 1e-7;
  EXPECT_EQ(verdict_on(noise(1e-9), noise(-2e-8), rule), Verdict::Rounding);
  EXPECT_EQ(verdict_on(noise(1e-9), noise(1e-5), rule), Verdict::Mismatch);
}

TEST(Judge, DoesNotCallATrialOfNoiseClose) {
  const Rule rule = {.float64_run = [](size_t trial) {
    return trial == 0 ? off_by(0, 64, DType::F64) : Tensor::zeros(DType::F64, {64});
  }};
  const auto noise = [](double size) { return made_of(DType::F32, 64, [=](int i) { return size * std::sin(i); }); };
  const Judgement judgement = judge("y", {{off_by(0), off_by(2e-7)}, {noise(1e-9), noise(-1e-9)}}, rule);
  EXPECT_EQ(judgement.report.verdict, Verdict::Rounding);
  EXPECT_EQ(judgement.doubtful_trials, std::vector<size_t>{1});
}

TEST(Judge, GoesByTheTrialsThatShowSomething) {
  const Compared blank{floats({kNan}), floats({kNan})};
  EXPECT_EQ(judge("y", {blank, {floats({1}), floats({1})}}, {}).report.verdict, Verdict::Exact);
  EXPECT_EQ(judge("y", {blank, {floats({1}), floats({2})}}, {}).failing_trials, std::vector<size_t>{1});
}

TEST(Statistics, MeasureEachKindOfError) {
  StatisticsSum sum;
  sum.add(2, floats({4, 1, 0.25, 3}).reshaped({2, 2}), floats({3, 1, 0.5, 0}).reshaped({2, 2}), {.atol = 0.5});
  const Statistics statistics = sum.result();
  EXPECT_EQ(statistics.max_abs.error, 3);
  EXPECT_EQ(statistics.max_abs.index, (Dims{1, 1}));
  EXPECT_EQ(statistics.max_abs.trial, 2);
  EXPECT_EQ(statistics.max_rel.index, (Dims{1, 0}));
  EXPECT_EQ(statistics.max_ulp, 3 << 22);
  EXPECT_EQ(statistics.outside, 2);
  EXPECT_EQ(statistics.top1_agreeing, 1);
  EXPECT_NEAR(statistics.cosine, 13.125 / std::sqrt(26.0625 * 10.25), 1e-12);
}

TEST(Statistics, AcceptAnyOrderOfEqualValuesAndNoOther) {
  const auto indices = [](const std::vector<int64_t>& values) {
    return Tensor::from_integers(DType::I64, {2}, values);
  };
  const Tensor sorted = floats({5, 9, 5, 1, 5});
  EXPECT_TRUE(same_up_to_ties(sorted, indices({1, 0}), indices({1, 4})));
  EXPECT_FALSE(same_up_to_ties(sorted, indices({1, 0}), indices({1, 3})));
  EXPECT_FALSE(same_up_to_ties(sorted, indices({0, 2}), indices({2, 2})));
  EXPECT_FALSE(same_up_to_ties(sorted, indices({1, 0}), indices({1, 5})));
}

}  // namespace
}  // namespace lockstep::parity

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <functional>
#include <limits>
#include <regex>

#include "parity/verdict/decide.h"
#include "parity/verdict/measure.h"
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

/// What the runs of a reference gave, and the other side's in float64.
struct Runs {
  Tensor float64;
  std::vector<Tensor> noisy;
  Tensor others_float64;
  Spread::Source source;
};

Sample measured(const Tensor& reference, const Tensor& other, const Runs& runs, const Policy& policy = {}) {
  Sample sample = sample_of({reference, other}, 0, policy);
  Spread spread(reference, reference, runs.float64, runs.source);
  for (const Tensor& run : runs.noisy) {
    for (const Noise kind : {Noise::Strict, Noise::Lenient}) spread.add(kind, run);
  }
  sample.rounding = spread.measure({other, runs.others_float64, sample.tolerance}, policy);
  return sample;
}

/// The rule that decides on a model with one output.
std::string rule_on(const std::vector<Sample>& samples, const Policy& policy = {}, Part part = Part::Output) {
  const Evidence evidence{.trials = 1,
                          .tensors = {{.part = part, .statistics = samples.back().statistics, .samples = samples}}};
  return std::string(decide(evidence, policy).model.rule);
}

std::string rule_on(const Tensor& reference, const Tensor& other, const Runs& runs) {
  return rule_on({measured(reference, other, runs)});
}

/// A reference whose error is `size`.
Runs rounding_by(double size, int64_t count = 64) { return {off_by(0, count, DType::F64), {off_by(-size, count)}}; }

TEST(Rules, GiveEachVerdictWithoutAYardstick) {
  struct Row {
    const char* name;
    Tensor reference;
    Tensor other;
    const char* rule;
  };
  const int64_t beyond_doubles = int64_t{1} << 60;
  const std::vector<Row> rows = {
      {"equal", floats({1, kNan, kInfinity}), floats({1, kNan, kInfinity}), "equal"},
      {"within the tolerance", floats({1, 2}), floats({1.000005, 2}), "within the tolerance"},
      {"just outside it", floats({1, 2}), floats({1.00002, 2}), "no yardstick"},
      {"far outside it", floats({1, 2}), floats({1.001, 2}), "beyond rounding"},
      {"tiny values against zeros", floats({1e-8, 2e-8}), floats({0, 0}), "beyond rounding"},
      {"tiny values, rounded", floats({1e-8, 2e-8}), floats({1.000001e-8, 2e-8}), "within the tolerance"},
      {"a NaN on one side", floats({1, 2}), floats({1, kNan}), "misplaced NaN"},
      {"the other infinity", floats({1, kInfinity}), floats({1, -kInfinity}), "misplaced NaN"},
      {"all NaN", floats({kNan, kNan}), floats({kNan, kNan}), "no values"},
      {"numbers for all NaN", floats({kNan}), floats({1}), "misplaced NaN"},
      {"empty", floats({}), floats({}), "no values"},
      {"another shape", floats({1, 2}), floats({1, 2}).reshaped({2, 1}), "different type"},
      {"another dtype", floats({1, 2}), floats({1, 2}).to(DType::F64), "different type"},
      {"integers that doubles would merge", Tensor::from_integers(DType::I64, {1}, {beyond_doubles}),
       Tensor::from_integers(DType::I64, {1}, {beyond_doubles + 1}), "beyond rounding"},
  };
  for (const Row& row : rows) EXPECT_EQ(rule_on({sample_of({row.reference, row.other}, 0, {})}), row.rule) << row.name;
}

TEST(Rules, AllowAFewSpreadsOfTheReferencesOwnRounding) {
  EXPECT_EQ(rule_on(off_by(1e-4), off_by(-3.9e-4), rounding_by(1e-4)), "explained by rounding");
  EXPECT_EQ(rule_on(off_by(1e-4), off_by(-4.1e-4), rounding_by(1e-4)), "beyond rounding");
}

TEST(Rules, FindAFaultWithinTheToleranceWhereItStaysInFloat64) {
  const auto rule_with = [](double error, double in_float64) {
    Runs runs = rounding_by(2.4e-7);
    runs.others_float64 = off_by(in_float64, 64, DType::F64);
    return rule_on(off_by(2.4e-7), off_by(error), runs);
  };
  EXPECT_EQ(rule_with(1.2e-6, 1.2e-6), "stays in float64");
  EXPECT_EQ(rule_with(9.9e-6, 0), "within the tolerance") << "coarse rounding";
  EXPECT_EQ(rule_with(4.8e-7, 0.5), "within the tolerance") << "a near tie in float64";
  EXPECT_EQ(rule_with(4.8e-7, 4.8e-7), "within the tolerance") << "constants that are rounded otherwise";
}

TEST(Rules, LetNoSingleElementHideInTheMean) {
  const Tensor other = off_by(-1e-4, 1000);
  other.data<float>()[7] += 2e-3F;
  const Sample sample = measured(off_by(1e-4, 1000), other, rounding_by(1e-4, 1000));
  EXPECT_LT(sample.rounding.value().strict.rms, 3);
  EXPECT_EQ(rule_on({sample}), "beyond rounding");
}

TEST(Rules, LetNoSmallValueHideBehindLargeOnes) {
  // The last is far below what the default tolerance would pass.
  for (const auto& [large, small] : {std::pair(1e9, 1.0), std::pair(1.0, 1e-8)}) {
    const auto mixed = [&](DType dtype, double error, double sign) {
      return made_of(dtype, 1000, [&](int i) { return (i == 0 ? sign * small : large) * (1 + error); });
    };
    const Runs runs{mixed(DType::F64, 0, 1), {mixed(DType::F32, 2e-7, 1)}};
    EXPECT_FALSE(is_mismatch(measured(mixed(DType::F32, -2e-7, 1), mixed(DType::F32, 2e-7, 1), runs), {}));
    EXPECT_EQ(rule_on(mixed(DType::F32, -2e-7, 1), mixed(DType::F32, 2e-7, -1), runs), "beyond rounding");
  }
}

TEST(Rules, LetAnIllConditionedElementPassAndExcuseNoOther) {
  const auto with_errors = [](double first, double second) {
    const Tensor tensor = off_by(1e-7);
    tensor.data<float>()[0] += static_cast<float>(first);
    tensor.data<float>()[1] += static_cast<float>(second);
    return tensor;
  };
  // By chance the reference itself is nearly exact there.
  const Runs runs{off_by(0, 64, DType::F64), {with_errors(0.01, 0)}};
  EXPECT_EQ(rule_on(with_errors(0, 0), with_errors(-0.02, 0), runs), "explained by rounding");
  EXPECT_EQ(rule_on(with_errors(0, 0), with_errors(0, 0.001), runs), "beyond rounding");
}

TEST(Rules, PassANanOnlyWhereARunOfTheReferenceHasIt) {
  const Tensor with_nan = off_by(1e-7);
  with_nan.data<float>()[3] = std::numeric_limits<float>::quiet_NaN();
  EXPECT_EQ(rule_on(off_by(1e-7), with_nan, rounding_by(1e-7)), "misplaced NaN");
  EXPECT_EQ(rule_on(off_by(1e-7), with_nan, {off_by(0, 64, DType::F64), {with_nan}}), "explained by rounding");
  const Tensor all_nan = made_of(DType::F32, 64, [](int) { return kNan; });
  EXPECT_EQ(rule_on(off_by(1e-7), all_nan, {off_by(0, 64, DType::F64), {all_nan}}), "misplaced NaN");
}

TEST(Rules, TakeTheUsersToleranceAsTheOnlyRule) {
  const Policy policy{.tolerance = Tolerance{.atol = 1e-5, .from_user = true}};
  const Sample sample = measured(off_by(1e-4), off_by(-1e-4), rounding_by(1e-4), policy);
  EXPECT_EQ(decide(sample, policy).rule, "outside the given tolerance");
  EXPECT_NE(decide(sample, policy).reason.find("by rounding alone"), std::string::npos);
  EXPECT_EQ(rule_on({sample_of({floats({1e-8}), floats({0})}, 0, policy)}, policy), "within the tolerance");
}

TEST(Rules, HoldEachOutputToABudget) {
  const auto rule_under = [](const Budget& budget, const Tensor& reference, const Tensor& other) {
    const Policy policy{.budget = budget};
    return rule_on({sample_of({reference, other}, 0, policy)}, policy);
  };
  // The error is a tenth of the signal, which is 20 dB, and the top-1 moves.
  const Tensor reference = floats({3, 3.2, 0});
  const Tensor other = floats({3.4386, 3.2, 0});
  EXPECT_EQ(rule_under({.sqnr = 19.9}, reference, other.to(DType::F64)), "within the budget");
  EXPECT_EQ(rule_under({.sqnr = 20.1}, reference, other), "budget missed");
  EXPECT_EQ(rule_under({.cosine = 0.997}, reference, other), "within the budget");
  EXPECT_EQ(rule_under({.cosine = 0.998}, reference, other), "budget missed");
  EXPECT_EQ(rule_under({.top1 = 0.5}, reference, other), "budget missed");
  EXPECT_EQ(rule_under({.top1 = 0.5}, reference.reshaped({1, 1, 1, 3}), other.reshaped({1, 1, 1, 3})), "no budget");
  const auto labels = [](int64_t last) { return Tensor::from_integers(DType::I64, {4}, {7, 8, 9, last}); };
  EXPECT_EQ(rule_under({.cosine = 0.5}, labels(1), labels(2)), "budget missed");
  EXPECT_EQ(rule_under({.top1 = 0.75}, labels(1), labels(2)), "within the budget");
}

TEST(Rules, TakeNoFloat64RunOfAGraphForTheReferencesOwn) {
  // It may share a fault with the other side, which would then look like the reference's error.
  Runs runs{off_by(0, 64, DType::F64), {off_by(1e-3 + 2e-7)}};
  runs.source.owns_float64 = false;
  EXPECT_EQ(rule_on(off_by(1e-3), off_by(0), runs), "beyond rounding");
}

TEST(Rules, GrantNoCoarseRoundingOnTheOtherSidesWord) {
  Runs runs = rounding_by(1e-3);
  runs.source.is_borrowed = true;
  EXPECT_EQ(rule_on(off_by(1e-3), off_by(-1e-3), runs), "no yardstick");
}

TEST(Rules, FindNothingInValuesThatAreAllRounding) {
  const auto noise = [](double size) { return made_of(DType::F32, 64, [=](int i) { return size * std::sin(i + 1); }); };
  const Runs runs{Tensor::zeros(DType::F64, {64}), {noise(1e-9)}};
  const Sample sample = measured(noise(1e-9), noise(-1e-9), runs);
  EXPECT_EQ(rule_on({sample}), "drowned in rounding");
  EXPECT_EQ(rule_on({sample}, {}, Part::Gradient), "explained by rounding") << "its terms cancel";
  EXPECT_EQ(rule_on({measured(noise(1e-9), noise(1e-5), runs)}, {}, Part::Gradient), "beyond rounding");
  EXPECT_EQ(rule_on({sample_of({off_by(0), off_by(2e-7)}, 0, {}), sample}), "explained by rounding");
}

TEST(Rules, GoByTheTrialsThatShowSomething) {
  const auto sample = [](double reference, double other) {
    return sample_of({floats({reference}), floats({other})}, 0, {});
  };
  EXPECT_EQ(rule_on({sample(kNan, kNan), sample(1, 1)}), "equal");
  EXPECT_EQ(rule_on({sample(kNan, kNan), sample(1, 2)}), "beyond rounding");
}

TEST(Rules, AreThoseOfTheManualInItsOrder) {
  std::ifstream page("docs/verdicts.md");
  const std::regex row(R"(\| `([^`]+)` \| `(mismatch|inconclusive|rounding|close|exact)` \|.*)");
  std::vector<std::string> listed;
  std::smatch match;
  for (std::string line; std::getline(page, line);) {
    if (std::regex_match(line, match, row)) listed.push_back(match[1]);
  }
  EXPECT_EQ(join(listed, ", "), join(rule_names(), ", "));
}

TEST(Statistics, MeasureEachKindOfError) {
  StatisticsSum sum;
  sum += StatisticsSum(2, floats({4, 1, 0.25, 3}).reshaped({2, 2}), floats({3, 1, 0.5, 0}).reshaped({2, 2}),
                       {.atol = 0.5});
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

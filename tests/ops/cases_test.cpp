#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "app/selftest.h"
#include "app/selftest/cases.h"
#include "ops/registry.h"

namespace lockstep {
namespace {

std::vector<std::string> tested_ops() {
  std::vector<std::string> names;
  for (const OpDef* op : ops::all_ops()) {
    if (op->family != "structure" || !op->control) names.push_back(op->name);
  }
  return names;
}

class OpCases : public testing::TestWithParam<std::string> {};

TEST_P(OpCases, HoldOnTheCpu) {
  const SelftestReport report = selftest({.device = make_cpu_device({}), .ops = {GetParam()}});
  EXPECT_GT(report.checks, 0);
  std::string failures;
  for (const auto& [op, name, dtype, message] : report.failures)
    failures += format_text("\n{} in {}: {}", name, dtype, message);
  EXPECT_TRUE(failures.empty()) << failures;
}

INSTANTIATE_TEST_SUITE_P(All, OpCases, testing::ValuesIn(tested_ops()), [](const auto& info) { return info.param; });

TEST(GradientRules, EachMeetsFiniteDifferences) {
  // Bits and draws have no differences to take, and the gradient of `redirect` is by design not that of its values.
  const std::set<std::string> exempt = {"bitcast", "random", "redirect"};
  for (const OpDef* op : ops::all_ops()) {
    if (op->gradient == nullptr || exempt.contains(op->name)) continue;
    const auto checks = [](const OpCase& row) {
      return row.check_gradient && row.error.empty() && row.covers(DType::F64);
    };
    EXPECT_TRUE(std::ranges::any_of(cases_of(op->name), checks)) << op->name;
  }
}

}  // namespace
}  // namespace lockstep

#include <gtest/gtest.h>

#include "app/selftest.h"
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

}  // namespace
}  // namespace lockstep

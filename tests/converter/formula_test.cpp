#include "converter/export/formula.h"

#include <gtest/gtest.h>

namespace lockstep::exported {
namespace {

/// The formula's value where the symbol s is 5 and the input x.0 has the shape [s,3].
std::string value_of(std::string_view text) {
  const Expr s = Expr::size_symbol("s", 5);
  const FormulaNames names{
      [&](const std::string& name) { return name == "s" ? std::optional(s) : std::nullopt; },
      [&](const std::string& path) { return path == "x.0" ? std::optional(Shape{s, 3}) : std::nullopt; }};
  const std::optional<Expr> formula = parse_formula(text, names);
  return formula ? to_string(*formula->example()) : "not understood";
}

TEST(ExportFormulas, ReadSympyAndPython) {
  const std::pair<std::string_view, std::string_view> rows[] = {
      {"Add(Mul(Integer(2), Symbol('s', positive=True, integer=True)), Integer(-1))", "9"},
      {"FloorDiv(Symbol('s', integer=True), Integer(2))", "2"},
      {"20 - s - 2*3", "9"},
      {"-s**2 // 2**1**3", "-13"},
      {"(-1) + L['x'][0].size()[0] % 3 == L['x'][0].stride()[1]", "true"},
      {"1 < s < 4", "false"},
      {"not s > 9 and (s == 1 or max(1, s, 3) >= math.trunc(2.5 * 2))", "true"},
      {"L['y'].size()[0] == 1", "not understood"},
      {"s ==", "not understood"},
      {"s s", "not understood"},
      {"Symbol('s'", "not understood"},
  };
  for (const auto& [text, value] : rows) EXPECT_EQ(value_of(text), value) << text;
  EXPECT_EQ(value_of(std::string(100'000, '(')), "not understood");
}

}  // namespace
}  // namespace lockstep::exported

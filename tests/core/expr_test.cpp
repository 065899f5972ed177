#include "core/sizes/expr.h"

#include <gtest/gtest.h>

#include <random>

#include "core/sizes/bindings.h"
#include "core/sizes/expr_node.h"
#include "tests/support/native_models.h"

namespace lockstep {
namespace {

const Expr n = Expr::size_symbol("n", 7);
const Expr m = Expr::size_symbol("m", 3);

TEST(Expr, HasOneFormForEqualPolynomials) {
  EXPECT_TRUE(identical(n + m - n, m));
  EXPECT_TRUE(identical(2 * (n + 1) * m, m * (2 * n + 2)));
  EXPECT_TRUE(identical(floor_div(n * m * 768, m * 12), 64 * n));
  EXPECT_TRUE(identical(floor_div((n - 1) * m, n - 1), m));
  EXPECT_TRUE(identical(floor_div(floor_div(n + 1, 2) + 1, 2), floor_div(n + 3, 4)));
  EXPECT_TRUE(mod(4 * n + 9, 4).is(1));
}

TEST(Expr, SettlesWhatHoldsAtAllSizes) {
  EXPECT_TRUE(provably(ge(n, 0)));
  EXPECT_TRUE(provably(le(min_of(n, m), n)));
  EXPECT_TRUE(identical(min_of(n, INT64_MAX), n));
  EXPECT_TRUE(identical(max_of(n, INT64_MIN), n));
  EXPECT_TRUE(identical(broadcast_size(min_of(n, 512), n), n));
  EXPECT_FALSE(identical(broadcast_size(min_of(n, m), n), n));
  EXPECT_FALSE(gt(n, 0).is_constant());
  EXPECT_FALSE(eq(n, 7).is_constant());
}

TEST(Expr, CarriesTheExample) {
  EXPECT_TRUE(floor_div(n, 2).example()->is(3));
  EXPECT_TRUE(to_int(apply(RealFunction::Floor, n * 0.6)).example()->is(4));
  EXPECT_FALSE((n + Expr::size_symbol("count")).example());
  EXPECT_TRUE(choose(eq(m, 3), 0, floor_div(n, m - 3)).example()->is(0));
}

TEST(Expr, FollowsPythonOnNegativeNumbers) {
  EXPECT_TRUE(floor_div(-7, 2).is(-4));
  EXPECT_TRUE(mod(-7, 2).is(1));
  EXPECT_TRUE(mod(7, -2).is(-1));
  EXPECT_TRUE(trunc_div(-7, 2).is(-3));
  EXPECT_TRUE(ceil_div(-7, 2).is(-3));
  EXPECT_TRUE(floor_div(1, 0.1).is(9));
}

TEST(Expr, RefusesOverflowAndDivisionByZero) {
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "overflows", [] { Expr(INT64_MAX) + 1; }));
  EXPECT_TRUE(throws_error(ExitCode::BadInput, "by zero", [] { floor_div(n, 0); }));
}

TEST(Expr, PrintsAsOneWouldWriteIt) {
  EXPECT_EQ(to_string(2 * n - 1), "2*n - 1");
  EXPECT_EQ(to_string(ne(floor_div(n + 1, 2), 4)), "(n + 1)//2 != 4");
}

/// Builds one random expression twice: on symbols, and on their values.
std::pair<Expr, Expr> random_pair(std::mt19937& random, const Bindings& values, int depth) {
  if (depth == 0) {
    const Expr leaf = std::array{n, m, n, Expr(static_cast<int>(random() % 13) - 4)}[random() % 4];
    return {leaf, values.substitute(leaf)};
  }
  const auto [a, a_value] = random_pair(random, values, depth - 1);
  const auto [b, b_value] = random_pair(random, values, static_cast<int>(random() % depth));
  constexpr std::array kOps = {ExprOp::Add, ExprOp::Add, ExprOp::Mul, ExprOp::FloorDiv, ExprOp::FloorDiv, ExprOp::Mod,
                               ExprOp::Min, ExprOp::Max, ExprOp::Eq,  ExprOp::Lt,       ExprOp::Le,       ExprOp::And};
  const ExprOp op = kOps[random() % kOps.size()];
  if (b_value.is(0) && (op == ExprOp::FloorDiv || op == ExprOp::Mod)) return {a - b, a_value - b_value};
  return {compose(op, {a, b}), compose(op, {a_value, b_value})};
}

TEST(Expr, SimplifyingNeverChangesAValue) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 4000; ++trial) {
    Bindings values;
    values.set("n", random() % 20);
    values.set("m", random() % 4);
    const auto [symbolic, direct] = random_pair(random, values, 4);
    ASSERT_EQ(values.substitute(symbolic).integer(), direct.integer())
        << to_string(symbolic) << " at n, m = " << to_string(values.substitute(Shape{n, m}));
  }
}

}  // namespace
}  // namespace lockstep

// Finite differences cannot judge an exclusive scan, which opens at -inf, nor inputs hundreds apart. Here the
// gradient rule meets its definition, summed term by term.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "ops/scan/ops.h"
#include "runtime/execution/interpreter.h"
#include "runtime/transforms/differentiate.h"

namespace lockstep {
namespace {

using Reals = std::vector<double>;

struct Derivatives {
  Reals first;
  /// The Hessian times a direction.
  Reals second;
};

/// The share of each element in result j, which is a softmax over the elements that it covers.
Reals shares_of(const Reals& x, size_t j, const ops::LogcumsumexpAttributes& mode) {
  const auto covers = [&](size_t i) { return i == j ? !mode.exclusive : (i > j) == mode.reverse; };
  Reals shares(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    if (!covers(i) || std::isinf(x[i])) continue;
    double total = 0;
    for (size_t k = 0; k < x.size(); ++k) total += covers(k) ? std::exp(x[k] - x[i]) : 0;
    shares[i] = 1 / total;
  }
  return shares;
}

Derivatives by_definition(const Reals& x, const Reals& upstream, const Reals& direction,
                          const ops::LogcumsumexpAttributes& mode) {
  Derivatives expected{Reals(x.size()), Reals(x.size())};
  for (size_t j = 0; j < x.size(); ++j) {
    const Reals shares = shares_of(x, j, mode);
    double mean_direction = 0;
    for (size_t i = 0; i < x.size(); ++i) mean_direction += shares[i] * direction[i];
    for (size_t i = 0; i < x.size(); ++i) {
      expected.first[i] += upstream[j] * shares[i];
      expected.second[i] += upstream[j] * shares[i] * (direction[i] - mean_direction);
    }
  }
  return expected;
}

Derivatives by_rule(const Reals& x, const Reals& upstream, const Reals& direction,
                    const ops::LogcumsumexpAttributes& mode) {
  Graph graph;
  const auto constant = [&](const Reals& values) {
    return graph.constant(Tensor::from_reals(DType::F64, {std::ssize(values)}, values));
  };
  const Value input = constant(x);
  const Value first = gradients_of({ops::logcumsumexp(input, mode)}, {constant(upstream)}, {input}).front();
  const Value second = gradients_of({first}, {constant(direction)}, {input}).front();
  return {evaluate_constant(first).reals(), evaluate_constant(second).reals()};
}

TEST(LogcumsumexpGradient, HoldsForMixedSignsAtAnySpreadInEveryMode) {
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  const Reals x = {kLowest, -900, -899, 0.5, kLowest, -1, 700, 701, 3, kLowest};
  const Reals upstream = {2, 1, -3, 0, 4, -1, 2, -2, 0.5, -1};
  const Reals direction = {1, -1, 2, 0.5, 1, -2, 1, 3, -1, 2};
  for (const bool exclusive : {false, true}) {
    for (const bool reverse : {false, true}) {
      SCOPED_TRACE(format_text("exclusive {}, reverse {}", exclusive, reverse));
      const ops::LogcumsumexpAttributes mode = {.exclusive = exclusive, .reverse = reverse};
      const Derivatives expected = by_definition(x, upstream, direction, mode);
      const Derivatives found = by_rule(x, upstream, direction, mode);
      for (size_t i = 0; i < x.size(); ++i) {
        EXPECT_NEAR(found.first[i], expected.first[i], 1e-11) << i;
        EXPECT_NEAR(found.second[i], expected.second[i], 1e-11) << i;
      }
    }
  }
}

}  // namespace
}  // namespace lockstep

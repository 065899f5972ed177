#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/sizes/expr_node.h"

// Sums, products and quotients, in the canonical form that expr_node.h describes.
namespace lockstep {
namespace {

using Type = Expr::Type;

bool both_constant(const Expr& a, const Expr& b) { return a.is_constant() && b.is_constant(); }

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw Error::bad_input("{} + {} overflows: a size is too large", a, b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw Error::bad_input("{} * {} overflows: a size is too large", a, b);
  return product;
}

int64_t floor_quotient(int64_t a, int64_t b) {
  if (b == 0) throw Error::bad_input("integer division of {} by zero", a);
  if (b == -1) return checked_mul(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floor_remainder(int64_t a, int64_t b) {
  if (b == 0) throw Error::bad_input("integer modulo of {} by zero", a);
  const int64_t remainder = b == -1 ? 0 : a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/// Positive, and 1 where an operand has no absolute value.
int64_t common_divisor(int64_t a, int64_t b) { return a == INT64_MIN || b == INT64_MIN ? 1 : std::gcd(a, b); }

/// A constant times factors that are neither constants nor products.
struct Term {
  int64_t coefficient = 1;
  std::vector<Expr> factors;

  bool is_like(const Term& other) const {
    return std::equal(factors.begin(), factors.end(), other.factors.begin(), other.factors.end(),
                      [](const Expr& a, const Expr& b) { return identical(a, b); });
  }
};

Term as_term(const Expr& expr) {
  Term term{.factors = operands_under(ExprOp::Mul, expr)};
  if (term.factors.front().is_constant()) {
    term.coefficient = term.factors.front().integer();
    term.factors.erase(term.factors.begin());
  }
  return term;
}

std::vector<Term> terms_of(const Expr& expr) {
  std::vector<Term> terms;
  for (const Expr& operand : operands_under(ExprOp::Add, expr)) terms.push_back(as_term(operand));
  return terms;
}

Expr sum_of(const std::vector<Term>& terms);

Expr product_of(Term term) {
  if (term.coefficient == 0 || term.factors.empty()) return term.coefficient;
  if (term.factors.size() == 1 && term.coefficient == 1) return term.factors.front();
  if (term.factors.size() == 1 && has_op(term.factors.front(), ExprOp::Add)) {
    std::vector<Term> scaled = terms_of(term.factors.front());
    for (Term& part : scaled) part.coefficient = checked_mul(part.coefficient, term.coefficient);
    return sum_of(scaled);
  }
  sort_by_hash(term.factors);
  if (term.coefficient != 1) term.factors.insert(term.factors.begin(), term.coefficient);
  return make_node(ExprOp::Mul, Type::Int, std::move(term.factors));
}

Expr sum_of(const std::vector<Term>& terms) {
  std::vector<Term> merged;
  int64_t constant = 0;
  for (const Term& term : terms) {
    const auto like = std::find_if(merged.begin(), merged.end(), [&](const Term& seen) { return seen.is_like(term); });
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (like == merged.end()) {
      merged.push_back(term);
    } else {
      like->coefficient = checked_add(like->coefficient, term.coefficient);
    }
  }
  std::vector<Expr> operands;
  for (Term& term : merged) {
    if (term.coefficient != 0) operands.push_back(product_of(std::move(term)));
  }
  sort_by_hash(operands);
  if (constant != 0 || operands.empty()) operands.emplace_back(constant);
  return operands.size() == 1 ? operands.front() : make_node(ExprOp::Add, Type::Int, std::move(operands));
}

/// Like `as_term`, but takes a sum's common constant out: 2*n + 2 is 2 times (n + 1).
Term factored(const Expr& expr) {
  if (!has_op(expr, ExprOp::Add)) return as_term(expr);
  std::vector<Term> terms = terms_of(expr);
  int64_t common = 0;
  for (const Term& term : terms) common = common_divisor(common, term.coefficient);
  if (common == 1) return {1, {expr}};
  for (Term& term : terms) term.coefficient /= common;
  return {common, {sum_of(terms)}};
}

/// Divides both by what they have in common.
void cancel(Term& dividend, Term& divisor) {
  const int64_t common = common_divisor(dividend.coefficient, divisor.coefficient);
  dividend.coefficient /= common;
  divisor.coefficient /= common;
  std::erase_if(divisor.factors, [&](const Expr& factor) {
    const auto match = std::find_if(dividend.factors.begin(), dividend.factors.end(),
                                    [&](const Expr& other) { return identical(factor, other); });
    if (match == dividend.factors.end()) return false;
    dividend.factors.erase(match);
    return true;
  });
}

/// `expr` as `divisor * whole + rest`, with as much as possible in `whole`.
std::pair<Expr, Expr> split_multiples(const Expr& expr, int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> rest;
  for (const Term& term : terms_of(expr)) {
    if (term.factors.empty()) {
      whole.push_back({floor_quotient(term.coefficient, divisor), {}});
      rest.push_back({floor_remainder(term.coefficient, divisor), {}});
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
    }
  }
  return {sum_of(whole), sum_of(rest)};
}

bool is_within(const Expr& expr, int64_t end) { return interval_of(expr).low >= 0 && interval_of(expr).high < end; }

Expr floor_div_by_positive(const Expr& dividend, int64_t divisor) {
  const auto [whole, rest] = split_multiples(dividend, divisor);
  if (is_within(rest, divisor)) return whole;
  // (x // c + k) // d is (x + c*k) // (c*d), which keeps a chain of strided layers one level deep.
  const std::vector<Expr> parts = operands_under(ExprOp::Add, rest);
  const Expr offset = parts.size() == 2 ? parts[1] : Expr(0);
  if (parts.size() <= 2 && offset.is_constant() && has_op(parts[0], ExprOp::FloorDiv)) {
    const Expr& inner = parts[0].node()->operands[1];
    if (inner.is_constant() && is_within(inner, INT32_MAX) && divisor < INT32_MAX) {
      return whole + floor_div(parts[0].node()->operands[0] + inner * offset, inner * divisor);
    }
  }
  return whole + make_node(ExprOp::FloorDiv, Type::Int, {rest, divisor});
}

double real_remainder(double a, double b) {
  const double remainder = std::fmod(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

Expr real_node(ExprOp op, const Expr& a, const Expr& b) { return make_node(op, Type::Real, {to_real(a), to_real(b)}); }

}  // namespace

Expr operator+(const Expr& a, const Expr& b) {
  if (either_is_real(a, b)) return both_constant(a, b) ? Expr(a.real() + b.real()) : real_node(ExprOp::Add, a, b);
  if (both_constant(a, b)) return checked_add(a.integer(), b.integer());
  if (a.is(0) || b.is(0)) return to_int(a.is(0) ? b : a);
  std::vector<Term> terms = terms_of(to_int(a));
  for (Term& term : terms_of(to_int(b))) terms.push_back(std::move(term));
  return sum_of(terms);
}

Expr operator*(const Expr& a, const Expr& b) {
  if (either_is_real(a, b)) {
    if (a.is(1) || b.is(1)) return to_real(a.is(1) ? b : a);
    return both_constant(a, b) ? Expr(a.real() * b.real()) : real_node(ExprOp::Mul, a, b);
  }
  if (both_constant(a, b)) return checked_mul(a.integer(), b.integer());
  if (a.is(1) || b.is(1)) return to_int(a.is(1) ? b : a);
  Term product = factored(to_int(a));
  const Term other = factored(to_int(b));
  product.coefficient = checked_mul(product.coefficient, other.coefficient);
  product.factors.insert(product.factors.end(), other.factors.begin(), other.factors.end());
  return product_of(std::move(product));
}

Expr operator-(const Expr& a) { return a * -1; }

Expr operator-(const Expr& a, const Expr& b) { return a + -b; }

Expr true_div(const Expr& a, const Expr& b) {
  if (b.is(1)) return to_real(a);
  return both_constant(a, b) ? Expr(a.real() / b.real()) : real_node(ExprOp::TrueDiv, a, b);
}

Expr floor_div(const Expr& a, const Expr& b) {
  if (either_is_real(a, b)) {
    if (!both_constant(a, b)) return real_node(ExprOp::FloorDiv, a, b);
    // Taking the remainder off first keeps 1 // 0.1 at 9, as in Python.
    return b.is(0) ? a.real() / b.real() : std::round((a.real() - real_remainder(a.real(), b.real())) / b.real());
  }
  if (both_constant(a, b)) return floor_quotient(a.integer(), b.integer());
  if (b.is(0)) throw Error::bad_input("integer division of {} by zero", a);
  Term dividend = factored(to_int(a));
  Term divisor = factored(to_int(b));
  cancel(dividend, divisor);
  const Expr top = product_of(std::move(dividend));
  const Expr bottom = product_of(std::move(divisor));
  if (both_constant(top, bottom)) return floor_div(top, bottom);
  if (bottom.is(1) || bottom.is(-1)) return top * bottom;
  if (bottom.is_constant() && bottom.integer() > 0) return floor_div_by_positive(top, bottom.integer());
  return make_node(ExprOp::FloorDiv, Type::Int, {top, bottom});
}

Expr ceil_div(const Expr& a, const Expr& b) {
  return !either_is_real(a, b) && interval_of(b).low > 0 ? floor_div(a - 1, b) + 1 : -floor_div(-a, b);
}

Expr trunc_div(const Expr& a, const Expr& b) {
  if (either_is_real(a, b)) {
    const Expr ratio = true_div(a, b);
    return choose(lt(ratio, 0), apply(RealFunction::Ceil, ratio), apply(RealFunction::Floor, ratio));
  }
  const Expr same_sign = (ge(a, 0) && ge(b, 0)) || (le(a, 0) && le(b, 0));
  return provably(same_sign) ? floor_div(a, b) : choose(same_sign, floor_div(a, b), ceil_div(a, b));
}

Expr mod(const Expr& a, const Expr& b) {
  if (either_is_real(a, b)) {
    return both_constant(a, b) ? Expr(real_remainder(a.real(), b.real())) : real_node(ExprOp::Mod, a, b);
  }
  if (both_constant(a, b)) return floor_remainder(a.integer(), b.integer());
  if (b.is(0)) throw Error::bad_input("integer modulo of {} by zero", a);
  if (b.is_constant() && b.integer() > 0) {
    const Expr rest = split_multiples(to_int(a), b.integer()).second;
    return is_within(rest, b.integer()) ? rest : make_node(ExprOp::Mod, Type::Int, {rest, to_int(b)});
  }
  if (identical(floor_div(a, b) * b, a)) return 0;
  return make_node(ExprOp::Mod, Type::Int, {to_int(a), to_int(b)});
}

Expr power(const Expr& base, const Expr& exponent) {
  if (either_is_real(base, exponent) || provably(lt(exponent, 0))) {
    if (both_constant(base, exponent)) return std::pow(base.real(), exponent.real());
    return real_node(ExprOp::Power, base, exponent);
  }
  if (exponent.is_constant() && (base.is_constant() || exponent.integer() <= 8)) {
    if (exponent.is(0)) return 1;
    const Expr half = power(base, exponent.integer() / 2);
    return half * half * (exponent.integer() % 2 == 1 ? base : Expr(1));
  }
  return make_node(ExprOp::Power, Type::Int, {to_int(base), to_int(exponent)});
}

}  // namespace lockstep

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/sizes/expr_node.h"

// Comparisons, choices and conversions.
namespace lockstep {
namespace {

using Type = Expr::Type;

bool contains(const std::vector<Expr>& list, const Expr& wanted) {
  return std::any_of(list.begin(), list.end(), [&](const Expr& item) { return identical(item, wanted); });
}

/// The operands of both under `op`, each once, in canonical order.
std::vector<Expr> united(ExprOp op, const Expr& a, const Expr& b) {
  std::vector<Expr> operands = operands_under(op, a);
  for (const Expr& operand : operands_under(op, b)) {
    if (!contains(operands, operand)) operands.push_back(operand);
  }
  sort_by_hash(operands);
  return operands;
}

Expr node_or_only(ExprOp op, Type type, std::vector<Expr> operands) {
  return operands.size() == 1 ? operands.front() : make_node(op, type, std::move(operands));
}

/// Slices use the ends of the integers for "no bound", and subtracting those would overflow.
bool has_huge_constant(const Expr& expr) {
  const Expr last = operands_under(ExprOp::Add, expr).back();
  return last.is_constant() && std::abs(last.real()) > 0x1p61;
}

/// Whether `a + gap <= b` at all sizes, for integers and a gap of 0 or 1.
bool always_below(const Expr& a, const Expr& b, int64_t gap) {
  const int64_t highest = interval_of(a).high;
  const int64_t lowest = interval_of(b).low;
  if (gap == 0 ? highest <= lowest : highest < lowest) return true;
  if (a.is_constant() || b.is_constant() || has_huge_constant(a) || has_huge_constant(b)) return false;
  if (interval_of(b - a).low >= gap) return true;
  const auto any_operand = [](const Expr& expr, ExprOp op, const auto& test) {
    return has_op(expr, op) && std::any_of(expr.node()->operands.begin(), expr.node()->operands.end(), test);
  };
  return any_operand(a, ExprOp::Min, [&](const Expr& part) { return interval_of(b - part).low >= gap; }) ||
         any_operand(b, ExprOp::Max, [&](const Expr& part) { return interval_of(part - a).low >= gap; });
}

Expr ordering(ExprOp op, const Expr& a, const Expr& b) {
  const bool strict = op == ExprOp::Lt;
  if (either_is_real(a, b)) {
    if (a.is_constant() && b.is_constant()) return strict ? a.real() < b.real() : a.real() <= b.real();
    return make_node(op, Type::Bool, {to_real(a), to_real(b)});
  }
  const Expr left = to_int(a);
  const Expr right = to_int(b);
  if (always_below(left, right, strict ? 1 : 0)) return true;
  if (always_below(right, left, strict ? 0 : 1)) return false;
  return make_node(op, Type::Bool, {left, right});
}

Expr extremum(ExprOp op, const Expr& a, const Expr& b) {
  const bool smallest = op == ExprOp::Min;
  if (either_is_real(a, b)) {
    if (!a.is_constant() || !b.is_constant()) return make_node(op, Type::Real, {to_real(a), to_real(b)});
    return smallest ? std::min(a.real(), b.real()) : std::max(a.real(), b.real());
  }
  const auto beats = [&](const Expr& x, const Expr& y) {
    return smallest ? always_below(x, y, 0) : always_below(y, x, 0);
  };
  if (beats(to_int(a), to_int(b))) return to_int(a);
  if (beats(to_int(b), to_int(a))) return to_int(b);
  std::vector<Expr> kept;
  for (const Expr& operand : united(op, to_int(a), to_int(b))) {
    if (std::any_of(kept.begin(), kept.end(), [&](const Expr& other) { return beats(other, operand); })) continue;
    std::erase_if(kept, [&](const Expr& other) { return beats(operand, other); });
    kept.push_back(operand);
  }
  return node_or_only(op, Type::Int, std::move(kept));
}

Expr junction(ExprOp op, const Expr& a, const Expr& b) {
  const bool decisive = op == ExprOp::Or;
  if (a.is_constant()) return a.truth() == decisive ? Expr(decisive) : to_bool(b);
  if (b.is_constant()) return b.truth() == decisive ? Expr(decisive) : to_bool(a);
  if (identical(to_bool(a), !b)) return decisive;
  return node_or_only(op, Type::Bool, united(op, to_bool(a), to_bool(b)));
}

double evaluate(RealFunction function, double x) {
  switch (function) {
    case RealFunction::Floor: return std::floor(x);
    case RealFunction::Ceil: return std::ceil(x);
    case RealFunction::Round: return std::nearbyint(x);
    case RealFunction::Float32: return static_cast<float>(x);
    case RealFunction::Sqrt: return std::sqrt(x);
    case RealFunction::Exp: return std::exp(x);
    case RealFunction::Log: return std::log(x);
    case RealFunction::Log2: return std::log2(x);
    case RealFunction::Log10: return std::log10(x);
    case RealFunction::Sin: return std::sin(x);
    case RealFunction::Cos: return std::cos(x);
    case RealFunction::Tanh: return std::tanh(x);
  }
  throw Error::internal("unknown function of sizes");
}

}  // namespace

Expr min_of(const Expr& a, const Expr& b) { return extremum(ExprOp::Min, a, b); }
Expr max_of(const Expr& a, const Expr& b) { return extremum(ExprOp::Max, a, b); }
Expr abs_of(const Expr& a) { return a.is_constant() && a.type() == Type::Real ? std::abs(a.real()) : max_of(a, -a); }

Expr broadcast_size(const Expr& a, const Expr& b) {
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  // `table[:n]` has min(n, length) rows, and wherever that broadcasts with n, the result is n.
  const std::vector<Expr> all = united(ExprOp::Broadcast, a, b);
  std::vector<Expr> sizes = all;
  std::erase_if(sizes, [&](const Expr& size) {
    const std::vector<Expr> bounds = operands_under(ExprOp::Min, size);
    const auto is_cut = [&](const Expr& whole, const Expr& limit) {
      return interval_of(limit).low >= 1 && contains(all, whole);
    };
    return bounds.size() == 2 && (is_cut(bounds[0], bounds[1]) || is_cut(bounds[1], bounds[0]));
  });
  return node_or_only(ExprOp::Broadcast, Type::Int, std::move(sizes));
}

Expr eq(const Expr& a, const Expr& b) {
  if (either_is_real(a, b)) {
    if (a.is_constant() && b.is_constant()) return a.real() == b.real();
    return make_node(ExprOp::Eq, Type::Bool, {to_real(a), to_real(b)});
  }
  if (a.is_constant() && b.is_constant()) return a.integer() == b.integer();
  if (identical(a, b)) return true;
  Expr left = to_int(a);
  Expr right = to_int(b);
  if (always_below(left, right, 1) || always_below(right, left, 1)) return false;
  if (left.is_constant() || (!right.is_constant() && right.hash() < left.hash())) std::swap(left, right);
  return make_node(ExprOp::Eq, Type::Bool, {left, right});
}

Expr ne(const Expr& a, const Expr& b) { return !eq(a, b); }
Expr lt(const Expr& a, const Expr& b) { return ordering(ExprOp::Lt, a, b); }
Expr le(const Expr& a, const Expr& b) { return ordering(ExprOp::Le, a, b); }
Expr gt(const Expr& a, const Expr& b) { return lt(b, a); }
Expr ge(const Expr& a, const Expr& b) { return le(b, a); }

Expr operator!(const Expr& a) {
  if (a.is_constant()) return !a.truth();
  if (a.type() != Type::Bool) return eq(a, 0);
  const std::vector<Expr>& operands = a.node()->operands;
  if (has_op(a, ExprOp::Not)) return operands[0];
  // Reals keep their "not", since NaN fails both ways.
  if (has_op(a, ExprOp::Lt) && operands[0].type() == Type::Int) return le(operands[1], operands[0]);
  if (has_op(a, ExprOp::Le) && operands[0].type() == Type::Int) return lt(operands[1], operands[0]);
  return make_node(ExprOp::Not, Type::Bool, {a});
}

Expr operator&&(const Expr& a, const Expr& b) { return junction(ExprOp::And, a, b); }
Expr operator||(const Expr& a, const Expr& b) { return junction(ExprOp::Or, a, b); }

Expr choose(const Expr& condition, const Expr& when_true, const Expr& when_false) {
  const Type type = std::max(when_true.type(), when_false.type());
  const auto convert = type == Type::Real ? to_real : type == Type::Int ? to_int : to_bool;
  if (condition.is_constant()) return convert(condition.truth() ? when_true : when_false);
  if (identical(when_true, when_false)) return when_true;
  if (type == Type::Bool && when_true.is_constant() && when_false.is_constant()) {
    return when_true.truth() ? to_bool(condition) : !condition;
  }
  return make_node(ExprOp::Choose, type, {to_bool(condition), convert(when_true), convert(when_false)});
}

Expr to_bool(const Expr& a) { return a.type() == Type::Bool ? a : ne(a, 0); }

Expr to_int(const Expr& a) {
  if (a.type() == Type::Int) return a;
  if (a.type() == Type::Bool) return a.is_constant() ? Expr(a.integer()) : choose(a, 1, 0);
  if (has_op(a, ExprOp::ToReal)) return a.node()->operands[0];
  if (!a.is_constant()) return make_node(ExprOp::ToInt, Type::Int, {a});
  if (!(a.real() >= -0x1p63 && a.real() < 0x1p63)) throw Error::bad_input("{} cannot be converted to an integer", a);
  return static_cast<int64_t>(a.real());
}

Expr to_real(const Expr& a) {
  if (a.type() == Type::Real) return a;
  return a.is_constant() ? Expr(a.real()) : make_node(ExprOp::ToReal, Type::Real, {to_int(a)});
}

Expr apply(RealFunction function, const Expr& a) {
  const Expr x = to_real(a);
  if (x.is_constant()) return evaluate(function, x.real());
  const auto op = static_cast<ExprOp>(static_cast<int>(ExprOp::Floor) + static_cast<int>(function));
  const bool is_whole = has_op(x, ExprOp::ToReal);
  if ((op <= ExprOp::Round && is_whole) || (op <= ExprOp::Float32 && has_op(x, op))) return x;
  return make_node(op, Type::Real, {x});
}

}  // namespace lockstep

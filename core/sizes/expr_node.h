#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/sizes/expr.h"

// The inside of a symbolic expression, for the code that simplifies, prints and stores one.
namespace lockstep {

enum class ExprOp : uint8_t {
  Symbol,
  Add,
  Mul,
  TrueDiv,
  FloorDiv,
  Mod,
  Power,
  Min,
  Max,
  Broadcast,
  Eq,
  Lt,
  Le,
  Not,
  And,
  Or,
  Choose,
  ToInt,
  ToReal,
  Floor,
  Ceil,
  Round,
  Float32,
  Sqrt,
  Exp,
  Log,
  Log2,
  Log10,
  Sin,
  Cos,
  Tanh,  // In the order of `RealFunction`.
};

/// The values that an integer expression can take, both ends included.
struct Interval {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

/// Integer sums and products are kept in one form: operands sorted by hash, like terms merged, a sum's
/// constant last, and a product's constant first. A product of sums is not multiplied out, so that
/// division can cancel its factors.
struct ExprNode {
  ExprOp op = ExprOp::Symbol;
  Expr::Type type = Expr::Type::Int;
  std::vector<Expr> operands;
  /// A symbol's.
  std::string name;
  Interval interval;
  std::optional<Expr> example;
  uint64_t hash = 0;
  int depth = 0;
};

inline bool has_op(const Expr& expr, ExprOp op) { return expr.node() != nullptr && expr.node()->op == op; }
inline bool either_is_real(const Expr& a, const Expr& b) {
  return a.type() == Expr::Type::Real || b.type() == Expr::Type::Real;
}

/// The operands of `expr` where it is an `op`, else `expr` alone.
std::vector<Expr> operands_under(ExprOp op, const Expr& expr);
void sort_by_hash(std::vector<Expr>& operands);

Interval interval_of(const Expr& expr);

/// A node as it is given, with nothing simplified.
Expr make_node(ExprOp op, Expr::Type type, std::vector<Expr> operands);

/// `op` on the operands, simplified. Throws bad input where their number is wrong.
Expr compose(ExprOp op, const std::vector<Expr>& operands);

/// "floor_div"
std::string_view name_of(ExprOp op);
std::optional<ExprOp> parse_expr_op(std::string_view name);

}  // namespace lockstep

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/sizes/expr_node.h"

// The table of operations on expressions: their names, how each is built, and how it is printed.
namespace lockstep {
namespace {

struct OpFacts {
  std::string_view name;
  Expr (*binary)(const Expr&, const Expr&) = nullptr;
  std::string_view infix;
  int precedence = 0;
};

constexpr std::array<OpFacts, static_cast<size_t>(ExprOp::Tanh) + 1> kOps = {{
    {"symbol"},
    {"add", operator+, " + ", 4},
    {"mul", operator*, "*", 5},
    {"true_div", true_div, "/", 5},
    {"floor_div", floor_div, "//", 5},
    {"mod", mod, "%", 5},
    {"power", power, "**", 6},
    {"min", min_of},
    {"max", max_of},
    {"broadcast", broadcast_size},
    {"eq", eq, " == ", 3},
    {"lt", lt, " < ", 3},
    {"le", le, " <= ", 3},
    {"not"},
    {"and", operator&&, " and ", 2},
    {"or", operator||, " or ", 1},
    {"choose"},
    {"int"},
    {"float"},
    {"floor"},
    {"ceil"},
    {"round"},
    {"float32"},
    {"sqrt"},
    {"exp"},
    {"log"},
    {"log2"},
    {"log10"},
    {"sin"},
    {"cos"},
    {"tanh"},
}};

/// Shared parts are printed each time that they occur, so the text could outgrow any memory.
constexpr size_t kLongestText = 400;

const OpFacts& facts(ExprOp op) { return kOps.at(static_cast<size_t>(op)); }

void print(const Expr& expr, int outer_precedence, std::string& text);

void print_operands(const ExprNode& node, std::string_view separator, std::string& text) {
  for (const Expr& operand : node.operands) {
    const size_t start = text.size();
    if (&operand != &node.operands.front()) text += separator;
    print(operand, facts(node.op).precedence, text);
    if (node.op == ExprOp::Add && text.compare(start, 4, " + -") == 0) text.replace(start, 4, " - ");
  }
}

void print(const Expr& expr, int outer_precedence, std::string& text) {
  if (text.size() > kLongestText) return;
  if (expr.is_constant()) {
    text += expr.type() == Expr::Type::Real  ? to_string(expr.real())
            : expr.type() == Expr::Type::Int ? to_string(expr.integer())
                                             : to_string(expr.truth());
    return;
  }
  const ExprNode& node = *expr.node();
  const OpFacts& op = facts(node.op);
  if (node.op == ExprOp::Symbol) {
    text += node.name;
  } else if (node.op == ExprOp::ToReal) {
    print(node.operands[0], outer_precedence, text);
  } else if (node.op == ExprOp::Not && has_op(node.operands[0], ExprOp::Eq)) {
    print_operands(*node.operands[0].node(), " != ", text);
  } else {
    const bool bracketed = op.infix.empty() || op.precedence <= outer_precedence;
    if (op.infix.empty()) text += op.name;
    if (bracketed) text += '(';
    const size_t start = text.size();
    print_operands(node, op.infix.empty() ? ", " : op.infix, text);
    if (text.compare(start, 3, "-1*") == 0) text.replace(start, 3, "-");
    if (bracketed) text += ')';
  }
}

}  // namespace

Expr compose(ExprOp op, const std::vector<Expr>& operands) {
  const auto binary = facts(op).binary;
  if (op == ExprOp::Symbol || (binary ? operands.size() < 2 : operands.size() != (op == ExprOp::Choose ? 3 : 1))) {
    throw Error::bad_input("'{}' cannot take {}", name_of(op), count_of(std::ssize(operands), "operand"));
  }
  if (binary != nullptr) {
    Expr result = operands[0];
    for (size_t i = 1; i < operands.size(); ++i) result = binary(result, operands[i]);
    return result;
  }
  switch (op) {
    case ExprOp::Not: return !operands[0];
    case ExprOp::Choose: return choose(operands[0], operands[1], operands[2]);
    case ExprOp::ToInt: return to_int(operands[0]);
    case ExprOp::ToReal: return to_real(operands[0]);
    default:
      return apply(static_cast<RealFunction>(static_cast<int>(op) - static_cast<int>(ExprOp::Floor)), operands[0]);
  }
}

std::string_view name_of(ExprOp op) { return facts(op).name; }

std::optional<ExprOp> parse_expr_op(std::string_view name) {
  const auto* found = std::find_if(kOps.begin(), kOps.end(), [&](const OpFacts& op) { return op.name == name; });
  return found == kOps.end() ? std::nullopt : std::optional(static_cast<ExprOp>(found - kOps.begin()));
}

std::string to_string(const Expr& expr) {
  std::string text;
  print(expr, 0, text);
  return text.size() > kLongestText ? text.substr(0, kLongestText) + "..." : text;
}

}  // namespace lockstep

#include "core/sizes/bindings.h"

#include "core/sizes/expr_node.h"

namespace lockstep {

void Bindings::set(const std::string& symbol, Expr value) {
  values_.insert_or_assign(symbol, std::move(value));
  memo_.clear();
}

const Expr* Bindings::find(const std::string& symbol) const {
  const auto found = values_.find(symbol);
  return found == values_.end() ? nullptr : &found->second;
}

Expr Bindings::substitute(const Expr& expr) const {
  if (expr.is_constant() || values_.empty()) return expr;
  const ExprNode& node = *expr.node();
  if (node.op == ExprOp::Symbol) {
    const Expr* value = find(node.name);
    return value != nullptr ? *value : expr;
  }
  if (const auto known = memo_.find(&node); known != memo_.end()) return known->second.second;

  Expr result;
  const Expr first = substitute(node.operands[0]);
  if (node.op == ExprOp::Choose && first.is_constant()) {
    result = substitute(node.operands[first.truth() ? 1 : 2]);
  } else {
    std::vector<Expr> operands;
    operands.reserve(node.operands.size());
    for (const Expr& operand : node.operands) operands.push_back(substitute(operand));
    result = compose(node.op, operands);
  }
  memo_.emplace(&node, std::pair(expr, result));
  return result;
}

Shape Bindings::substitute(const Shape& shape) const {
  Shape result = shape;
  for (Expr& size : result) size = substitute(size);
  return result;
}

TensorType Bindings::substitute(const TensorType& type) const { return {type.dtype, substitute(type.shape)}; }

}  // namespace lockstep

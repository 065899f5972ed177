#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/graph/tensor_type.h"
#include "core/sizes/expr.h"

namespace lockstep {

/// Values for symbols, and the substitution of them into expressions.
class Bindings {
 public:
  /// Binds a symbol, or binds it again. The value may itself be symbolic.
  void set(const std::string& symbol, Expr value);
  const Expr* find(const std::string& symbol) const;
  const std::map<std::string, Expr>& values() const { return values_; }

  /// Unbound symbols stay as they are.
  Expr substitute(const Expr& expr) const;
  Shape substitute(const Shape& shape) const;
  TensorType substitute(const TensorType& type) const;

 private:
  std::map<std::string, Expr> values_;
  // Expressions share their parts, so a walk without a memory can take exponential time. Each entry
  // holds its key's expression, so that the address is not reused.
  mutable std::unordered_map<const ExprNode*, std::pair<Expr, Expr>> memo_;
};

}  // namespace lockstep

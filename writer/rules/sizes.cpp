// Sizes and checks. An expression is computed on tensors of the shape [1], from a `literal` of each of its operands.
// The lowering merges equal nodes, so each part is computed once.

#include <algorithm>

#include "core/sizes/expr_node.h"
#include "ops/structure/ops.h"
#include "writer/rules/common.h"
#include "writer/translate.h"

namespace lockstep::writer {
namespace {

DType dtype_of(const Expr& number) {
  return number.type() == Expr::Type::Real ? DType::F64 : number.type() == Expr::Type::Int ? DType::I64 : DType::Bool;
}

class Computation {
 public:
  Computation(const Call& call, const ExprNode& node) : call_(call), node_(node) {}

  Value result() const {
    switch (node_.op) {
      case ExprOp::Symbol: return call_.symbol(node_.name);
      case ExprOp::Add: return folded(add);
      case ExprOp::Mul: return folded(mul);
      case ExprOp::Min: return folded(minimum);
      case ExprOp::Max: return folded(maximum);
      case ExprOp::Power: return folded(pow);
      case ExprOp::Eq: return folded(equal);
      case ExprOp::Lt: return folded(less);
      case ExprOp::Le: return folded(less_equal);
      case ExprOp::And: return folded(logical_and, DType::Bool);
      case ExprOp::Or: return folded(logical_or, DType::Bool);
      case ExprOp::Broadcast:
        return folded([](const Operand& a, const Operand& b) { return where(equal(a, 1), b, a); });
      case ExprOp::TrueDiv: return real(0) / real(1);
      case ExprOp::FloorDiv:
      case ExprOp::Mod: return divided();
      case ExprOp::Not: return logical_not(operand(0, DType::Bool));
      case ExprOp::Choose: return where(operand(0, DType::Bool), operand(1, own_dtype()), operand(2, own_dtype()));
      case ExprOp::ToInt: return operand(0, DType::I64);
      case ExprOp::ToReal: return real(0);
      case ExprOp::Floor: return floor(real(0));
      case ExprOp::Ceil: return ceil(real(0));
      case ExprOp::Round: return round(real(0));
      case ExprOp::Float32: return to_dtype(operand(0, DType::F32), DType::F64);
      case ExprOp::Sqrt: return sqrt(real(0));
      case ExprOp::Exp: return exp(real(0));
      case ExprOp::Log: return log(real(0));
      case ExprOp::Log2: return log2(real(0));
      case ExprOp::Log10: return log10(real(0));
      case ExprOp::Sin: return sin(real(0));
      case ExprOp::Cos: return cos(real(0));
      case ExprOp::Tanh: break;
    }
    return tanh(real(0));
  }

 private:
  using Binary = Value (*)(const Operand&, const Operand&);

  DType own_dtype() const { return call_.output().dtype(); }
  Value operand(size_t i, DType dtype) const { return vector_of(call_.graph(), {node_.operands.at(i)}, dtype); }
  Value real(size_t i) const { return operand(i, DType::F64); }

  Value folded(Binary combine, DType dtype) const {
    Value value = operand(0, dtype);
    for (size_t i = 1; i < node_.operands.size(); ++i) value = combine(value, operand(i, dtype));
    return value;
  }

  Value folded(Binary combine) const {
    const bool has_real =
        node_.type == Expr::Type::Real || std::ranges::count(node_.operands, Expr::Type::Real, &Expr::type) > 0;
    return folded(combine, has_real ? DType::F64 : DType::I64);
  }

  Value divided() const {
    const bool is_mod = node_.op == ExprOp::Mod;
    if (node_.type == Expr::Type::Real) return folded(is_mod ? remainder : floor_divide);
    // Both sides of a choice are computed, and the one that is not chosen may divide by 0.
    const Expr& divisor = node_.operands[1];
    const bool is_natural = provably(ge(divisor, 0));
    const Value a = operand(0, DType::I64);
    const Value b = vector_of(call_.graph(), {is_natural ? max_of(divisor, 1) : choose(eq(divisor, 0), 1, divisor)});
    if (is_mod) return call_.emit("Mod", {a, b});
    return is_natural && provably(ge(node_.operands[0], 0)) ? call_.emit("Div", {a, b}) : floor_quotient(call_, a, b);
  }

  const Call& call_;
  const ExprNode& node_;
};

Value write_literal(const Call& call) {
  const auto [values, dims, dtype] = LiteralAttributes::of(call.node());
  if (dims == Dims{1}) {
    const Expr& number = values.front();
    if (dtype == dtype_of(number)) return Computation(call, *number.node()).result();
    return to_dtype(vector_of(call.graph(), values, dtype_of(number)), dtype);
  }
  Values parts;
  for (auto first = values.begin(); first != values.end();) {
    const auto end =
        first->is_constant() ? std::find_if_not(first, values.end(), std::mem_fn(&Expr::is_constant)) : first + 1;
    parts.push_back(vector_of(call.graph(), {first, end}, dtype));
    first = end;
  }
  return reshaped(concatenated(parts, 0), to_shape(dims));
}

Value write_iota(const Call& call) {
  const auto number = [&](const Expr& value) { return scalar(call.graph(), value, DType::I64); };
  return call.emit("Range", {number(0), number(call.output().size(0)), number(1)});
}

Results write_check(const Call& call) {
  const auto [condition, message, guard] = CheckAttributes::of(call.node());
  const std::string label =
      guard ? format_text("{}converted for {}, because {}", kGuardLabel, condition, message) : "Check: " + message;
  if (!provably(condition)) call.check(vector_of(call.graph(), {condition}, DType::Bool), label);
  return {};
}

Results write_check_elements(const Call& call) {
  call.check(call.input(), "Check: " + CheckElementsAttributes::of(call.node()).message);
  return {};
}

void add_sizes(RuleTable& table) {
  table.add("literal", write_literal);
  table.add("iota", write_iota);
  table.add("check", write_check);
  table.add("check_elements", write_check_elements);
}

const RuleGroup kSizes(add_sizes);

}  // namespace
}  // namespace lockstep::writer

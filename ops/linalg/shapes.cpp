#include "ops/linalg/matrices.h"
#include "ops/linalg/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

/// The first operand's sizes.
struct Matrices {
  Value a;
  Expr rows;
  Expr columns;
  Expr shorter;

  explicit Matrices(const Node& node) : a(node.input()) {
    require(node, a.rank() >= 2, "takes matrices, but got {}", a);
    require_same_dtype(node, node.inputs());
    rows = a.size(-2);
    columns = a.size(-1);
    shorter = min_of(rows, columns);
  }

  static Matrices square(const Node& node) {
    const Matrices matrices(node);
    require(node, eq(matrices.rows, matrices.columns), "takes square matrices, but got {}", matrices.a);
    return matrices;
  }

  TensorType each(const Shape& tail) const { return {a.dtype(), batch_shape(a, tail)}; }
};

}  // namespace

TensorTypes triangular_solve_shape(const Node& node, const TriangularSolveAttributes&) {
  const Matrices m = Matrices::square(node);
  const Value b = node.input(1);
  require_rank(node, b, m.a.rank());
  require_shape(node, b, m.each({m.rows, b.size(-1)}).shape);
  return {b.type()};
}

TensorTypes lu_shape(const Node& node) {
  const Matrices m(node);
  return {m.a.type(), {DType::I64, m.each({m.shorter}).shape}};
}

TensorTypes pivot_order_shape(const Node& node, const PivotOrderAttributes& attributes) {
  TensorType type = node.input().type();
  require(node, le(type.size(-1), attributes.rows), "got the pivots {} for {} rows", type, attributes.rows);
  type.shape.back() = attributes.rows;
  return {type};
}

TensorTypes cholesky_shape(const Node& node) {
  const Matrices m = Matrices::square(node);
  return {m.a.type(), {DType::I64, batch_shape(m.a)}};
}

TensorTypes qr_shape(const Node& node, const QrAttributes& attributes) {
  const Matrices m(node);
  const Expr inner = attributes.complete ? m.rows : m.shorter;
  return {m.each({m.rows, inner}), m.each({inner, m.columns})};
}

TensorTypes eigh_shape(const Node& node) {
  const Matrices m = Matrices::square(node);
  return {m.each({m.rows}), m.a.type()};
}

TensorTypes svd_shape(const Node& node, const SvdAttributes& attributes) {
  const Matrices m(node);
  const auto vectors = [&](const Expr& length) { return m.each({length, attributes.complete ? length : m.shorter}); };
  return {vectors(m.rows), m.each({m.shorter}), vectors(m.columns)};
}

TensorTypes pinv_shape(const Node& node, const PinvAttributes& attributes) {
  const Matrices m = attributes.symmetric ? Matrices::square(node) : Matrices(node);
  require_shape(node, node.input(1), batch_shape(m.a));
  return {m.each({m.columns, m.rows})};
}

TensorTypes matrix_exp_shape(const Node& node) { return {Matrices::square(node).a.type()}; }

}  // namespace lockstep::ops

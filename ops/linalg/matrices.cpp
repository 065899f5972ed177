#include "ops/linalg/matrices.h"

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"

namespace lockstep::ops {
namespace {

Value diagonal_numbers_of(Value x) {
  if (x.rank() < 2) throw Error::bad_input("expected a matrix, but got {}", x);
  return diagonal_numbers(x.graph(), x.size(-2), x.size(-1));
}

}  // namespace

Value diagonal_numbers(Graph& graph, const Expr& rows, const Expr& columns) {
  return indices(graph, columns) - unsqueezed(indices(graph, rows), 1);
}

Value identity(Graph& graph, const Expr& rows, const Expr& columns, DType dtype) {
  return to_dtype(equal(diagonal_numbers(graph, rows, columns), 0), dtype);
}

Value lower_triangle(Value x, const Expr& diagonal) {
  return where(less_equal(diagonal_numbers_of(x), diagonal), x, 0);
}

Value upper_triangle(Value x, const Expr& diagonal) {
  return where(greater_equal(diagonal_numbers_of(x), diagonal), x, 0);
}

Value main_diagonal(Value x) {
  const Value places = indices(x.graph(), min_of(x.size(-2), x.size(-1))) * (x.size(-1) + 1);
  return take(flattened(x, -2), places, {.axis = -1});
}

Value on_diagonal(Value x, const Expr& diagonal) {
  const Expr side = x.size(-1) + abs_of(diagonal);
  const Value places =
      indices(x.graph(), x.size(-1)) * (side + 1) + (max_of(diagonal, 0) + max_of(-diagonal, 0) * side);
  Shape shape = x.shape();
  shape.back() = side * side;
  const Value flat = put(filled(x.graph(), shape, 0, x.dtype()), places, x, {.axis = -1});
  shape.back() = side;
  shape.push_back(side);
  return reshaped(flat, shape);
}

Value solve_from_right(Value a, Value b, const TriangularSolveAttributes& triangle) {
  return transposed(triangular_solve(transposed(a), transposed(b), {!triangle.upper, triangle.unit_diagonal}));
}

Value pivoted_rows(Value pivots, Value x) {
  return broadcast_to(unsqueezed(pivot_order(pivots, {.rows = x.size(-2)}), -1), x.shape());
}

Shape batch_shape(Value x, const Shape& tail) {
  if (x.rank() < 2) throw Error::bad_input("expected a matrix, but got {}", x);
  Shape shape(x.shape().begin(), x.shape().end() - 2);
  shape.insert(shape.end(), tail.begin(), tail.end());
  return shape;
}

}  // namespace lockstep::ops

#pragma once

#include "ops/linalg/ops.h"

// Shorthands for tensors whose last two axes are matrices.
namespace lockstep::ops {

/// Column minus row at each place of a matrix, as i64.
Value diagonal_numbers(Graph& graph, const Expr& rows, const Expr& columns);
Value identity(Graph& graph, const Expr& rows, const Expr& columns, DType dtype);

/// The elements on and below a diagonal, and zeros elsewhere. 0 is the main diagonal, and 1 the one above it.
Value lower_triangle(Value x, const Expr& diagonal = 0);
Value upper_triangle(Value x, const Expr& diagonal = 0);

/// The main diagonal, along the last axis.
Value main_diagonal(Value x);
/// Square matrices with the last axis of `x` on one diagonal.
Value on_diagonal(Value x, const Expr& diagonal = 0);

/// The `x` of `x a = b`, where `a` is triangular.
Value solve_from_right(Value a, Value b, const TriangularSolveAttributes& triangle);

/// Row numbers for `gather` and `scatter` that reorder the rows of `x` as `lu` did with these pivots.
Value pivoted_rows(Value pivots, Value x);

/// The axes in front of the matrices, followed by `tail`.
Shape batch_shape(Value x, const Shape& tail = {});

}  // namespace lockstep::ops

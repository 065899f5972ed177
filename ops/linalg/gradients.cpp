#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/rules.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"

// Where a matrix is not square, the rules split it into blocks. A block that does not exist has a size of zero, so
// none needs a branch.
namespace lockstep::ops {
namespace {

constexpr TriangularSolveAttributes kUpper = {.upper = true};
constexpr TriangularSolveAttributes kLower = {.upper = false};

/// aᵀ b
Value inner_product(Value a, Value b) { return matmul(a, b, {.transpose_a = true}); }
/// a bᵀ
Value outer_product(Value a, Value b) { return matmul(a, b, {.transpose_b = true}); }

Value upstream_or_zeros(const GradientCall& call, size_t index) {
  return call.upstream(index) ? call.upstream(index) : zeros_like(call.output(index));
}

Value first(Value x, int64_t axis, const Expr& count) { return narrowed(x, axis, 0, count); }
Value rest(Value x, int64_t axis, const Expr& count) { return narrowed(x, axis, count, x.size(axis) - count); }

/// The symmetric matrix with the lower triangle of `x`.
Value mirrored(Value x) { return lower_triangle(x) + transposed(lower_triangle(x, -1)); }

/// How vectors turn within their span: (vᵀg - gᵀv) over the gaps between their values.
Value rotation(Value vectors, Value upstream, Value values) {
  const Value overlap = inner_product(vectors, upstream);
  const Value one = identity(values.graph(), values.size(-1), values.size(-1), values.dtype());
  return (overlap - transposed(overlap)) / (unsqueezed(values, -2) - unsqueezed(values, -1) + one);
}

/// One side's share of the gradient of an SVD, as a matrix of the shape of `vectors`.
Value singular_vectors_share(Value vectors, Value upstream, Value s) {
  const Value scales = unsqueezed(s, -2);
  const Value within = matmul(vectors, rotation(vectors, upstream, s * s) * scales);
  if (identical(vectors.size(-2), vectors.size(-1))) return within;
  return within + (upstream - matmul(vectors, inner_product(vectors, upstream))) / scales;
}

}  // namespace

Gradients triangular_solve_gradient(const GradientCall& call, const TriangularSolveAttributes& attributes) {
  const Value by_b =
      triangular_solve(transposed(call.input()), call.upstream(), {!attributes.upper, attributes.unit_diagonal});
  const Value by_a = -outer_product(by_b, call.output());
  const int64_t skipped = attributes.unit_diagonal ? 1 : 0;
  return {attributes.upper ? upper_triangle(by_a, skipped) : lower_triangle(by_a, -skipped), by_b};
}

Gradients lu_gradient(const GradientCall& call) {
  const Value factors = call.output();
  const Value upstream = call.upstream();
  const Expr k = min_of(factors.size(-2), factors.size(-1));
  const auto square = [&](Value x) { return first(first(x, -2, k), -1, k); };
  const auto right = [&](Value x) { return rest(first(x, -2, k), -1, k); };
  const auto below = [&](Value x) { return first(rest(x, -2, k), -1, k); };
  const Value l = lower_triangle(square(factors), -1) + identity(factors.graph(), k, k, factors.dtype());
  const Value u = upper_triangle(square(factors));
  const auto undo_l = [&](Value x) { return triangular_solve(transposed(l), x, kUpper); };
  const auto undo_u = [&](Value x) { return solve_from_right(transposed(u), x, kLower); };

  const Value by_right = undo_l(right(upstream));
  const Value by_below = undo_u(below(upstream));
  const Value by_l = lower_triangle(square(upstream) - outer_product(by_right, right(factors)), -1);
  const Value by_u = upper_triangle(square(upstream) - inner_product(below(factors), by_below));
  const Value by_square =
      undo_u(undo_l(lower_triangle(inner_product(l, by_l), -1) + upper_triangle(outer_product(by_u, u))));
  const Value pivoted =
      concatenated({concatenated({by_square, by_right}, -1), padded(by_below, -1, 0, factors.size(-1) - k)}, -2);
  return {scatter(zeros_like(pivoted), pivoted_rows(call.output(1), pivoted), pivoted, {.axis = -2})};
}

Gradients cholesky_gradient(const GradientCall& call) {
  const Value l = call.output();
  const Value middle = mirrored(inner_product(l, call.upstream())) * 0.5;
  return {solve_from_right(l, triangular_solve(transposed(l), middle, kUpper), kLower)};
}

Gradients qr_gradient(const GradientCall& call, const QrAttributes& attributes) {
  const Value a = call.input();
  if (attributes.complete)
    check_that(a.graph(), le(a.size(-2), a.size(-1)), "the complete QR of a tall matrix has no gradient");
  const Value q = call.output(0);
  const Expr k = q.size(-1);
  const Value r = first(call.output(1), -1, k);
  const Value by_r = upper_triangle(upstream_or_zeros(call, 1));
  const Value by_q = upstream_or_zeros(call, 0) + outer_product(rest(a, -1, k), rest(by_r, -1, k));
  const Value middle = mirrored(outer_product(r, first(by_r, -1, k)) - inner_product(by_q, q));
  return {concatenated(
      {solve_from_right(transposed(r), by_q + matmul(q, middle), kLower), matmul(q, rest(by_r, -1, k))}, -1)};
}

Gradients eigh_gradient(const GradientCall& call) {
  const Value vectors = call.output(1);
  Value middle = on_diagonal(upstream_or_zeros(call, 0));
  if (call.upstream(1)) middle = middle + rotation(vectors, call.upstream(1), call.output(0)) * 0.5;
  return {outer_product(matmul(vectors, middle), vectors)};
}

Gradients svd_gradient(const GradientCall& call, const SvdAttributes&) {
  const Value s = call.output(1);
  const auto thin = [&](Value vectors) { return first(vectors, -1, s.size(-1)); };
  const Value u = thin(call.output(0));
  const Value v = thin(call.output(2));
  Value left = u * unsqueezed(upstream_or_zeros(call, 1), -2);
  if (call.upstream(0)) left = left + singular_vectors_share(u, thin(call.upstream(0)), s);
  const Value gradient = outer_product(left, v);
  return {call.upstream(2) ? gradient + outer_product(u, singular_vectors_share(v, thin(call.upstream(2)), s))
                           : gradient};
}

Gradients pinv_gradient(const GradientCall& call, const PinvAttributes&) {
  const Value a = call.input();
  const Value p = call.output();
  const Value g = transposed(call.upstream());
  const Value left = outer_product(matmul(g, p), p);
  const Value right = inner_product(p, matmul(p, g));
  return {left - matmul(a, matmul(p, left)) + right - matmul(matmul(right, p), a) -
          transposed(matmul(matmul(p, g), p))};
}

/// The upper right block of the exponential of [[aᵀ, g], [0, aᵀ]]. That is linear in g, so g is scaled down first:
/// a large one would add squarings, and each loses accuracy.
Gradients matrix_exp_gradient(const GradientCall& call) {
  const Value a = transposed(call.input());
  const Expr n = a.size(-1);
  const Value scale = maximum(max(abs(detach(call.upstream())), {.axes = {-2, -1}, .keep_dims = true}), 1);
  const Value blocks = concatenated({concatenated({a, call.upstream() / scale}, -1), padded(a, -1, n, 0)}, -2);
  return {rest(first(matrix_exp(blocks), -2, n), -1, n) * scale};
}

}  // namespace lockstep::ops

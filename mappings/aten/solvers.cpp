#include "mappings/aten/layers.h"
#include "mappings/aten/matrix_algebra.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/linalg/matrices.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"

// Linear systems, inverses and determinants, through the LU and Cholesky factorisations.
namespace lockstep::aten {
namespace {

Value solve_triangle(Value a, Value b, const ops::TriangularSolveAttributes& triangle) {
  const auto [spread_a, spread_b] = with_one_batch(a, b);
  return ops::triangular_solve(spread_a, spread_b, triangle);
}

/// An LU factorisation. PyTorch's pivots are i32 and count from 1; these count from 0.
struct Lu {
  Value factors;
  Value pivots;

  static Lu of(Value a) {
    const auto [factors, pivots] = ops::lu(a);
    return {factors, pivots};
  }

  static Lu of(Call& call) {
    if (call.has("pivot") && !call.flag("pivot")) throw Error::unsupported("LU without pivoting is not supported");
    return of(first_matrices(call));
  }

  static Lu given(Call& call, std::string_view factors, std::string_view pivots) {
    return {matrices(call, factors), call.tensor_as(pivots, DType::I64) - 1};
  }

  Value torch_pivots() const { return ops::to_dtype(pivots + 1, DType::I32); }
  Value steps() const { return ops::indices(pivots.graph(), pivots.size(-1)); }

  /// LAPACK's `info`: 0, or the number of the first pivot that is zero.
  Value info() const {
    const Expr none = pivots.size(-1) + 1;
    const Value places = ops::where(ops::equal(ops::main_diagonal(factors), 0), steps() + 1, none);
    const Value first = ops::min(places, {.axes = {-1}});
    return ops::to_dtype(ops::where(ops::less(first, none), first, 0), DType::I32);
  }

  const Lu& regular() const {
    ops::check_all(ops::not_equal(ops::main_diagonal(factors), 0), "the matrix is singular");
    return *this;
  }

  /// The `_ex` operators raise only where they are asked to.
  const Lu& checked(Call& call) const { return call.optional_flag("check_errors").value_or(true) ? regular() : *this; }

  /// The `x` of `a x = b`, or of `aᵀ x = b`.
  Value solve(Value b, bool transposed = false) const {
    b = with_one_batch(factors, b).second;
    const Value rows = ops::pivoted_rows(pivots, b);
    if (!transposed) {
      const Value half = solve_triangle(factors, ops::gather(b, rows, {.axis = -2}), {.unit_diagonal = true});
      return solve_triangle(factors, half, {.upper = true});
    }
    const Value turned = ops::transposed(factors);
    const Value x = solve_triangle(turned, solve_triangle(turned, b, {}), {.upper = true, .unit_diagonal = true});
    return ops::scatter(ops::zeros_like(x), rows, x, {.axis = -2});
  }

  Value solve_on_side(Value b, bool left, bool transposed = false) const {
    return left ? solve(b, transposed) : ops::transposed(solve(ops::transposed(b), !transposed));
  }

  /// The diagonal of U, with a sign for each swap, so that its product is the determinant.
  Value signed_diagonal() const {
    const Value diagonal = ops::main_diagonal(factors);
    return ops::where(ops::equal(pivots, steps()), diagonal, -diagonal);
  }

  Value determinant() const { return ops::prod(signed_diagonal(), {.axes = {-1}}); }
  Value sign() const { return ops::prod(ops::sign(signed_diagonal()), {.axes = {-1}}); }
  Value log_magnitude() const { return ops::sum(ops::log(ops::abs(ops::main_diagonal(factors))), {.axes = {-1}}); }

  /// P, L and U.
  Values unpacked() const {
    Graph& graph = factors.graph();
    const Expr rows = factors.size(-2);
    const Expr k = min_of(rows, factors.size(-1));
    const Value order = ops::pivot_order(pivots, {.rows = rows});
    const Value places = ops::equal(ops::unsqueezed(ops::indices(graph, rows), -1), ops::unsqueezed(order, -2));
    const Value l =
        ops::lower_triangle(ops::narrowed(factors, -1, 0, k), -1) + ops::identity(graph, rows, k, factors.dtype());
    return {ops::to_dtype(places, factors.dtype()), l, ops::upper_triangle(ops::narrowed(factors, -2, 0, k))};
  }
};

/// The gradient of a factorisation divides by its pivots, though that of a determinant is finite where they are zero.
/// So it is taken in float64, at a matrix whose zero pivots have been moved by the root of the rounding error.
Value determinant_of(Value a, const Lu& lu) {
  constexpr double kShift = 1e-8;
  const Value wide = ops::to_dtype(a, DType::F64);
  const Lu exact = Lu::of(wide);
  const Value pivots = ops::main_diagonal(exact.factors);
  const Value largest = ops::max(ops::abs(exact.factors), {.axes = {-2, -1}, .keep_dims = true});
  const Value shifts = ops::where(ops::unsqueezed(ops::equal(pivots, 0), -2),
                                  ops::where(ops::equal(largest, 0), 1, largest) * kShift, 0);
  const Values plu = exact.unpacked();
  const Value regular = wide + ops::detach(matrix_product(plu[0], plu[1] * shifts));
  return ops::redirect(lu.determinant(), ops::to_dtype(Lu::of(regular).determinant(), a.dtype()));
}

Value square_matrices(Call& call) {
  const Value a = first_matrices(call);
  ops::check_that(call.graph(), eq(a.size(-2), a.size(-1)),
                  format_text("{} takes square matrices, but got {}", call.op(), a));
  return a;
}

Values lu_factor(Call& call) {
  const Lu lu = Lu::of(call);
  // `torch.lu` takes the flag and ignores it.
  if (call.op() == "aten::_lu_with_info") {
    call.waive("check_errors");
  } else {
    lu.checked(call);
  }
  return {lu.factors, lu.torch_pivots(), lu.info()};
}

Values lu_unpack(Call& call) {
  Values parts = Lu::given(call, "LU_data", "LU_pivots").unpacked();
  const Value nothing = ops::filled(call.graph(), {0}, 0, parts[0].dtype());
  if (!call.flag("unpack_pivots")) parts[0] = nothing;
  if (!call.flag("unpack_data")) parts[1] = parts[2] = nothing;
  return parts;
}

/// The solution, the factors, the pivots and the info.
Values solve(Call& call) {
  const Value a = square_matrices(call);
  const Value b = call.tensor("B");
  const Lu lu = Lu::of(a).checked(call);
  const Expr is_batch_of_vectors = same_shape(b.shape(), ops::batch_shape(a, {a.size(-2)}));
  const bool vectors =
      b.rank() == 1 || ops::decide(call.graph(), is_batch_of_vectors, "solve tells vectors from matrices by shape");
  const Value x = lu.solve_on_side(vectors ? ops::unsqueezed(b, -1) : b, call.flag("left"));
  return {vectors ? ops::squeezed(x, -1) : x, lu.factors, lu.torch_pivots(), lu.info()};
}

Values inv_ex(Call& call) {
  const Value a = square_matrices(call);
  const Lu lu = Lu::of(a).checked(call);
  return {lu.solve(identity_like(a)), lu.info()};
}

Value solve_triangular(Call& call) {
  const ops::TriangularSolveAttributes triangle{call.flag("upper"), call.flag("unitriangular")};
  const auto [a, b] = with_one_batch(matrices(call, "self"), matrices(call, "B"));
  return call.flag("left") ? ops::triangular_solve(a, b, triangle) : ops::solve_from_right(a, b, triangle);
}

Values triangular_solve(Call& call) {
  const auto [a, b] = with_one_batch(matrices(call, "A"), matrices(call, "self"));
  const bool turn = call.flag("transpose");
  return {
      ops::triangular_solve(turn ? ops::transposed(a) : a, b, {call.flag("upper") != turn, call.flag("unitriangular")}),
      a};
}

Values cholesky_ex(Call& call) {
  const bool upper = call.flag("upper");
  const auto [l, failed_at] = ops::cholesky(symmetric_from(first_matrices(call), upper));
  if (call.optional_flag("check_errors").value_or(true)) {
    ops::check_all(ops::equal(failed_at, 0), "the Cholesky factorisation needs a positive-definite matrix");
  }
  return {upper ? ops::transposed(l) : l, ops::to_dtype(failed_at, DType::I32)};
}

/// Solves with a Cholesky factor. PyTorch's gradient reaches the triangle that is not read, too. So the result
/// has one more term, which is zero, but varies with that triangle as the solution of the full system would.
Value cholesky_solved(Value factor, bool upper, Value b) {
  const Value given = upper ? ops::transposed(factor) : factor;
  const Value l = ops::lower_triangle(given);
  const auto solved = [&](Value x) {
    return solve_triangle(ops::transposed(l), solve_triangle(l, x, {}), {.upper = true});
  };
  const Value unread = ops::upper_triangle(ops::redirect(ops::zeros_like(given), given), 1);
  const Value change =
      ops::matmul(unread, l + unread, {.transpose_b = true}) + ops::matmul(l, unread, {.transpose_b = true});
  const Value x = solved(b);
  return x - solved(ops::matmul(change, x - solved(ops::matmul(change, x))));
}

Value tensorinv(Call& call) {
  const Value a = call.tensor("self");
  const int64_t split = call.integer("ind");
  if (split <= 0 || split > a.rank()) throw Error::bad_input("tensorinv cannot split {} at axis {}", a, split);
  Shape shape(a.shape().begin() + split, a.shape().end());
  const Expr side = product(shape);
  shape.insert(shape.end(), a.shape().begin(), a.shape().begin() + split);
  return ops::reshaped(inverse_of(ops::reshaped(a, {side, side})), shape);
}

Value tensorsolve(Call& call) {
  Value a = call.tensor("self");
  const Value b = call.tensor("other");
  const std::vector<int64_t> last = normalize_axes(call.integers("dims"), a.rank());
  std::vector<int64_t> order = axis_range(0, a.rank());
  for (const int64_t axis : last) std::erase(order, axis);
  order.insert(order.end(), last.begin(), last.end());
  a = ops::permuted(a, order);
  if (b.rank() > a.rank()) throw Error::bad_input("tensorsolve cannot solve {} for {}", a, b);
  const Shape shape(a.shape().begin() + b.rank(), a.shape().end());
  const Expr side = product(shape);
  return ops::reshaped(Lu::of(ops::reshaped(a, {side, side})).regular().solve(ops::reshaped(b, {side, 1})), shape);
}

/// With the factors and the pivots.
Values determinant(Call& call) {
  const Value a = square_matrices(call);
  const Lu lu = Lu::of(a);
  return {determinant_of(a, lu), lu.factors, lu.torch_pivots()};
}

Value logdet(Call& call) {
  const Lu lu = Lu::of(square_matrices(call));
  return lu.log_magnitude() + ops::where(ops::less(lu.sign(), 0), kNaN, ops::zeros_like(lu.sign()));
}

SourceValue check_errors(Call& call) {
  call.waive("is_matrix");
  ops::check_all(ops::equal(call.tensor("info"), 0), call.text("api_name") + " failed on this matrix");
  return {};
}

void add_solvers(MappingTable& table) {
  table.add({"aten::linalg_lu_factor", "aten::linalg_lu_factor_ex", "aten::_lu_with_info"}, lu_factor);
  table.add("aten::linalg_lu", [](Call& call) { return Lu::of(call).unpacked(); });
  table.add("aten::lu_unpack", lu_unpack);
  table.add("aten::lu_solve",
            [](Call& call) { return Lu::given(call, "LU_data", "LU_pivots").solve(call.tensor("self")); });
  table.add("aten::linalg_lu_solve", [](Call& call) {
    return Lu::given(call, "LU", "pivots").solve_on_side(call.tensor("B"), call.flag("left"), call.flag("adjoint"));
  });
  table.add("aten::_linalg_solve_ex", solve);
  table.add("aten::linalg_solve", [](Call& call) { return solve(call).front(); });
  table.add("aten::linalg_solve_ex", [](Call& call) {
    const Values all = solve(call);
    return Values{all.front(), all.back()};
  });
  table.add("aten::linalg_inv_ex", inv_ex);
  table.add({"aten::linalg_inv", "aten::inverse"}, [](Call& call) { return inverse_of(square_matrices(call)); });
  table.add("aten::linalg_solve_triangular", solve_triangular);
  table.add("aten::triangular_solve", triangular_solve);
  table.add("aten::linalg_cholesky_ex", cholesky_ex);
  table.add({"aten::linalg_cholesky", "aten::cholesky"}, [](Call& call) { return cholesky_ex(call).front(); });
  table.add("aten::cholesky_solve", [](Call& call) {
    return cholesky_solved(matrices(call, "input2"), call.flag("upper"), matrices(call, "self"));
  });
  table.add("aten::cholesky_inverse", [](Call& call) {
    return cholesky_solved(matrices(call, "self"), call.flag("upper"), identity_like(call.tensor("self")));
  });
  table.add("aten::linalg_tensorinv", tensorinv);
  table.add("aten::linalg_tensorsolve", tensorsolve);
  table.add({"aten::linalg_det", "aten::det"}, [](Call& call) { return determinant(call).front(); });
  table.add("aten::_linalg_det", determinant);
  table.add({"aten::linalg_slogdet", "aten::slogdet", "aten::_linalg_slogdet"}, [](Call& call) {
    const Lu lu = Lu::of(square_matrices(call));
    return Values{lu.sign(), lu.log_magnitude(), lu.factors, lu.torch_pivots()};
  });
  table.add("aten::logdet", logdet);
  table.add("aten::_linalg_check_errors", check_errors);
}

const MappingGroup kSolvers(add_solvers);

}  // namespace

Value inverse_of(Value a) { return Lu::of(a).regular().solve(identity_like(a)); }

}  // namespace lockstep::aten

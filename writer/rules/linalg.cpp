// ONNX has no factorisation. Each is a Loop whose step works on all matrices of a batch at once, in float64 like the
// native kernels. That suits the small matrices inside models, such as poses and covariances.

#include "ops/indexing/ops.h"
#include "ops/linalg/matrices.h"
#include "ops/product/ops.h"
#include "ops/recurrent/compose.h"
#include "ops/reduction/ops.h"
#include "ops/sorting/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

using Step = std::function<Values(Value step, const Values& carried)>;

Values steps(const Expr& count, const Values& initial, const Step& step) {
  return count.is(0) ? initial : iterate(scalar(initial.front().graph(), count, DType::I64), initial, step);
}

// These keep the rank, so that they broadcast against the matrices.
Value row_of(Value a, Value i) { return take(a, flattened(i), {-2}); }
Value column_of(Value a, Value j) { return take(a, flattened(j), {-1}); }
Value rows(Value a) { return positions_along(a, -2); }
Value columns(Value a) { return positions_along(a, -1); }
Value down(Value a) { return sum(a, {.axes = {-2}, .keep_dims = true}); }
Value across(Value a) { return sum(a, {.axes = {-1}, .keep_dims = true}); }

Value identities(Value like, const Expr& size) {
  return broadcast_to(identity(like.graph(), size, size, like.dtype()), batch_shape(like, {size, size}));
}

Value symmetric_part(Value a) { return (a + transposed(a)) * 0.5; }

Value write_triangular_solve(const Call& call) {
  const Value a = call.input();
  const auto attributes = TriangularSolveAttributes::of(call.node());
  return steps(a.size(-1), {call.input(1)}, [&](Value step, const Values& at) {
    const Value x = at[0];
    const Value i = attributes.upper ? (a.size(-1) - 1) - step : step;
    const Value column = column_of(a, i);
    const Value solved = attributes.unit_diagonal ? row_of(x, i) : row_of(x, i) / row_of(column, i);
    const Value is_open = attributes.upper ? less(rows(x), i) : greater(rows(x), i);
    return Values{where(is_open, x - column * solved, where(equal(rows(x), i), solved, x))};
  })[0];
}

/// `numbers` with the places of `a` and `b` swapped.
Value swapped(Value numbers, Value a, Value b) {
  return where(equal(numbers, a), b, where(equal(numbers, b), a, numbers));
}

Values write_lu(const Call& call) {
  const Value none = zeros_like(call.output(1));
  return steps(none.size(-1), {call.input(), none}, [](Value i, const Values& at) {
    const Value candidates = where(less(rows(at[0]), i), -1, abs(column_of(at[0], i)));
    const Value pivot = arg_max(candidates, {.axis = -2, .keep_dims = true});
    const Value a = gather(at[0], broadcast_to(swapped(rows(at[0]), i, pivot), at[0].shape()), {-2});
    const Value row = row_of(a, i);
    const Value corner = column_of(row, i);
    const Value factors = column_of(a, i) / where(equal(corner, 0), 1, corner);
    const Value below = where(greater(columns(a), i), a - factors * row, where(equal(columns(a), i), factors, a));
    return Values{where(greater(rows(a), i), below, a), where(equal(columns(at[1]), i), squeezed(pivot, -1), at[1])};
  });
}

Value write_pivot_order(const Call& call) {
  const Value numbers = columns(call.output());
  const Value inside = logical_and(greater_equal(call.input(), 0), less(call.input(), numbers.size(0)));
  const Value pivots = call.checked(call.input(), inside, "Check: a pivot is out of range");
  return steps(pivots.size(-1), {broadcast_to(numbers, call.output().shape())}, [&](Value i, const Values& at) {
    return Values{gather(at[0], swapped(numbers, i, column_of(pivots, i)), {-1})};
  })[0];
}

Values write_cholesky(const Call& call) {
  const Value none = filled(call.graph(), batch_shape(call.input(), {1, 1}), 0, DType::I64);
  const Values last = steps(call.input().size(-1), {symmetric_part(call.input()), none}, [](Value i, const Values& at) {
    const Value a = at[0];
    const Value corner = row_of(column_of(a, i), i);
    const Value failed_at = where(logical_or(greater(at[1], 0), greater(corner, 0)), at[1], i + 1);
    const Value column = column_of(a, i) / sqrt(corner);
    const Value next =
        where(greater(columns(a), i), a - column * transposed(column), where(equal(columns(a), i), column, a));
    return Values{where(equal(failed_at, 0), next, a), failed_at};
  });
  return {lower_triangle(last[0]), reshaped(last[1], call.output(1).shape())};
}

Values write_qr(const Call& call) {
  const Value a = call.input();
  const Values last =
      steps(min_of(a.size(-2), a.size(-1)), {identities(a, a.size(-2)), a}, [](Value i, const Values& at) {
        const Value r = at[1];
        const Value corner = row_of(column_of(r, i), i);
        const Value below = where(greater(rows(r), i), column_of(r, i), 0);
        const Value tail = down(below * below);
        const Value length = sqrt(corner * corner + tail);
        const Value mirror = where(equal(rows(r), i), corner + where(less(corner, 0), -length, length), below);
        const Value scaled = mirror * where(equal(tail, 0), 0, 2 / down(mirror * mirror));
        return Values{at[0] - across(at[0] * transposed(scaled)) * transposed(mirror), r - scaled * down(mirror * r)};
      });
  const Expr& inner = call.output().size(-1);
  return {narrowed(last[0], -1, 0, inner), upper_triangle(narrowed(last[1], -2, 0, inner))};
}

/// One round of Jacobi's method: rotates each column of the left half of `both` with its like in the right, so that
/// their first `length` elements are orthogonal. Gives whether any pair was not.
std::pair<Value, Value> rotated(Value both, const Expr& length, const Expr& half, Value negligible) {
  constexpr double kOrthogonal = 1e-14;
  const Value left = narrowed(both, -1, 0, half);
  const Value right = narrowed(both, -1, half, half);
  const auto dot = [&](Value p, Value q) { return down(narrowed(p, -2, 0, length) * narrowed(q, -2, 0, length)); };
  const Value overlap = dot(left, right);
  const Value turns = greater(abs(overlap), sqrt(dot(left, left)) * sqrt(dot(right, right)) * kOrthogonal + negligible);
  const Value ratio = (dot(right, right) - dot(left, left)) / (overlap * 2);
  const Value root = hypot(ratio, 1);
  const Value tangent = where(turns, reciprocal(ratio + where(less(ratio, 0), -root, root)), 0);
  const Value cosine = rsqrt(tangent * tangent + 1);
  return {concatenated({(left - right * tangent) * cosine, (right + left * tangent) * cosine}, -1), any_of(turns)};
}

/// The orthogonal `v` for which the columns of `a v` are orthogonal.
Value jacobi_rotation(Value a) {
  constexpr int64_t kMostSweeps = 60;
  constexpr double kNegligible = 1e-40;
  Graph& graph = a.graph();
  const Expr& count = a.size(-1);
  const Expr half = max_of(ceil_div(count, 2), 2);
  const Value largest = max(abs(a), {.axes = {-2, -1}, .keep_dims = true});
  const Value scaled = a / where(equal(largest, 0), 1, largest);
  // As in a tournament, one column stays and the others move round, so that all pairs meet and all come home.
  const Value place = indices(graph, 2 * half);
  const Value in_left = where(less_equal(place, 1), place * half, place - 1);
  const Value next = where(less(place, half), in_left, where(equal(place, 2 * half - 1), half - 1, place + 1));
  const auto sweep = [&](const Values& at) -> Values {
    const Values swept =
        steps(2 * half - 1, {at[0], scalar(graph, false, DType::Bool)}, [&](Value, const Values& round) {
          const auto [both, has_turned] = rotated(round[0], a.size(-2), half, scalar_like(a, kNegligible));
          return Values{take(both, next, {-1}), logical_or(round[1], has_turned)};
        });
    return {swept[0], where(swept[1], at[1] - 1, 0)};
  };
  const Value start = padded(concatenated({scaled, identities(a, count)}, -2), -1, 0, 2 * half - count);
  const Value last = repeat_while(
      {start, scalar(graph, kMostSweeps, DType::I64)}, [](const Values& at) { return greater(at[1], 0); }, sweep)[0];
  return narrowed(narrowed(last, -2, a.size(-2), count), -1, 0, count);
}

/// The values in order, and the columns of `vectors` in theirs. `values` is [..., 1, count].
Values sorted_pairs(Value values, Value vectors, bool descending) {
  const auto [sorted, order] = sort(values, {.descending = descending});
  return {squeezed(sorted, -2), gather(vectors, broadcast_to(order, vectors.shape()), {-1})};
}

Values write_eigh(const Call& call) {
  const Value a = symmetric_part(call.input());
  // Shifted to be positive definite, its singular vectors are its eigenvectors.
  const Value v = jacobi_rotation(a + identities(a, a.size(-1)) * sqrt(across(down(a * a))) * 2);
  return sorted_pairs(down(v * matmul(a, v)), v, false);
}

Values write_svd(const Call& call) {
  const Value given = call.input();
  const auto attributes = SvdAttributes::of(call.node());
  const Expr count = call.output(1).size(-1);
  const Value a =
      call.checked(given, less(abs(given), kInfinity), "Check: a singular value decomposition needs finite elements");
  if (product(a.shape()).is(0))
    return {zeros_like(call.output(0)) + identity(call.graph(), a.size(-2), call.output(0).size(-1), a.dtype()),
            zeros_like(call.output(1)),
            zeros_like(call.output(2)) + identity(call.graph(), a.size(-1), call.output(2).size(-1), a.dtype())};
  const Value rotation = jacobi_rotation(a);
  const Value turned = matmul(a, rotation);
  const Values pairs = sorted_pairs(sqrt(down(turned * turned)), rotation, true);
  const Value v = narrowed(pairs[1], -1, 0, call.output(2).size(-1));
  // Dividing by the singular values would give no direction where one is 0.
  const auto [q, r] = qr(matmul(a, narrowed(v, -1, 0, count)), {.complete = attributes.complete});
  const Value diagonal = padded(main_diagonal(r), -1, 0, q.size(-1) - count);
  return {where(less(unsqueezed(diagonal, -2), 0), -q, q), narrowed(pairs[0], -1, 0, count), v};
}

Value write_pinv(const Call& call) {
  const DType dtype = call.input().dtype();
  Value a = to_dtype(call.input(), DType::F64);
  if (PinvAttributes::of(call.node()).symmetric) a = lower_triangle(a) + transposed(lower_triangle(a, -1));
  const auto [u, s, v] = svd(a);
  // The cutoff may be one of these values as `svd` gives it, which is rounded.
  const Value is_kept = greater(to_dtype(s, dtype), reshaped(to_dtype(call.input(1), dtype), batch_shape(a, {1})));
  return to_dtype(matmul(v * unsqueezed(where(is_kept, reciprocal(s), 0), -2), u, {.transpose_b = true}), dtype);
}

/// Taylor's series on a matrix that is scaled to a norm below one, squared back up.
Value write_matrix_exp(const Call& call) {
  constexpr int kTerms = 19;
  const Value a = call.input();
  const Value norm = max(down(abs(a)), {.axes = {-1}, .keep_dims = true});
  const Value is_finite = less(norm, kInfinity);
  const Value squarings = where(is_finite, ceil(log2(maximum(norm, 1))), 0);
  const Value scaled = a * pow(2, -squarings);
  const Value one = identities(a, a.size(-1));
  Value series = one;
  for (int term = kTerms; term > 0; --term) series = one + matmul(scaled, series) / term;
  const Value power = repeat_while(
      {series, squarings}, [](const Values& at) { return any_of(greater(at[1], 0)); },
      [](const Values& at) -> Values { return {where(greater(at[1], 0), matmul(at[0], at[0]), at[0]), at[1] - 1}; })[0];
  return where(is_finite, power, kNaN);
}

void add_linalg(RuleTable& table) {
  table.add("triangular_solve", computed_in(DType::F64, write_triangular_solve));
  table.add("lu", computed_in(DType::F64, write_lu));
  table.add("pivot_order", write_pivot_order);
  table.add("cholesky", computed_in(DType::F64, write_cholesky));
  table.add("qr", computed_in(DType::F64, write_qr));
  table.add("eigh", computed_in(DType::F64, write_eigh));
  table.add("svd", computed_in(DType::F64, write_svd));
  table.add("pinv", write_pinv);
  table.add("matrix_exp", computed_in(DType::F64, write_matrix_exp));
}

const RuleGroup kLinalg(add_linalg);

}  // namespace
}  // namespace lockstep::writer

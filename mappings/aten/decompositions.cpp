#include "mappings/aten/matrix_algebra.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/linalg/matrices.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"

// Orthogonal decompositions, and the ranks, pseudo-inverses and least squares that come from them.
namespace lockstep::aten {
namespace {

Value nothing(Call& call, DType dtype) { return ops::filled(call.graph(), {0}, 0, dtype); }

Values qr(Call& call) {
  const std::string mode = call.declares("mode") ? call.text("mode") : call.flag("some") ? "reduced" : "complete";
  if (mode != "reduced" && mode != "complete" && mode != "r")
    throw Error::bad_input("qr has no mode '{}'", printable(mode));
  const auto [q, r] = ops::qr(first_matrices(call), {.complete = mode == "complete"});
  return {mode == "r" ? nothing(call, q.dtype()) : q, r};
}

Values eigh(Call& call) {
  const std::string triangle = call.text("UPLO");
  const auto [values, vectors] = ops::eigh(symmetric_from(first_matrices(call), triangle == "U" || triangle == "u"));
  return {values, call.optional_flag("compute_v").value_or(true) ? vectors : nothing(call, values.dtype())};
}

Values linalg_svd(Call& call) {
  const auto [u, s, v] = ops::svd(first_matrices(call), {.complete = call.flag("full_matrices")});
  if (call.optional_flag("compute_uv").value_or(true)) return {u, s, ops::transposed(v)};
  return {nothing(call, s.dtype()), s, nothing(call, s.dtype())};
}

Values svd(Call& call) {
  const bool with_vectors = call.flag("compute_uv");
  const auto [u, s, v] = ops::svd(first_matrices(call), {.complete = !call.flag("some") || !with_vectors});
  return with_vectors ? Values{u, s, v} : Values{ops::zeros_like(u), s, ops::zeros_like(v)};
}

/// `b` times the Householder reflections that `a` and `tau` hold, from the left: Q b, or Qᵀ b.
Value reflected(Value a, Value tau, Value b, bool transposed) {
  Graph& graph = a.graph();
  const int64_t count = ops::fix_size(graph, tau.size(-1), "each Householder reflection is written out");
  const Value vectors = ops::lower_triangle(a, -1) + ops::identity(graph, a.size(-2), a.size(-1), a.dtype());
  for (int64_t step = 0; step < count; ++step) {
    const int64_t i = transposed ? step : count - 1 - step;
    const Value v = ops::narrowed(vectors, -1, i, 1);
    b = b - v * ops::unsqueezed(ops::narrowed(tau, -1, i, 1), -1) * ops::matmul(v, b, {.transpose_a = true});
  }
  return b;
}

Value householder_product(Call& call) {
  const Value a = first_matrices(call);
  return reflected(a, call.tensor(name_at(call, 1)), identity_like(a), false);
}

Value ormqr(Call& call) {
  const Value a = first_matrices(call);
  const Value tau = call.tensor("input2");
  const Value b = matrices(call, "input3");
  const bool transposed = call.flag("transpose");
  return call.flag("left") ? reflected(a, tau, b, transposed)
                           : ops::transposed(reflected(a, tau, ops::transposed(b), !transposed));
}

/// The singular values of `a` that count as zero: those up to the larger of two tolerances.
struct Cutoff {
  Value values;
  Value limit;

  Cutoff(Value a, Value absolute, Value relative) : values(ops::svd(ops::detach(a)).s) {
    const Value zero = ops::scalar_like(a, 0);
    if (!relative) {
      relative = ops::scalar_like(a, float_limits(a.dtype()).epsilon * max_of(a.size(-2), a.size(-1)));
      if (absolute) relative = ops::where(ops::greater(absolute, 0), zero, relative);
    }
    limit = ops::maximum(absolute ? absolute : zero, relative * ops::maximum(ops::max(values, {.axes = {-1}}), 0));
  }

  static Cutoff of(Call& call, Value a) {
    const auto given = [&](std::string_view name) {
      return call.has(name) ? call.tensor_as(name, a.dtype()) : Value();
    };
    return {a, given(call.declares("tol") ? "tol" : "atol"), given(call.declares("rcond") ? "rcond" : "rtol")};
  }

  Value rank() const {
    return ops::sum(ops::to_dtype(ops::greater(values, ops::unsqueezed(limit, -1)), DType::I64), {.axes = {-1}});
  }

  Value pseudo_inverse(Value a, bool symmetric = false) const {
    Shape shape = limit.shape();
    shape.insert(shape.end(), {a.size(-2), a.size(-1)});
    return ops::pinv(ops::broadcast_to(a, shape), limit, {.symmetric = symmetric});
  }
};

Value maybe_hermitian(Call& call) {
  const Value a = first_matrices(call);
  return call.optional_flag("hermitian").value_or(false) ? symmetric_from(a, false) : a;
}

Value pinv(Call& call) {
  const bool symmetric = call.optional_flag("hermitian").value_or(false);
  return Cutoff::of(call, maybe_hermitian(call)).pseudo_inverse(first_matrices(call), symmetric);
}

/// The solution of least norm. What else there is depends on LAPACK's driver, as in PyTorch.
Values lstsq(Call& call) {
  const Value given_a = first_matrices(call);
  const Value given_b = call.tensor("b");
  const bool vectors = given_b.rank() < given_a.rank();
  const auto [a, b] = with_one_batch(given_a, vectors ? ops::unsqueezed(given_b, -1) : given_b);
  const std::string driver = call.optional_text("driver").value_or("gelsy");
  const Cutoff cutoff = Cutoff::of(call, a);
  const Value x = ops::matmul(cutoff.pseudo_inverse(a), b);
  const Cutoff own = Cutoff::of(call, given_a);

  Value residuals = nothing(call, a.dtype());
  if (driver != "gelsy" &&
      ops::decide(call.graph(), gt(a.size(-2), a.size(-1)), "lstsq gives residuals for tall matrices alone")) {
    ops::check_all(ops::equal(own.rank(), a.size(-1)),
                   "lstsq is converted for matrices of full rank, where it gives residuals");
    const Value misses = ops::matmul(a, x) - b;
    residuals = ops::sum(misses * misses, {.axes = {-2}});
  }
  return {vectors ? ops::squeezed(x, -1) : x, residuals, driver == "gels" ? nothing(call, DType::I64) : own.rank(),
          driver == "gelsd" || driver == "gelss" ? own.values : nothing(call, a.dtype())};
}

void add_decompositions(MappingTable& table) {
  table.add({"aten::linalg_qr", "aten::qr"}, qr);
  table.add({"aten::linalg_eigh", "aten::_linalg_eigh"}, eigh);
  table.add("aten::linalg_eigvalsh", [](Call& call) { return eigh(call).front(); });
  table.add({"aten::linalg_svd", "aten::_linalg_svd"}, linalg_svd);
  table.add("aten::svd", svd);
  table.add("aten::linalg_svdvals", [](Call& call) { return ops::svd(first_matrices(call)).s; });
  table.add({"aten::linalg_householder_product", "aten::orgqr"}, householder_product);
  table.add("aten::ormqr", ormqr);
  table.add({"aten::linalg_pinv", "aten::pinverse"}, pinv);
  table.add("aten::linalg_matrix_rank", [](Call& call) { return Cutoff::of(call, maybe_hermitian(call)).rank(); });
  table.add("aten::linalg_lstsq", lstsq);
}

const MappingGroup kDecompositions(add_decompositions);

}  // namespace
}  // namespace lockstep::aten

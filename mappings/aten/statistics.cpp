#include <algorithm>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"

namespace lockstep::aten {
namespace {

/// The number that `var` takes from the count of elements.
Expr correction_of(Call& call) {
  if (call.has("unbiased")) return call.flag("unbiased") ? 1 : 0;
  return call.optional_number("correction").value_or(1);
}

/// The variance or its root, and the mean. Two passes, since the mean of squares less the squared mean cancels.
Values spread_and_mean(Call& call, bool root) {
  const Operands in = Operands::promoted(call, {"self"});
  const Value x = in["self"];
  const Reduced reduced = Reduced::of(call, x);
  const Value mean = reduced.keeping_dims().mean(x);
  const Value squares = reduced.sum(squared_magnitude(minus(x, mean)));
  const Value variance = squares / max_of(reduced.count(x) - correction_of(call), 0);
  return {ops::to_dtype(root ? norm_root(variance) : variance, real_dtype(in.result_dtype())),
          in.rounded(reduced.finished(mean))};
}

Value var(Call& call) { return spread_and_mean(call, false).front(); }

Value deviation(Call& call) { return spread_and_mean(call, true).front(); }

Values var_mean(Call& call) { return spread_and_mean(call, false); }

Values deviation_and_mean(Call& call) { return spread_and_mean(call, true); }

Value norm_over(const Reduced& reduced, Value x, double order) {
  if (order == 2) return norm_root(reduced.sum(squared_magnitude(x)));
  const Value size = magnitude(x);
  if (order == 0) return reduced.sum(ops::to_dtype(ops::not_equal(size, 0), size.dtype()));
  if (order == 1) return reduced.sum(size);
  if (order == kInfinity) return ops::relu(reduced.max(size));  // 0 where there are no elements
  if (order == -kInfinity) return reduced.min(size);
  // A zero has no gradient, even where its power has an infinite slope.
  const Value is_zero = ops::equal(size, 0);
  const Value powers = ops::where(is_zero, order > 0 ? 0 : kInfinity, ops::pow(ops::where(is_zero, 1, size), order));
  return norm_root(reduced.sum(powers), order);
}

Value norm_of_order(Call& call, double order) {
  const Operands in(call, call.optional_dtype("dtype").value_or(call.result_type({"self"})));
  const Value x = in["self"];
  if (!is_floating(real_dtype(x.dtype()))) throw Error::bad_input("{} takes no {}", call.op(), x);
  return ops::to_dtype(norm_over(Reduced::of(call, x), x, order), real_dtype(in.result_dtype()));
}

Value norm(Call& call) { return norm_of_order(call, call.optional_real("p").value_or(2)); }

Value vector_norm(Call& call) { return norm_of_order(call, call.optional_real("ord").value_or(2)); }

Reduced all_axes_but(int64_t axis, int64_t rank) {
  Reduced reduced{axis_range(0, rank), true};
  std::erase(reduced.axes, normalize_axis(axis, rank));
  return reduced;
}

Value norm_except_dim(Call& call) {
  const Operands in = Operands::promoted(call, {"v"});
  const Value x = in["v"];
  const int64_t axis = call.integer("dim");
  // Here -1 stands for no axis, not for the last.
  const Reduced reduced = axis == -1 ? Reduced{axis_range(0, x.rank())} : all_axes_but(axis, x.rank());
  return in.rounded(norm_over(reduced, x, call.real("pow")));
}

Value renorm(Call& call) {
  constexpr double kMargin = 1e-7;
  const Operands in = Operands::promoted(call, {"self"});
  const Value x = in["self"];
  const Expr limit = call.number("maxnorm");
  const Value norms = norm_over(all_axes_but(call.integer("dim"), x.rank()), x, call.real("p"));
  const Value factor = ops::where(ops::greater(norms, limit), limit / (norms + kMargin), 1);
  return in.rounded(times(x, ops::to_dtype(factor, x.dtype())));
}

/// Of the rows of `self`, as a matrix even where there is one row.
Value covariance_matrix(Call& call, const Operands& in) {
  Value x = in["self"];
  if (x.rank() > 2) throw Error::bad_input("{} takes at most two axes, not {}", call.op(), x);
  while (x.rank() < 2) x = ops::unsqueezed(x, 0);
  const DType real = real_dtype(x.dtype());
  const Value frequencies = call.tensor_as("fweights", real);
  const Value reliabilities = call.tensor_as("aweights", real);
  Value weights = ops::filled(call.graph(), {x.size(1)}, 1, real);
  for (const Value given : {frequencies, reliabilities}) {
    if (!given) continue;
    ops::check_all(ops::greater_equal(given, 0), "cov takes no negative weights");
    weights = weights * ops::reshaped(given, {x.size(1)});
  }
  const auto like_x = [&](Value value) { return ops::to_dtype(value, x.dtype()); };
  const Value total = Reduced{{0}}.sum(weights);
  const Value centred = minus(x, over(Reduced{{1}, true}.sum(times(x, like_x(weights))), like_x(total)));
  const Expr correction = call.optional_number("correction").value_or(1);
  const Value lost = reliabilities ? Reduced{{0}}.sum(weights * reliabilities) / total : ops::scalar_like(total, 1);
  const Value weighted = conjugate(ops::transposed(times(centred, like_x(weights))));
  const Value products = call.invoke("aten::matmul", {{"self", centred}, {"other", weighted}}).value();
  return over(products, like_x(ops::relu(total - lost * correction)));
}

Value squeezed_if_single(Value matrix) {
  const bool single = ops::decide(matrix.graph(), eq(matrix.size(0), 1), "one variable gives a result of rank 0");
  return single ? ops::reshaped(matrix, {}) : matrix;
}

Value cov(Call& call) {
  const Operands in = Operands::floating(call, {"self", "aweights"});
  return in.rounded(squeezed_if_single(covariance_matrix(call, in)));
}

Value corrcoef(Call& call) {
  const Operands in = Operands::floating(call, {"self"});
  const Value covariance = squeezed_if_single(covariance_matrix(call, in));
  if (covariance.rank() == 0) return in.rounded(over(covariance, covariance));
  const Expr& count = covariance.size(0);
  const Value variances = ops::flattened(real_part(covariance));
  const Value diagonal = ops::selected(ops::reshaped(ops::padded(variances, 0, 0, count), {count, count + 1}), 1, 0);
  const Value deviations = ops::to_dtype(ops::sqrt(diagonal), covariance.dtype());
  const Value ratios = over(over(covariance, ops::unsqueezed(deviations, 1)), deviations);
  return in.rounded(on_parts(ratios, [](Value part) { return ops::clamp(part, -1, 1); }));
}

void add_statistics(MappingTable& table) {
  table.declare(Trait::Sum, {"aten::var", "aten::std", "aten::var_mean", "aten::std_mean", "aten::norm",
                             "aten::linalg_norm", "aten::linalg_vector_norm"});

  table.add("aten::var", var);
  table.add("aten::std", deviation);
  table.add("aten::var_mean", var_mean);
  table.add("aten::std_mean", deviation_and_mean);
  table.add({"aten::norm", "aten::frobenius_norm"}, norm);
  table.add("aten::linalg_vector_norm", vector_norm);
  table.add("aten::norm_except_dim", norm_except_dim);
  table.add("aten::renorm", renorm);
  table.add("aten::cov", cov);
  table.add("aten::corrcoef", corrcoef);
}

const MappingGroup kStatistics(add_statistics);

}  // namespace
}  // namespace lockstep::aten

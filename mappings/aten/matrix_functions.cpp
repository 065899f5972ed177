#include <cmath>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/matrix_algebra.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/linalg/matrices.h"
#include "ops/product/ops.h"
#include "ops/scan/ops.h"

// Norms, powers and other functions of matrices.
namespace lockstep::aten {
namespace {

/// A number, "fro" or "nuc".
struct NormOrder {
  double number = 0;
  std::string name;

  static NormOrder of(Call& call, std::string_view argument, NormOrder otherwise) {
    if (!call.has(argument)) return otherwise;
    return call.is_number(argument) ? NormOrder{call.real(argument), ""} : NormOrder{0, call.text(argument)};
  }
};

Value vector_norm(const Call& call, Value x, double order, const std::vector<int64_t>& axes, bool keep_dims) {
  const SourceValue dim = axes.empty() ? SourceValue() : SourceValue(axes);
  return call.invoke("aten::linalg_vector_norm", {{"self", x}, {"ord", order}, {"dim", dim}, {"keepdim", keep_dims}})
      .value();
}

/// Over the last two axes.
Value norm_of_matrices(const Call& call, Value a, const NormOrder& order) {
  if (order.name == "fro") return vector_norm(call, a, 2, {-2, -1}, false);
  const Reduced last{{a.rank() - 2}};
  if (order.name == "nuc") return last.sum(ops::svd(a).s);
  const double size = std::abs(order.number);
  if (!order.name.empty() || (size != 1 && size != 2 && size != kInfinity)) {
    throw Error::bad_input("matrices have no norm of order {}",
                           order.name.empty() ? to_string(order.number) : printable(order.name));
  }
  const Value candidates = size == 2 ? ops::svd(a).s : vector_norm(call, a, 1, {size == 1 ? -2 : -1}, false);
  return order.number > 0 ? ops::relu(last.max(candidates)) : last.min(candidates);  // An empty matrix has norm 0.
}

Value matrix_norm_along(Call& call, Value x, const NormOrder& order, const std::vector<int64_t>& given_axes) {
  const std::vector<int64_t> axes = normalize_axes(given_axes, x.rank());
  if (axes.size() != 2) throw Error::bad_input("a matrix norm is over two axes, but got {}", given_axes);
  std::vector<int64_t> to_back = axis_range(0, x.rank());
  Shape kept = x.shape();
  for (const int64_t axis : axes) {
    std::erase(to_back, axis);
    to_back.push_back(axis);
    kept[axis] = 1;
  }
  const Value norm = norm_of_matrices(call, ops::permuted(x, to_back), order);
  return call.flag("keepdim") ? ops::reshaped(norm, kept) : norm;
}

Value norm_operand(Call& call) {
  const Value x = call.tensor("self");
  return ops::to_dtype(x, call.optional_dtype("dtype").value_or(x.dtype()));
}

std::vector<int64_t> matrix_axes(Call& call) {
  return call.has("dim") ? call.integers("dim") : std::vector<int64_t>{-2, -1};
}

Value linalg_norm(Call& call) {
  const Value x = norm_operand(call);
  const NormOrder order = NormOrder::of(call, "ord", {2, ""});
  const bool of_matrices = call.has("ord") && (call.has("dim") ? std::ssize(call.integers("dim")) : x.rank()) == 2;
  if (of_matrices || !order.name.empty()) return matrix_norm_along(call, x, order, matrix_axes(call));
  return vector_norm(call, x, order.number, call.integers("dim"), call.flag("keepdim"));
}

Value cond(Call& call) {
  const Value a = first_matrices(call);
  const NormOrder order = NormOrder::of(call, "p", {2, ""});
  if (std::abs(order.number) == 2) {
    return norm_of_matrices(call, a, order) / norm_of_matrices(call, a, {-order.number, ""});
  }
  const Value inverse = call.invoke("aten::linalg_inv_ex", {{"A", a}, {"check_errors", false}}).values().front();
  const Value result = norm_of_matrices(call, a, order) * norm_of_matrices(call, inverse, order);
  return ops::where(ops::is_nan(result), kInfinity, result);
}

Value matrix_power(Call& call) {
  const int64_t exponent = call.integer("n");
  Value square = exponent < 0 ? inverse_of(first_matrices(call)) : first_matrices(call);
  Value result;
  for (int64_t rest = exponent; rest != 0; rest /= 2, square = ops::matmul(square, square)) {
    if (rest % 2 != 0) result = result ? ops::matmul(result, square) : square;
  }
  return result ? result : identity_like(square);
}

Value matrix_exp(Call& call) {
  const Value a = first_matrices(call);
  return ops::to_dtype(ops::matrix_exp(ops::to_dtype(a, compute_dtype(a.dtype()))), a.dtype());
}

Value trace(Call& call) {
  const Value a = call.tensor("self");
  if (a.rank() != 2) throw Error::bad_input("trace takes a matrix, but got {}", a);
  return Reduced{{0}}.sum(ops::main_diagonal(is_floating(real_dtype(a.dtype())) ? a : ops::to_dtype(a, DType::I64)));
}

Value vander(Call& call) {
  Value x = call.tensor("x");
  if (!is_floating(real_dtype(x.dtype()))) x = ops::to_dtype(x, DType::I64);
  if (x.rank() == 0) x = ops::flattened(x);
  Shape shape = x.shape();
  shape.push_back(call.optional_number("N").value_or(x.size(-1)));
  const Value factors = ops::padded(ops::broadcast_to(ops::unsqueezed(x, -1), shape), -1, 1, -1, 1);
  const Value powers = ops::cumprod(factors, {.axis = -1});
  return call.optional_flag("increasing").value_or(true) ? powers : ops::flipped(powers, -1);
}

Value kron(Call& call) {
  const Values both = call.promoted({"self", "other"});
  const int64_t rank = std::max(both[0].rank(), both[1].rank());
  const auto size = [&](Value x, int64_t axis) { return axis < rank - x.rank() ? Expr(1) : x.size(axis - rank); };
  Shape outer;
  Shape inner;
  Shape merged;
  for (int64_t axis = 0; axis < rank; ++axis) {
    outer.insert(outer.end(), {size(both[0], axis), 1});
    inner.insert(inner.end(), {1, size(both[1], axis)});
    merged.push_back(size(both[0], axis) * size(both[1], axis));
  }
  const Value a = ops::reshaped(both[0], outer);
  const Value b = ops::reshaped(both[1], inner);
  return ops::reshaped(a.dtype() == DType::Bool ? ops::logical_and(a, b) : times(a, b), merged);
}

int64_t cross_axis(Call& call, Value x) {
  if (call.has("dim")) return call.axis("dim", x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (ops::decide(call.graph(), eq(x.size(axis), 3), "cross without `dim` takes the first axis of size 3"))
      return axis;
  }
  throw Error::bad_input("cross needs an axis of size 3, but got {}", x);
}

Value cross(Call& call) {
  const Values both = broadcast_together(call.promoted({"self", "other"}));
  const int64_t axis = cross_axis(call, call.tensor("self"));
  ops::check_that(call.graph(), eq(both[0].size(axis), 3),
                  format_text("cross needs size 3 along axis {} of {}", axis, both[0]));
  const auto term = [&](int64_t i, int64_t j) {
    return times(ops::narrowed(both[0], axis, i, 1), ops::narrowed(both[1], axis, j, 1));
  };
  return ops::concatenated(
      {minus(term(1, 2), term(2, 1)), minus(term(2, 0), term(0, 2)), minus(term(0, 1), term(1, 0))}, axis);
}

void add_matrix_functions(MappingTable& table) {
  table.add("aten::linalg_norm", linalg_norm);
  table.add("aten::linalg_matrix_norm", [](Call& call) {
    return matrix_norm_along(call, norm_operand(call), NormOrder::of(call, "ord", {0, "fro"}), matrix_axes(call));
  });
  table.add("aten::nuclear_norm",
            [](Call& call) { return matrix_norm_along(call, norm_operand(call), {0, "nuc"}, matrix_axes(call)); });
  table.add("aten::linalg_cond", cond);
  table.add({"aten::linalg_matrix_power", "aten::matrix_power"}, matrix_power);
  table.add({"aten::linalg_matrix_exp", "aten::matrix_exp"}, matrix_exp);
  table.add("aten::trace", trace);
  table.add({"aten::linalg_vander", "aten::vander"}, vander);
  table.add("aten::kron", kron);
  table.add({"aten::linalg_cross", "aten::cross"}, cross);
}

const MappingGroup kMatrixFunctions(add_matrix_functions);

}  // namespace
}  // namespace lockstep::aten

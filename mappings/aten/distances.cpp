#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/linalg/matrices.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"

namespace lockstep::aten {
namespace {

Value norm_along(const Call& call, Value x, double order, int64_t axis, bool keep_dims = false) {
  const std::vector<int64_t> axes = {axis};
  return call.invoke("aten::linalg_vector_norm", {{"self", x}, {"ord", order}, {"dim", axes}, {"keepdim", keep_dims}})
      .value();
}

/// Along the last axis. Points with no coordinates are 0 apart in every norm.
Value lengths_of(const Call& call, Value differences, double order) {
  // Unlike the norm of order 0, this keeps a NaN.
  if (order == 0) return Reduced{{differences.rank() - 1}}.sum(ops::minimum(ops::ceil(ops::abs(differences)), 1));
  return norm_along(call, differences, differences.size(-1).is(0) ? 1 : order, -1);
}

Value dist(Call& call) {
  const Values both = call.promoted({"self", "other"});
  return norm_along(call, ops::flattened(minus(both[0], both[1])), call.real("p"), 0);
}

Value pairwise_distance(Call& call) {
  const DType dtype = floating_dtype(call.result_type({"x1", "x2"}));
  const Value difference = minus(call.tensor_as("x1", dtype), call.tensor_as("x2", dtype));
  return norm_along(call, plus(difference, call.tensor_as("eps", dtype)), call.real("p"), -1, call.flag("keepdim"));
}

Value cosine_similarity(Call& call) {
  // PyTorch broadcasts two floats before it promotes them, so one of rank 0 counts in full.
  const Value x1 = call.tensor("x1");
  const Value x2 = call.tensor("x2");
  const DType wider = promote_types(x1.dtype(), x2.dtype());
  const Values both = broadcast_together(is_floating(x1.dtype()) && is_floating(x2.dtype())
                                             ? Values{ops::to_dtype(x1, wider), ops::to_dtype(x2, wider)}
                                             : call.promoted({"x1", "x2"}));
  const int64_t axis = call.axis("dim", both[0].rank());
  const auto unit = [&](Value x) {
    // PyTorch raises the norm to `eps` without the gradient knowing.
    const Value norm = norm_along(call, x, 2, axis, true);
    return x / ops::redirect(ops::maximum(norm, call.number("eps")), norm);
  };
  const Value terms = unit(both[0]) * unit(both[1]);
  return terms.rank() == 0 ? terms : Reduced{{axis}}.sum(terms);
}

/// |a|² + |b|² - 2ab, which needs no tensor of all differences. PyTorch takes it for all but a few rows.
Value euclidean_by_product(Value a, Value b) {
  const auto squares = [](Value x) { return Reduced{{x.rank() - 1}, true}.sum(x * x); };
  return norm_root(ops::relu(squares(a) + ops::transposed(squares(b)) - ops::matmul(a, b, {.transpose_b = true}) * 2));
}

Value cdist(Call& call) {
  const Value a = call.tensor("x1");
  const Value b = call.tensor("x2");
  const double order = call.real("p");
  const int64_t mode = call.optional_integer("compute_mode").value_or(0);
  // Both ways are right at any size, so the example may choose without a guard.
  const bool many = (gt(a.size(-2), 25) || gt(b.size(-2), 25)).example().value_or(true).truth();
  if (order == 2 && (mode == 1 || (mode == 0 && many))) return euclidean_by_product(a, b);
  return lengths_of(call, ops::unsqueezed(a, -2) - ops::unsqueezed(b, -3), order);
}

Value pdist(Call& call) {
  const Value x = call.tensor("self");
  if (x.rank() != 2) throw Error::bad_input("pdist takes a matrix, but got {}", x);
  const Expr rows = x.size(0);
  const Value pairs = ops::nonzero(ops::greater(ops::diagonal_numbers(call.graph(), rows, rows), 0),
                                   {.count = floor_div(rows * (rows - 1), 2)});
  const Value differences = ops::take(x, ops::selected(pairs, 1, 0)) - ops::take(x, ops::selected(pairs, 1, 1));
  return lengths_of(call, differences, call.real("p"));
}

void add_distances(MappingTable& table) {
  table.add("aten::dist", dist);
  table.add("aten::pairwise_distance", pairwise_distance);
  table.add("aten::cosine_similarity", cosine_similarity);
  table.add({"aten::cdist", "aten::_cdist_forward"}, cdist);
  table.add({"aten::pdist", "aten::_pdist_forward"}, pdist);
}

const MappingGroup kDistances(add_distances);

}  // namespace
}  // namespace lockstep::aten

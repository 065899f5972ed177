// Sorting, searching, and the statistics that are read off a sorted axis.
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "ops/sorting/ops.h"

namespace lockstep::aten {
namespace {

Values sort(Call& call) {
  call.waive("stable");
  const Along along = Along::of(call, call.tensor("self"));
  const bool descending = call.optional_flag("descending").value_or(false);
  const auto [values, indices] = ops::sort(along.x, {.axis = along.axis, .descending = descending});
  return {along.restored(values), along.restored(indices)};
}

Value argsort(Call& call) { return sort(call).back(); }

Value msort(Call& call) {
  const Value x = call.tensor("self");
  return x.rank() == 0 ? x : ops::sort(x, {.axis = 0}).values;
}

Values topk(Call& call) {
  call.waive("sorted");  // any order is right where it is false
  const Along along = Along::of(call, call.tensor("self"));
  const auto [values, indices] =
      ops::topk(along.x, {.k = call.sizes("k").at(0), .axis = along.axis, .largest = call.flag("largest")});
  return {along.restored(values), along.restored(indices)};
}

/// The values and indices at `place` in the sorted order, which has size 1 along the axis.
Values at_place(Call& call, const Along& along, Value order, Value place) {
  const bool keep_dims = call.optional_flag("keepdim").value_or(false);
  const Value index = ops::gather(order, place, {.axis = along.axis});
  return {along.reduced(ops::gather(along.x, index, {.axis = along.axis}), keep_dims), along.reduced(index, keep_dims)};
}

Value order_of(const Along& along) { return ops::sort(along.x, {.axis = along.axis}).indices; }

/// How many elements of each line are not NaN, and so sort before those that are.
Value count_numbers(const Along& along) {
  return Reduced{{along.axis}, true}.sum(ops::to_dtype(ops::logical_not(ops::is_nan(along.x)), DType::I64));
}

Values kthvalue(Call& call) {
  const Along along = Along::of(call, call.tensor("self"));
  const Expr k = call.number("k");
  ops::check_that(call.graph(), ge(k, 1) && le(k, along.length()),
                  format_text("kthvalue: k is {}, out of range for {}", k, along.x));
  Shape shape = along.x.shape();
  shape[along.axis] = 1;
  return at_place(call, along, order_of(along), ops::filled(call.graph(), shape, k - 1, DType::I64));
}

/// The lower of two middle elements. Unless NaN is skipped, the first one is the median.
Values median_along(Call& call, const Along& along, bool skip_nan) {
  ops::check_that(call.graph(), gt(along.length(), 0), "median needs an element along its axis");
  const Value numbers = count_numbers(along);
  const Value middle = ops::maximum(numbers - 1, 0) / 2;
  const Value place = skip_nan ? ops::where(ops::equal(numbers, 0), floor_div(along.length() - 1, 2), middle)
                               : ops::where(ops::less(numbers, along.length()), numbers, middle);
  return at_place(call, along, order_of(along), place);
}

Value median_of_all(Call& call, bool skip_nan) {
  const Value self = call.tensor("self");
  const Value x = ops::reshaped(self, {product(self.shape())});
  if (!is_floating(x.dtype())) return median_along(call, {x}, skip_nan).front();
  // No elements count as one NaN.
  const Value some = ops::padded(x, 0, 0, choose(eq(x.size(0), 0), 1, 0), kNaN);
  const Value median = median_along(call, {some}, skip_nan).front();
  // All elements that equal the median share its gradient, as the ties of a maximum do.
  const Value is_median = ops::where(ops::is_nan(median), ops::is_nan(some), ops::equal(some, median));
  return Reduced{{0}}.max(ops::where(is_median, some, -kInfinity));
}

Mapping median(bool skip_nan) {
  return [skip_nan](Call& call) -> SourceValue {
    if (!call.has("dim")) return median_of_all(call, skip_nan);
    return median_along(call, Along::of(call, call.tensor("self")), skip_nan);
  };
}

/// The smallest of the commonest values, at its last position.
Values mode(Call& call) {
  const Along along = Along::of(call, call.tensor("self"));
  const auto [values, order] = ops::sort(along.x, {.axis = along.axis});
  const Value rows = ops::move_axis(values, along.axis, -1);
  const Value ends = ops::searchsorted(rows, rows, {.right = true});
  const Value commonest = ops::arg_max(ends - ops::searchsorted(rows, rows), {.keep_dims = true});
  return at_place(call, along, order, ops::move_axis(ops::gather(ends, commonest, {.axis = -1}) - 1, -1, along.axis));
}

/// The values of sorted rows at fractional places.
Value read_between(Value rows, Value places, const std::string& interpolation) {
  const auto at = [&](Value whole) { return ops::gather(rows, ops::to_dtype(whole, DType::I64), {.axis = -1}); };
  if (interpolation == "lower") return at(ops::floor(places));
  if (interpolation == "higher") return at(ops::ceil(places));
  if (interpolation == "nearest") return at(ops::round(places));
  if (interpolation != "linear" && interpolation != "midpoint") {
    throw Error::bad_input("quantile has no interpolation '{}'", interpolation);
  }
  const Value weight = interpolation == "linear" ? places - ops::floor(places) : ops::scalar_like(places, 0.5);
  const Value below = at(ops::floor(places));
  return interpolated(below, at(ops::ceil(places)), weight);
}

Value quantile_of(Call& call, bool skip_nan) {
  const Value self = call.tensor("self");
  const Value q = call.tensor_as("q", self.dtype());
  if (q.rank() > 1) throw Error::bad_input("quantile takes a q of rank 0 or 1, not {}", q);
  ops::check_all(ops::logical_and(ops::greater_equal(q, 0), ops::less_equal(q, 1)), "quantile takes a q from 0 to 1");
  const Reduced reduced = Reduced::of(call, self);
  const bool of_all = std::ssize(reduced.axes) == self.rank();
  const Value x =
      of_all ? ops::reshaped(self, {product(self.shape())}) : ops::move_axis(self, reduced.axes.front(), -1);
  ops::check_that(call.graph(), gt(x.size(-1), 0), "quantile needs an element along its axis");

  const Value numbers = count_numbers({x, x.rank() - 1});
  const Value among_numbers = ops::to_dtype(ops::maximum(numbers - 1, 0), x.dtype()) * q;
  const Value places =
      skip_nan ? among_numbers : ops::where(ops::less(numbers, x.size(-1)), x.size(-1) - 1, among_numbers);
  const Value result = read_between(ops::sort(x).values, places, call.text("interpolation"));

  Shape shape = q.shape();
  for (int64_t axis = 0; axis < self.rank(); ++axis) {
    const bool is_reduced = of_all || axis == reduced.axes.front();
    if (!is_reduced || reduced.keep_dims) shape.push_back(is_reduced ? Expr(1) : self.size(axis));
  }
  return ops::reshaped(ops::move_axis(result, -1, 0), shape);
}

Value quantile(Call& call) { return quantile_of(call, false); }

Value nanquantile(Call& call) { return quantile_of(call, true); }

Value search_in(Call& call, std::string_view sequence) {
  const Values in = call.promoted({sequence, "self"});
  const Value sorter = call.optional_tensor("sorter");
  const Value sorted = sorter ? ops::gather(in[0], sorter, {.axis = -1}) : in[0];
  const std::string side = call.optional_text("side").value_or("left");
  if (side != "left" && side != "right") throw Error::bad_input("searchsorted has no side '{}'", side);
  const bool right = call.flag("right") || side == "right";
  // PyTorch puts NaN behind everything, other NaNs included.
  const Value places =
      ops::where(ops::is_nan(in[1]), sorted.size(-1), ops::searchsorted(sorted, in[1], {.right = right}));
  return ops::to_dtype(places, call.flag("out_int32") ? DType::I32 : DType::I64);
}

Value searchsorted(Call& call) { return search_in(call, "sorted_sequence"); }

Value bucketize(Call& call) { return search_in(call, "boundaries"); }

Value isin(Call& call) {
  call.waive("assume_unique");
  const Values in = call.promoted({name_at(call, 0), name_at(call, 1)});
  const Value sorted = ops::sort(ops::reshaped(in[1], {product(in[1].shape())})).values;
  const Value has_equal =
      ops::less(ops::searchsorted(sorted, in[0]), ops::searchsorted(sorted, in[0], {.right = true}));
  const Value found = ops::logical_and(has_equal, ops::logical_not(ops::is_nan(in[0])));
  return call.flag("invert") ? ops::logical_not(found) : found;
}

void add_sorting(MappingTable& table) {
  table.declare(Trait::Kink, {"aten::median", "aten::nanmedian", "aten::kthvalue"});

  table.add("aten::sort", sort);
  table.add("aten::argsort", argsort);
  table.add("aten::msort", msort);
  table.add("aten::topk", topk);
  table.add("aten::kthvalue", kthvalue);
  table.add("aten::median", median(false));
  table.add("aten::nanmedian", median(true));
  table.add("aten::mode", mode);
  table.add("aten::quantile", quantile);
  table.add("aten::nanquantile", nanquantile);
  table.add("aten::searchsorted", searchsorted);
  table.add("aten::bucketize", bucketize);
  table.add("aten::isin", isin);
}

const MappingGroup kSorting(add_sorting);

}  // namespace
}  // namespace lockstep::aten

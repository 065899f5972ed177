#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"
#include "ops/sorting/ops.h"

namespace lockstep::onnx {
namespace {

SourceValue top_k(Call& call) {
  // Sorted is one of the orders that `sorted=0` allows.
  call.waive("sorted");
  const Shape k = call.sizes(call.declares("K") ? "K" : "k");
  require_count(call, "K", k.size(), 1);
  const auto top = ops::topk(
      input(call),
      {.k = k.front(), .axis = call.integer("axis"), .largest = call.optional_flag("largest").value_or(true)});
  return results(call, {top.values, top.indices});
}

/// The sets of equal rows of a matrix.
struct Groups {
  /// Per group: its first row, and how many it has.
  Value firsts;
  Value counts;
  /// Per row: its group.
  Value membership;
};

/// In the rows' lexicographic order.
Groups group_rows(Value rows) {
  const Expr count = rows.size(0);
  const Value order = rows.size(1).is(1) ? ops::sort(ops::squeezed(rows, 1)).indices : ops::order_rows(rows);
  const Value sorted = ops::take(rows, order);
  const Value place = ops::indices(rows.graph(), count);
  const Value differs = ops::not_equal(sorted, ops::take(sorted, ops::maximum(place - 1, 0)));
  const Value opens = ops::logical_or(ops::equal(place, 0), ops::max(differs, {.axes = {1}}));
  const Value starts = ops::squeezed(ops::nonzero_positions(opens), 1);
  const Value ends = ops::narrowed(ops::padded(starts, 0, 0, 1, count), 0, 1, starts.size(0));
  return {ops::take(order, starts), ends - starts,
          ops::put(place, order, ops::cumsum(ops::to_dtype(opens, DType::I64)) - 1)};
}

Groups by_first_appearance(const Groups& groups) {
  const auto [firsts, order] = ops::sort(groups.firsts);
  const Value numbers = ops::indices(firsts.graph(), firsts.size(0));
  return {firsts, ops::take(groups.counts, order), ops::take(ops::put(numbers, order, numbers), groups.membership)};
}

SourceValue unique(Call& call) {
  const Value x = call.has("axis") ? input(call) : ops::reshaped(input(call), {product(input(call).shape())});
  const int64_t axis = normalize_axis(call.optional_integer("axis").value_or(0), x.rank());
  const Value slices = ops::move_axis(x, axis, 0);
  Groups groups =
      group_rows(ops::reshaped(slices, {slices.size(0), product(sizes_between(slices.shape(), 1, x.rank()))}));
  if (!call.flag("sorted")) groups = by_first_appearance(groups);
  return results(call, {ops::take(x, groups.firsts, {.axis = axis}), groups.firsts, groups.membership, groups.counts});
}

void add_sorting(MappingTable& table) {
  table.add("onnx::TopK", top_k);
  table.add("onnx::Unique", unique);
}

const MappingGroup kSorting(add_sorting);

}  // namespace
}  // namespace lockstep::onnx

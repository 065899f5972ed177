#include "ops/indexing/ops.h"
#include "ops/recurrent/compose.h"
#include "ops/sorting/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

/// Ordered as `x`, with NaN on top, for which TopK has no place. Infinity makes way, and ties with the largest float.
Value key_of(Value x) {
  if (!is_floating(x.dtype())) return x;
  if (is_half(x.dtype())) x = to_dtype(x, DType::F32);
  return where(is_nan(x), kInfinity, minimum(x, float_limits(x.dtype()).largest));
}

/// TopK is stable by its definition.
Values first_in_order(const Call& call, int64_t axis, bool descending) {
  const Value x = call.input();
  const Value key = key_of(x);
  const Expr& count = call.output().size(axis);
  const Value positions =
      call.emit_all({resized(key, axis, count), call.output(1).type()}, "TopK", {key, vector_of(call.graph(), {count})},
                    {{"axis", normalize_axis(axis, x.rank())}, {"largest", int64_t{descending}}})[1];
  return {gather(x, positions, {axis}), positions};
}

Values write_sort(const Call& call) {
  const auto [axis, descending] = SortAttributes::of(call.node());
  return first_in_order(call, axis, descending);
}

Values write_topk(const Call& call) {
  const auto attributes = TopkAttributes::of(call.node());
  return first_in_order(call, attributes.axis, attributes.largest);
}

/// All values bisect at once.
Value write_searchsorted(const Call& call) {
  const Value sorted = key_of(call.input(0));
  const Value values = key_of(call.input(1));
  const Expr& length = sorted.size(-1);
  const Value none = zeros_like(call.output());
  if (length.is(0)) return none;
  const auto is_open = [](const Values& range) { return less(range[0], range[1]); };
  const auto halved = [&](const Values& range) -> Values {
    const Value middle = (range[0] + range[1]) / 2;
    const Value place = minimum(middle, length - 1);
    const Value found = sorted.rank() == 1 ? take(sorted, place) : gather(sorted, place, {-1});
    const bool right = SearchsortedAttributes::of(call.node()).right;
    const Value is_behind = logical_and(is_open(range), right ? less_equal(found, values) : less(found, values));
    return {where(is_behind, middle + 1, range[0]), where(is_behind, range[1], middle)};
  };
  return repeat_while(
      {none, filled_like(none, length)}, [&](const Values& range) { return any_of(is_open(range)); }, halved)[0];
}

/// A stable sort by each column, from the last.
Value write_order_rows(const Call& call) {
  const Value x = call.input();
  const Value order = indices(call.graph(), x.size(0));
  if (x.size(1).is(0)) return order;
  return iterate(scalar(call.graph(), x.size(1), DType::I64), {order}, [&](Value step, const Values& at) {
    return Values{take(at[0], sort(take(take(x, (x.size(1) - 1) - step, {1}), at[0])).indices)};
  })[0];
}

void add_sorting(RuleTable& table) {
  table.add("sort", write_sort);
  table.add("topk", write_topk);
  table.add("searchsorted", write_searchsorted);
  table.add("order_rows", write_order_rows);
}

const RuleGroup kSorting(add_sorting);

}  // namespace
}  // namespace lockstep::writer

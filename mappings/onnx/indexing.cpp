// Operators that read or write at places that a tensor gives.

#include <algorithm>

#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"

namespace lockstep::onnx {
namespace {

/// Indices as the native ops take them: i64, and counted from the front.
Value wrapped(Value index, const Expr& size) {
  if (!is_integer(index.dtype())) throw Error::bad_input("indices must be integers, but they are {}", index);
  const bool is_ready = index.dtype() == DType::I64 && index.constant() &&
                        std::ranges::all_of(index.constant().integers(), [](int64_t place) { return place >= 0; });
  return is_ready ? index : ops::wrap_index(index, {.size = size});
}

Value gather(Call& call) {
  const Value x = input(call);
  const Value index = input(call, 1);
  const int64_t axis = normalize_axis(call.integer("axis"), x.rank());
  if (!index.constant() || !is_integer(index.dtype()) || index.constant().count() != 1) {
    return ops::take(x, wrapped(index, x.size(axis)), {.axis = axis});
  }
  const int64_t place = index.constant().integers().front();
  ops::check_that(call.graph(), lt(place, x.size(axis)) && ge(place, -x.size(axis)),
                  format_text("the index {} is out of range for axis {} of {}", place, axis, x));
  return ops::reshaped(
      ops::narrowed(x, axis, place < 0 ? x.size(axis) + place : Expr(place), 1),
      joined({sizes_between(x.shape(), 0, axis), index.shape(), sizes_between(x.shape(), axis + 1, x.rank())}));
}

/// The corner of `x` that `index` covers: it may be smaller than `x` along the axes that it does not index.
Value covered_part(const Call& call, Value x, Value index, int64_t axis) {
  require_rank(call, index, x.rank(), x.rank());
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other != axis) x = ops::narrowed(x, other, 0, index.size(other));
  }
  return x;
}

Value gather_elements(Call& call) {
  const Value x = input(call);
  const Value index = input(call, 1);
  const int64_t axis = normalize_axis(call.integer("axis"), x.rank());
  return ops::gather(covered_part(call, x, index, axis), wrapped(index, x.size(axis)), {.axis = axis});
}

using Combine = ops::ScatterAttributes::Combine;

Combine reduction_of(Call& call) {
  return choice<Combine>(call, "reduction",
                         {{"none", Combine::Replace},
                          {"add", Combine::Add},
                          {"mul", Combine::Mul},
                          {"min", Combine::Min},
                          {"max", Combine::Max}});
}

Value scatter_elements(Call& call) {
  const Value x = input(call);
  const Value index = input(call, 1);
  const int64_t axis = normalize_axis(call.integer("axis"), x.rank());
  const Value part = covered_part(call, x, index, axis);
  const Value changed =
      ops::scatter(part, wrapped(index, x.size(axis)), input(call, 2), {.axis = axis, .combine = reduction_of(call)});
  return part == x ? changed : ops::splice(x, changed, {.starts = Shape(x.rank(), 0), .steps = Shape(x.rank(), 1)});
}

/// `x` with its indexed axes merged into the first, and the places along that axis.
struct FlatIndex {
  Value rows;
  Value places;
};

/// The last axis of `index` holds coordinates along the axes of `x` that follow the `batch` shared ones.
FlatIndex flat_index(const Call& call, Value x, Value index, int64_t batch) {
  require_rank(call, index, batch + 1, kAnyRank);
  const int64_t end = batch + ops::fix_size(call.graph(), index.size(-1), "it decides the rank of the result");
  require_rank(call, x, end, kAnyRank);
  const Shape batch_sizes = sizes_between(x.shape(), 0, batch);
  ops::check_that(call.graph(), same_shape(batch_sizes, sizes_between(index.shape(), 0, batch)),
                  format_text("the batch axes of {} and its indices {} differ", x, index));
  Value places = ops::reshaped(ops::indices(call.graph(), product(batch_sizes)),
                               joined({batch_sizes, Shape(index.rank() - 1 - batch, 1)}));
  for (int64_t axis = batch; axis < end; ++axis) {
    places = places * x.size(axis) + wrapped(ops::selected(index, -1, axis - batch), x.size(axis));
  }
  return {
      ops::reshaped(x, joined({{product(sizes_between(x.shape(), 0, end))}, sizes_between(x.shape(), end, x.rank())})),
      ops::broadcast_to(places, sizes_between(index.shape(), 0, index.rank() - 1))};
}

Value gather_nd(Call& call) {
  const int64_t batch = call.optional_integer("batch_dims").value_or(0);
  if (batch < 0) throw Error::bad_input("GatherND cannot take batch_dims={}", batch);
  const auto [rows, places] = flat_index(call, input(call), input(call, 1), batch);
  return ops::take(rows, places);
}

Value scatter_nd(Call& call) {
  const Value x = input(call);
  const Value updates = input(call, 2);
  const auto [rows, places] = flat_index(call, x, input(call, 1), 0);
  const Combine combine = reduction_of(call);
  if (combine == Combine::Replace || combine == Combine::Add) {
    return ops::reshaped(ops::put(rows, places, updates, {.accumulate = combine == Combine::Add}), x.shape());
  }
  const Shape shape = joined({{product(places.shape())}, sizes_between(rows.shape(), 1, rows.rank())});
  const Value index = ops::broadcast_to(along_axis(places, 0, rows.rank()), shape);
  return ops::reshaped(ops::scatter(rows, index, ops::reshaped(updates, shape), {.combine = combine}), x.shape());
}

Value tensor_scatter(Call& call) {
  const Value cache = input(call);
  const Value update = input(call, 1);
  require_rank(call, update, cache.rank(), cache.rank());
  const int64_t axis = normalize_axis(call.integer("axis"), cache.rank());
  Value places = along_axis(ops::indices(call.graph(), update.size(axis)), axis, cache.rank());
  if (const Value starts = input(call, 2)) places = places + along_axis(starts, 0, cache.rank());
  if (choice<bool>(call, "mode", {{"linear", false}, {"circular", true}}))
    places = ops::remainder(places, cache.size(axis));
  return ops::scatter(cache, ops::broadcast_to(places, update.shape()), update, {.axis = axis});
}

Value reverse_sequence(Call& call) {
  const Value x = input(call);
  const int64_t time_axis = normalize_axis(call.integer("time_axis"), x.rank());
  const Value lengths = along_axis(input(call, 1), call.integer("batch_axis"), x.rank());
  const Value time = along_axis(ops::indices(call.graph(), x.size(time_axis)), time_axis, x.rank());
  const Value places = ops::where(ops::less(time, lengths), lengths - 1 - time, time);
  return ops::gather(x, ops::broadcast_to(places, x.shape()), {.axis = time_axis});
}

Value compress(Call& call) {
  const Value x = call.has("axis") ? input(call) : ops::reshaped(input(call), {product(input(call).shape())});
  const Value condition = input(call, 1);
  require_rank(call, condition, 1, 1);
  const int64_t axis = normalize_axis(call.optional_integer("axis").value_or(0), x.rank());
  return ops::take(x, ops::squeezed(ops::nonzero_positions(condition), 1), {.axis = axis});
}

void add_indexing(MappingTable& table) {
  table.add("onnx::Gather", gather);
  table.add("onnx::GatherElements", gather_elements);
  table.add("onnx::GatherND", gather_nd);
  table.add({"onnx::Scatter", "onnx::ScatterElements"}, scatter_elements);
  table.add("onnx::ScatterND", scatter_nd);
  table.add("onnx::TensorScatter", tensor_scatter);
  table.add("onnx::ReverseSequence", reverse_sequence);
  table.add("onnx::Compress", compress);
  table.add("onnx::NonZero", [](Call& call) { return ops::transposed(ops::nonzero_positions(input(call))); });
}

const MappingGroup kIndexing(add_indexing);

}  // namespace
}  // namespace lockstep::onnx

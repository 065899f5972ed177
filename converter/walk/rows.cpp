#include "converter/walk/rows.h"

#include "converter/walk/columns.h"
#include "mappings/elements.h"
#include "mappings/promotion.h"
#include "mappings/source_tensor.h"
#include "ops/build.h"
#include "ops/reduction/ops.h"

namespace lockstep::walk {
namespace {

constexpr const char* kRows = "?rows";

Rows single(Graph& graph, const SourceValue& item) {
  const Value row = item.is_number() ? number_as_tensor(graph, item.number()) : item.value();
  return {.joined = standing_for(ops::unsqueezed(row, 0), {item}), .of_numbers = item.is_number()};
}

Expr total_of(Value lengths) { return ops::read_size(ops::sum(lengths, {.axes = {0}}), "length"); }

}  // namespace

DType exact_dtype_of(const Expr& number) {
  return number.type() == Expr::Type::Real ? DType::F64 : default_dtype_of(number);
}

Value number_as_tensor(Graph& graph, const Expr& number) { return ops::scalar(graph, number, exact_dtype_of(number)); }

bool is_rows(const SourceValue& value) {
  if (value.kind() != SourceValue::Kind::List || value.items().size() != 1) return false;
  const SourceValue& item = value.items().front();
  return item.kind() == SourceValue::Kind::Object && item.object().class_name == kRows;
}

bool has_open_length(const SourceValue& value) { return is_rows(value) || is_held_as_columns(value); }

Rows Rows::empty(Graph& graph, const TensorType& item, std::optional<int64_t> ragged_axis, bool of_numbers) {
  Shape shape = item.shape;
  if (ragged_axis) {
    shape[*ragged_axis] = 0;
  } else {
    shape.insert(shape.begin(), 0);
  }
  return {ops::filled(graph, shape, 0, item.dtype), ragged_axis,
          ragged_axis ? ops::filled(graph, {0}, 0, DType::I64) : Value(), of_numbers};
}

Rows Rows::of(const SourceValue& list) {
  SourceObject& marker = list.items().front().object();
  const SourceValue& axis = *marker.find("axis");
  return {*marker.find("joined"), axis.is_none() ? std::nullopt : std::optional(axis.number().integer()),
          *marker.find("lengths"), marker.find("of_numbers")->number().truth()};
}

SourceValue Rows::to_list() const {
  const SourceValue axis = ragged_axis ? SourceValue(*ragged_axis) : SourceValue();
  return SourceValue::list({SourceValue::object(
      {.class_name = kRows,
       .attributes = {{"joined", joined}, {"lengths", lengths}, {"axis", axis}, {"of_numbers", of_numbers}}})});
}

Expr Rows::count() const { return (ragged_axis ? lengths : joined).tensor()->type().size(0); }

TensorType Rows::item_type() const {
  TensorType type = joined.tensor()->type();
  if (!ragged_axis) type.shape.erase(type.shape.begin());
  return type;
}

Rows Rows::of(Graph& graph, const SourceValue& list) {
  if (is_rows(list)) return of(list);
  if (list.items().empty()) throw Error::bad_input("the list is empty");
  for (const SourceValue& item : list.items()) {
    if (!item.is_number() && !item.is_tensor())
      throw Error::unsupported("only the run knows which item of {} is meant", list);
  }
  Rows rows = single(graph, list.items().front());
  for (size_t i = 1; i < list.items().size(); ++i) rows = rows.with(list.items()[i]);
  return rows;
}

Expr Rows::place_of(const Expr& index) const {
  ops::check_that(joined.value().graph(), le(-count(), index) && lt(index, count()),
                  format_text("index {} is out of range for {} items", index, count()));
  return choose(lt(index, 0), index + count(), index);
}

SourceValue Rows::item(const Expr& index) const {
  const Rows one = part(place_of(index), 1);
  if (ragged_axis) return one.joined;
  const Value row = ops::squeezed(one.joined.value(), 0);
  return of_numbers ? SourceValue(element_of(row)) : standing_for(row, {joined});
}

Rows Rows::part(const Expr& first, const Expr& count) const {
  const Value all = joined.value();
  if (!ragged_axis) return {standing_for(ops::narrowed(all, 0, first, count), {joined}), {}, {}, of_numbers};
  const Value own = ops::narrowed(lengths.value(), 0, first, count);
  const Expr start = first.is(0) ? 0 : total_of(ops::narrowed(lengths.value(), 0, 0, first));
  return {standing_for(ops::narrowed(all, *ragged_axis, start, total_of(own)), {joined}), ragged_axis, own};
}

Rows Rows::ragged_along(int64_t axis) const {
  if (ragged_axis) return *this;
  const Value all = joined.value();
  return {standing_for(ops::flattened(ops::move_axis(all, 0, axis), axis, axis + 1), {joined}), axis,
          ops::filled(all.graph(), {count()}, all.size(axis + 1), DType::I64)};
}

Rows Rows::followed_by(Rows other) const {
  const TensorType type = item_type();
  const TensorType other_type = other.item_type();
  const bool axes_clash = ragged_axis && other.ragged_axis && ragged_axis != other.ragged_axis;
  if (type.dtype != other_type.dtype || type.rank() != other_type.rank() || axes_clash) {
    throw Error::unsupported("a list whose length depends on the run holds {}, and cannot take {}", type, other_type);
  }
  std::optional<int64_t> axis = ragged_axis ? ragged_axis : other.ragged_axis;
  for (int64_t candidate = 0; candidate < type.rank(); ++candidate) {
    const Expr same = eq(type.size(candidate), other_type.size(candidate));
    if (!axis && !provably(same)) axis = candidate;
    if (axis == candidate) continue;
    if (!ops::decide(joined.value().graph(), same, "the tensors in a list that grows can differ along one axis only",
                     true)) {
      throw Error::unsupported("the tensors in a list whose length depends on the run differ along several axes");
    }
  }
  Rows rows = axis ? ragged_along(*axis) : *this;
  if (axis) {
    other = other.ragged_along(*axis);
    rows.lengths = ops::concatenated({rows.lengths.value(), other.lengths.value()}, 0);
  }
  // Sizes that are equal only under the guard take this list's expressions, so that its type stays the same.
  Shape shape = rows.joined.value().shape();
  shape[axis.value_or(0)] = other.joined.value().size(axis.value_or(0));
  const Value more = ops::reshaped(other.joined.value(), shape);
  rows.joined =
      standing_for(ops::concatenated({rows.joined.value(), more}, axis.value_or(0)), {rows.joined, other.joined});
  return rows;
}

Rows Rows::with(const SourceValue& item) const {
  if (!item.is_number() && !item.is_tensor())
    throw Error::unsupported("a list whose length depends on the run cannot take {}", item);
  return followed_by(single(joined.value().graph(), item));
}

SourceValue standing_for(Value value, const SourceValues& sources) {
  const SourceValue copy = value;
  copy.tensor()->is_layout_known = false;
  for (const SourceValue& source : sources) {
    if (source.is_tensor()) copy.tensor()->storage()->may_alias(*source.tensor()->storage(), true);
  }
  return copy;
}

}  // namespace lockstep::walk

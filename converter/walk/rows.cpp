#include "converter/walk/rows.h"

#include "mappings/elements.h"
#include "mappings/promotion.h"
#include "mappings/source_tensor.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::walk {
namespace {

constexpr const char* kRows = "?rows";

/// A tensor that holds copies of what PyTorch would share with `sources`.
SourceValue standing_for(Value value, const SourceValues& sources) {
  const SourceValue copy = value;
  for (const SourceValue& source : sources) {
    if (source.is_tensor()) copy.tensor()->storage()->may_alias(*source.tensor()->storage(), true);
  }
  return copy;
}

void require_items(const Rows& rows, Call& call) {
  ops::check_that(call.graph(), gt(rows.count(), 0), format_text("{} needs at least one tensor", call.op()));
}

/// The items along a new first axis.
Value stack_of(const Rows& rows, const std::string& otherwise) {
  const Value joined = rows.joined.value();
  if (!rows.ragged_axis) return joined;
  const int64_t axis = *rows.ragged_axis;
  const Expr length = floor_div(joined.size(axis), max_of(rows.count(), 1));
  ops::check_all(ops::equal(rows.lengths.value(), length), otherwise);
  Shape shape = joined.shape();
  shape[axis] = length;
  shape.insert(shape.begin() + axis, rows.count());
  return ops::move_axis(ops::reshaped(joined, shape), axis, 0);
}

Value stack(const Rows& rows, Call& call) {
  require_items(rows, call);
  const Value stacked = stack_of(rows, "stack needs tensors of one shape");
  return ops::move_axis(stacked, 0, call.axis("dim", stacked.rank()));
}

Value concatenate(const Rows& rows, Call& call) {
  require_items(rows, call);
  const int64_t axis = normalize_axis(call.integer("dim"), rows.item_type().rank());
  if (rows.ragged_axis == axis) return rows.joined.value();
  const Value stacked = stack_of(rows, "cat needs tensors whose other sizes agree");
  return ops::flattened(ops::move_axis(stacked, 0, axis), axis, axis + 1);
}

Rows extended(Rows rows, const SourceValue& more) {
  if (is_rows(more))
    throw Error::unsupported("joining a list whose length depends on the run to another is not supported");
  for (const SourceValue& item : more.items()) rows = rows.with(item);
  return rows;
}

Rows reversed(Rows rows) {
  rows.joined = standing_for(ops::flipped(rows.joined.value(), 0), {rows.joined});
  return rows;
}

Rows sliced(Rows rows, Call& call) {
  const Expr step = call.optional_number("step").value_or(1);
  if (step.is(-1) && !call.has("start") && call.optional_number("end").value_or(INT64_MAX).is(INT64_MAX)) {
    return reversed(rows);
  }
  if (!provably(gt(step, 0)))
    throw Error::unsupported("a list whose length depends on the run cannot be sliced backwards");
  rows.joined = call.invoke("aten::slice", {{"self", rows.joined},
                                            {"dim", 0},
                                            {"start", call.argument("start")},
                                            {"end", call.argument("end")},
                                            {"step", step}});
  return rows;
}

SourceValue replace(const SourceValue& list, const Rows& rows) {
  list.items() = rows.to_list().items();
  return list;
}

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

SourceValue Rows::item(const Expr& index) const {
  const Value all = joined.value();
  ops::check_that(all.graph(), le(-count(), index) && lt(index, count()),
                  format_text("index {} is out of range for {} items", index, count()));
  const Expr place = choose(lt(index, 0), index + count(), index);
  if (of_numbers) return element_of(ops::selected(all, 0, place));
  if (!ragged_axis) return standing_for(ops::selected(all, 0, place), {joined});
  const Expr start = ops::read_size(ops::sum(ops::narrowed(lengths.value(), 0, 0, place), {.axes = {0}}), "start");
  const Expr length = ops::read_size(ops::selected(lengths.value(), 0, place), "length");
  return standing_for(ops::narrowed(all, *ragged_axis, start, length), {joined});
}

Rows Rows::ragged_along(int64_t axis) const {
  if (ragged_axis) return *this;
  const Value all = joined.value();
  return {standing_for(ops::flattened(ops::move_axis(all, 0, axis), axis, axis + 1), {joined}), axis,
          ops::filled(all.graph(), {count()}, all.size(axis + 1), DType::I64), of_numbers};
}

Rows Rows::with(const SourceValue& item) const {
  Graph& graph = joined.value().graph();
  Value row = of_numbers ? number_as_tensor(graph, item.number()) : item.value();
  TensorType type = item_type();
  if (row.dtype() != type.dtype || row.rank() != type.rank()) {
    throw Error::unsupported("a list whose length depends on the run holds {}, and cannot take {}", type, row);
  }
  Rows rows = *this;
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const Expr same = eq(row.size(axis), type.size(axis));
    if (!provably(same)) rows = rows.ragged_along(axis);
    if (rows.ragged_axis == axis) {
      type.shape[axis] = row.size(axis);
    } else if (!ops::decide(graph, same, "the tensors in a list that grows can differ along one axis only", true)) {
      throw Error::unsupported("the tensors in a list whose length depends on the run differ along several axes");
    }
  }
  row = ops::reshaped(row, type.shape);
  if (rows.ragged_axis) {
    rows.lengths = ops::concatenated({rows.lengths.value(), ops::vector_of(graph, {row.size(*rows.ragged_axis)})}, 0);
  } else {
    row = ops::unsqueezed(row, 0);
  }
  rows.joined =
      standing_for(ops::concatenated({rows.joined.value(), row}, rows.ragged_axis.value_or(0)), {rows.joined, item});
  return rows;
}

SourceValue unbind_to_rows(Call& call) {
  const SourceValue& x = call.argument("self");
  return Rows{.joined = standing_for(ops::move_axis(x.value(), call.integer("dim"), 0), {x})}.to_list();
}

SourceValue apply_to_rows(Call& call) {
  const std::string& op = call.op();
  if (const SourceValue& list = call.argument_at(0); is_rows(list)) {
    const Rows rows = Rows::of(list);
    if (const std::optional<SourceValue> result = apply_onnx_to_rows(rows, call)) return *result;
    if (op == "aten::len") return rows.count();
    if (op == "aten::__getitem__") return rows.item(call.argument_at(1).number());
    if (op == "aten::append") return replace(list, rows.with(call.argument_at(1)));
    if (op == "aten::extend" || op == "aten::add_") return replace(list, extended(rows, call.argument_at(1)));
    if (op == "aten::add") return extended(rows, call.argument_at(1)).to_list();
    if (op == "aten::list" || op == "aten::copy") return rows.to_list();
    if (op == "aten::stack") return stack(rows, call);
    if (op == "aten::cat" || op == "aten::concat" || op == "aten::concatenate") return concatenate(rows, call);
    if (op == "aten::tensor" && rows.of_numbers) {
      const DType own = rows.item_type().dtype;
      return ops::to_dtype(rows.joined.value(),
                           call.optional_dtype("dtype").value_or(own == DType::F64 ? DType::F32 : own));
    }
    if (op == "aten::reverse" && !rows.ragged_axis) return replace(list, reversed(rows));
    if (op == "aten::slice" && !rows.ragged_axis) return sliced(rows, call).to_list();
  }
  throw Error::unsupported("it is not supported on a list whose length depends on the run");
}

}  // namespace lockstep::walk

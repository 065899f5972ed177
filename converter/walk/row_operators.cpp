#include <algorithm>
#include <map>

#include "converter/walk/columns.h"
#include "converter/walk/rows.h"
#include "mappings/elements.h"
#include "mappings/source_tensor.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"

// The operators that make, change and consume a list whose length the run decides.
namespace lockstep::walk {
namespace {

Error unsupported_on_rows() {
  return Error::unsupported("it is not supported on a list whose length depends on the run");
}

Rows subject(Call& call) { return Rows::of(call.graph(), call.argument_at(0)); }

/// The subject, which must not be empty.
Rows some(Call& call) {
  const Rows rows = subject(call);
  ops::check_that(call.graph(), gt(rows.count(), 0), format_text("{} got an empty list", call.op()));
  return rows;
}

SourceValue store(Call& call, const Rows& rows) {
  const SourceValue& list = call.argument_at(0);
  list.items() = rows.to_list().items();
  return list;
}

Rows tail(const Rows& rows, const Expr& first) { return rows.part(first, rows.count() - first); }

/// A position that may lie beyond either end, as those of a slice may.
Expr clamped(const Expr& index, const Expr& count) {
  return index.is(INT64_MAX) ? count : choose(lt(index, 0), max_of(index + count, 0), min_of(index, count));
}

Rows both_lists(Call& call) {
  const SourceValue& first = call.argument_at(0);
  const SourceValue& second = call.argument_at(1);
  if (first.items().empty() || second.items().empty()) return Rows::of(first.items().empty() ? second : first);
  return subject(call).followed_by(Rows::of(call.graph(), second));
}

SourceValue pop(Call& call) {
  const Rows rows = subject(call);
  const Expr place = rows.place_of(call.argument_at(1).number());
  store(call, rows.part(0, place).followed_by(tail(rows, place + 1)));
  return rows.item(place);
}

SourceValue insert(Call& call) {
  const Rows rows = subject(call);
  const Expr place = clamped(call.argument_at(1).number(), rows.count());
  return store(call, rows.part(0, place).with(call.argument_at(2)).followed_by(tail(rows, place)));
}

SourceValue set_item(Call& call) {
  const Rows rows = subject(call);
  const Expr place = rows.place_of(call.argument_at(1).number());
  return store(call, rows.part(0, place).with(call.argument_at(2)).followed_by(tail(rows, place + 1)));
}

Rows reversed(Rows rows) {
  if (rows.ragged_axis) throw unsupported_on_rows();
  rows.joined = standing_for(ops::flipped(rows.joined.value(), 0), {rows.joined});
  return rows;
}

SourceValue slice(Call& call) {
  const Rows rows = subject(call);
  const Expr step = call.optional_number("step").value_or(1);
  const Expr end = call.optional_number("end").value_or(INT64_MAX);
  if (step.is(-1) && !call.has("start") && end.is(INT64_MAX)) return reversed(rows).to_list();
  if (!step.is(1)) throw unsupported_on_rows();
  const Expr first = clamped(call.optional_number("start").value_or(0), rows.count());
  return rows.part(first, max_of(clamped(end, rows.count()) - first, 0)).to_list();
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

SourceValue stack(Call& call) {
  const Value stacked = stack_of(some(call), "stack needs tensors of one shape");
  return ops::move_axis(stacked, 0, call.axis("dim", stacked.rank()));
}

SourceValue concatenate(Call& call) {
  const Rows rows = some(call);
  const int64_t axis = normalize_axis(call.integer("dim"), rows.item_type().rank());
  if (rows.ragged_axis == axis) return rows.joined.value();
  const Value stacked = stack_of(rows, "cat needs tensors whose other sizes agree");
  return ops::flattened(ops::move_axis(stacked, 0, axis), axis, axis + 1);
}

/// Reads every place of the result from the joined items, behind which lies one more row for the padding.
SourceValue pad_sequence(Call& call) {
  const Rows rows = some(call).ragged_along(0);
  if (rows.ragged_axis != 0) throw unsupported_on_rows();
  const Value joined = rows.joined.value();
  const Value lengths = ops::unsqueezed(rows.lengths.value(), 1);
  const Expr longest = ops::read_size(ops::max(lengths, {.axes = {0, 1}}), "longest");
  Value steps = ops::indices(call.graph(), longest);
  if (call.optional_text("padding_side") == "left") steps = steps - (longest - lengths);
  const Value inside = ops::logical_and(ops::greater_equal(steps, 0), ops::less(steps, lengths));
  const Value places = ops::where(inside, ops::cumsum(lengths, {.axis = 0, .exclusive = true}) + steps, joined.size(0));
  const Value padded = ops::take(ops::padded(joined, 0, 0, 1, call.number("padding_value")), places);
  return call.flag("batch_first") ? padded : ops::transposed(padded, 0, 1);
}

SourceValue to_tensor(Call& call) {
  const Value numbers = subject(call).joined.value();
  const DType own = numbers.dtype() == DType::F64 ? DType::F32 : numbers.dtype();
  return ops::to_dtype(numbers, call.optional_dtype("dtype").value_or(own));
}

SourceValue sum(Call& call) {
  const Value numbers = subject(call).joined.value();
  return element_of(
      ops::sum(numbers.dtype() == DType::Bool ? ops::to_dtype(numbers, DType::I64) : numbers, {.axes = {0}}));
}

/// The subject's items as a vector.
Value numbers_of(Call& call) {
  const Rows rows = subject(call);
  if (!rows.of_numbers) throw unsupported_on_rows();
  return rows.joined.value();
}

Value matches(Call& call) { return ops::equal(numbers_of(call), call.argument_at(1).number()); }

Expr count_of_true(Value flags) { return element_of(ops::count_true(ops::to_dtype(flags, DType::Bool))); }

SourceValue index_of(Call& call) {
  const Value places = ops::nonzero_positions(matches(call));
  ops::check_that(call.graph(), gt(places.size(0), 0), "the item is not in the list");
  return element_of(ops::selected(places, 0, 0));
}

Rows sorted(Call& call) {
  const bool reverse = call.arguments().size() > 1 && call.flag("reverse");
  const SourceValue both = call.invoke("aten::sort", {{"self", numbers_of(call)}, {"dim", 0}, {"descending", reverse}});
  return {.joined = both.items().front(), .of_numbers = true};
}

/// `tensor_split` at places that rise, which is where its pieces do not overlap.
SourceValue split_at_rows(Call& call) {
  const SourceValue& x = call.argument("self");
  const int64_t axis = call.axis("dim", x.value().rank());
  const Expr size = x.value().size(axis);
  const Value places = Rows::of(call.argument_at(1)).joined.value();
  const Value cuts = ops::clamp(ops::where(ops::less(places, 0), places + size, places), 0, size);
  const Value lengths = ops::padded(cuts, 0, 0, 1, size) - ops::padded(cuts, 0, 1, 0);
  ops::check_all(ops::greater_equal(lengths, 0), "tensor_split at places from data is supported only where they rise");
  return Rows{standing_for(x.value(), {x}), axis, lengths}.to_list();
}

SourceValue split_by_rows(Call& call) {
  const SourceValue& x = call.argument("self");
  const Value lengths = Rows::of(call.argument_at(1)).joined.value();
  const int64_t axis = call.axis("dim", x.value().rank());
  const Value fits = ops::equal(ops::sum(lengths, {.axes = {0}}), x.value().size(axis));
  ops::check_all(ops::logical_and(fits, ops::greater_equal(lengths, 0)),
                 "the sizes of a split do not add up to its axis");
  return Rows{standing_for(x.value(), {x}), axis, lengths}.to_list();
}

using RowOperator = SourceValue (*)(Call&);

const std::map<std::string_view, RowOperator>& row_operators() {
  const RowOperator copy = [](Call& call) { return subject(call).to_list(); };
  const RowOperator extend = [](Call& call) { return store(call, both_lists(call)); };
  static const std::map<std::string_view, RowOperator> kOperators = {
      {"aten::len", [](Call& call) { return SourceValue(subject(call).count()); }},
      {"aten::__getitem__", [](Call& call) { return subject(call).item(call.argument_at(1).number()); }},
      {"aten::append", [](Call& call) { return store(call, subject(call).with(call.argument_at(1))); }},
      {"aten::add", [](Call& call) { return both_lists(call).to_list(); }},
      {"aten::reverse", [](Call& call) { return store(call, reversed(subject(call))); }},
      {"aten::clear", [](Call& call) { return store(call, subject(call).part(0, 0)); }},
      {"prim::max",
       [](Call& call) { return SourceValue(element_of(ops::max(some(call).joined.value(), {.axes = {0}}))); }},
      {"prim::min",
       [](Call& call) { return SourceValue(element_of(ops::min(some(call).joined.value(), {.axes = {0}}))); }},
      {"aten::extend", extend},
      {"aten::add_", extend},
      {"aten::list", copy},
      {"aten::copy", copy},
      {"aten::pop", pop},
      {"aten::Delete", pop},
      {"aten::insert", insert},
      {"aten::_set_item", set_item},
      {"aten::slice", slice},
      {"aten::stack", stack},
      {"aten::cat", concatenate},
      {"aten::concat", concatenate},
      {"aten::concatenate", concatenate},
      {"aten::pad_sequence", pad_sequence},
      {"aten::tensor", to_tensor},
      {"aten::sum", sum},
      {"aten::__contains__", [](Call& call) { return SourceValue(gt(count_of_true(matches(call)), 0)); }},
      {"aten::count", [](Call& call) { return SourceValue(count_of_true(matches(call))); }},
      {"aten::any", [](Call& call) { return SourceValue(gt(count_of_true(numbers_of(call)), 0)); }},
      {"aten::all", [](Call& call) { return SourceValue(eq(count_of_true(numbers_of(call)), subject(call).count())); }},
      {"aten::index", index_of},
      {"aten::sorted", [](Call& call) { return sorted(call).to_list(); }},
      {"aten::sort", [](Call& call) { return store(call, sorted(call)); }},
      {"aten::tensor_split", split_at_rows},
      {"aten::split", split_by_rows},
      {"aten::split_with_sizes", split_by_rows},
  };
  return kOperators;
}

bool is_indexed_by_data(const Call& call) {
  const std::string& op = call.op();
  if (op != "aten::__getitem__" && op != "aten::_set_item" && op != "aten::pop" && op != "aten::insert") return false;
  const SourceValue& list = call.arguments().at(0).value;
  if (list.kind() != SourceValue::Kind::List || list.items().empty()) return false;
  // Python's own `__getitem__` picks among numbers without a tensor.
  return !call.arguments().at(1).value.number().example() &&
         !(op == "aten::__getitem__" && list.items().front().is_number());
}

bool is_ordered_by_data(const Call& call) {
  if (call.op() != "aten::sort" && call.op() != "aten::sorted" && call.op() != "aten::index") return false;
  const SourceValue& list = call.arguments().at(0).value;
  const auto is_from_data = [](const SourceValue& item) { return item.is_number() && !item.number().example(); };
  return list.kind() == SourceValue::Kind::List && std::ranges::any_of(list.items(), is_from_data);
}

/// Whether a call is `[number] * count`.
bool repeats_a_number(const Call& call) {
  if (call.op() != "aten::mul") return false;
  const SourceValue& list = call.arguments().at(0).value;
  return list.kind() == SourceValue::Kind::List && list.items().size() == 1 && list.items().front().is_number();
}

}  // namespace

std::optional<Rows> make_rows(Call& call, bool on_sizes) {
  const auto is_open = [&](const Expr& count) { return !count.is_constant() && (on_sizes || !count.example()); };
  if (repeats_a_number(call) && is_open(call.argument_at(1).number())) {
    const Expr& number = call.argument_at(0).items().front().number();
    const Shape shape = {max_of(call.argument_at(1).number(), 0)};
    return Rows{.joined = ops::filled(call.graph(), shape, number, exact_dtype_of(number)), .of_numbers = true};
  }
  const std::string& op = call.op();
  if (op != "prim::tolist" && op != "aten::unbind" && op != "aten::split" && op != "aten::chunk") return std::nullopt;
  const SourceValue& source = call.argument_at(0);
  if (!source.is_tensor()) return std::nullopt;
  const Value x = source.value();
  if (op == "prim::tolist") {
    if (x.rank() != 1 || is_complex(x.dtype()) || !is_open(x.size(0))) return std::nullopt;
    const DType wide = is_floating(x.dtype()) ? DType::F64 : is_integer(x.dtype()) ? DType::I64 : DType::Bool;
    return Rows{.joined = ops::to_dtype(x, wide), .of_numbers = true};
  }
  const int64_t axis = normalize_axis(call.integer("dim"), x.rank());
  const Expr size = x.size(axis);
  if (op == "aten::unbind") {
    return is_open(size) ? std::optional(Rows{standing_for(ops::move_axis(x, axis, 0), {source})}) : std::nullopt;
  }
  if (!call.argument_at(1).is_number()) return std::nullopt;
  const Expr asked = call.argument_at(1).number();
  ops::check_that(call.graph(), gt(asked, 0) || eq(size, 0),
                  format_text("{} needs a positive number, not {}", op, asked));
  const Expr length = op == "aten::split" ? asked : ceil_div(size, max_of(asked, 1));
  const Expr count = choose(eq(size, 0), op == "aten::split" ? 1 : asked, ceil_div(size, max_of(length, 1)));
  if (!is_open(count) || (op == "aten::chunk" && asked.is_constant() && identical(length * asked, size)))
    return std::nullopt;
  const Value lengths = ops::minimum(size - ops::indices(call.graph(), count) * length, length);
  return Rows{standing_for(x, {source}), axis, lengths};
}

bool needs_rows(const Call& call) {
  const std::string& op = call.op();
  if (op == "aten::__is__" || op == "aten::__isnot__") return false;
  // A dict or a list of lists can hold such a list as it holds any value.
  const bool stores = op == "aten::_set_item" || op == "aten::append";
  const auto& arguments = call.arguments();
  const auto has_rows = [](const Call::Argument& argument) { return has_open_length(argument.value); };
  return std::any_of(arguments.begin(), stores ? arguments.begin() + 1 : arguments.end(), has_rows) ||
         is_indexed_by_data(call) || is_ordered_by_data(call);
}

SourceValue apply_to_rows(Call& call) {
  const auto is_of_tuples = [](const Call::Argument& argument) { return has_columns(argument.value); };
  if (std::ranges::any_of(call.arguments(), is_of_tuples)) return apply_to_columns(call);
  if (call.op().starts_with("onnx::") && is_rows(call.argument_at(0))) {
    if (const std::optional<SourceValue> result = apply_onnx_to_rows(subject(call), call)) return *result;
  }
  const auto found = row_operators().find(call.op());
  // The only operators on a tensor that take such a list are the splits.
  if (found == row_operators().end() ||
      call.argument_at(0).is_tensor() != (call.op().find("split") != std::string::npos)) {
    throw unsupported_on_rows();
  }
  return found->second(call);
}

}  // namespace lockstep::walk

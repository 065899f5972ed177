#include "mappings/aten/views.h"
#include "ops/build.h"

// Views of a part of one axis.
namespace lockstep::views {
namespace {

/// Limits how many tensors one split makes, so that a huge size is refused and not unrolled.
constexpr int64_t kMostPieces = 1'000'000;

int64_t axis_of(Call& call, const Handle& x) { return normalize_axis(call.integer("dim"), x->type().rank()); }

Expr from_the_front(const Expr& index, const Expr& size) { return choose(lt(index, 0), index + size, index); }

/// A slice's bound as Python takes it.
Expr clamped(const Expr& bound, const Expr& size) {
  constexpr int64_t kUnbounded = int64_t{1} << 62;
  if (provably(ge(bound, kUnbounded))) return size;
  if (provably(le(bound, -kUnbounded))) return 0;
  return choose(lt(bound, 0), max_of(bound + size, 0), min_of(bound, size));
}

Handle between(const Handle& x, int64_t axis, const Expr& from, const Expr& to, const Expr& step = 1) {
  const Expr size = x->type().size(axis);
  const Expr start = clamped(from, size);
  return narrowed(x, axis, start, ceil_div(max_of(clamped(to, size) - start, 0), step), step);
}

Handle slice(Call& call, const Handle& x) {
  const int64_t axis = axis_of(call, x);
  const Expr step = call.optional_number("step").value_or(1);
  ops::check_that(call.graph(), gt(step, 0), format_text("a slice's step must be positive, and is {}", step));
  const Expr start = call.optional_number("start").value_or(0);
  return between(x, axis, start, call.optional_number("end").value_or(INT64_MAX), step);
}

Handle select(Call& call, const Handle& x) {
  const int64_t axis = axis_of(call, x);
  const Expr index = call.number("index");
  const Expr size = x->type().size(axis);
  ops::check_that(call.graph(), le(-size, index) && lt(index, size),
                  format_text("index {} is out of range for axis {} of {}", index, axis, x->type()));
  return selected(x, axis, from_the_front(index, size));
}

Handle narrow(Call& call) {
  const Handle x = self_of(call);
  const int64_t axis = axis_of(call, x);
  const Expr start = from_the_front(call.number("start"), x->type().size(axis));
  const Expr length = call.number("length");
  ops::check_that(
      call.graph(), ge(start, 0) && ge(length, 0) && le(start + length, x->type().size(axis)),
      format_text("{} elements from {} are out of range for axis {} of {}", length, start, axis, x->type()));
  return narrowed(x, axis, start, length);
}

int64_t piece_count(Call& call, const Expr& count) {
  const int64_t fixed = ops::fix_size(call.graph(), count, format_text("{} gives that many tensors", call.op()));
  if (fixed > kMostPieces)
    throw Error::bad_input("{} would give {} tensors, above the limit of {}", call.op(), fixed, kMostPieces);
  return fixed;
}

SourceValue pieces(const Handle& x, int64_t axis, const Shape& lengths) {
  SourceValues results;
  Expr start = 0;
  for (const Expr& length : lengths) {
    results.emplace_back(narrowed(x, axis, start, length));
    start = start + length;
  }
  return SourceValue::list(results);
}

/// `count` pieces of one length, but for the last, which has what is left.
SourceValue even_pieces(const Handle& x, int64_t axis, const Expr& length, int64_t count) {
  Shape lengths(count, length);
  lengths.back() = x->type().size(axis) - length * (count - 1);
  return pieces(x, axis, lengths);
}

SourceValue split(Call& call) {
  const Handle x = self_of(call);
  const int64_t axis = axis_of(call, x);
  const Expr size = x->type().size(axis);
  const std::string_view name = call.declares("split_sizes") ? "split_sizes" : "split_size";
  if (call.is_list(name)) {
    const Shape lengths = call.sizes(name);
    Expr total = 0;
    for (const Expr& length : lengths) total = total + length;
    ops::check_that(call.graph(), eq(total, size),
                    format_text("the sizes {} do not add up to axis {} of {}", lengths, axis, x->type()));
    return pieces(x, axis, lengths);
  }
  const Expr length = call.number(name);
  ops::check_that(call.graph(), gt(length, 0) || eq(size, 0), format_text("cannot split into pieces of {}", length));
  return even_pieces(x, axis, length, piece_count(call, max_of(ceil_div(size, max_of(length, 1)), 1)));
}

SourceValue chunk(Call& call) {
  const Handle x = self_of(call);
  const int64_t axis = axis_of(call, x);
  const Expr size = x->type().size(axis);
  const int64_t chunks = piece_count(call, call.number("chunks"));
  if (chunks <= 0) throw Error::bad_input("cannot make {} chunks", chunks);
  const Expr length = ceil_div(size, chunks);
  // A short axis gives fewer chunks than were asked for, though an empty one gives them all.
  const Expr is_full = eq(size, 0) || lt(length * (chunks - 1), size);
  if (identical(length * chunks, size) || ops::decide(call.graph(), is_full, "a short axis gives fewer chunks", true)) {
    return even_pieces(x, axis, length, chunks);
  }
  return even_pieces(x, axis, length, piece_count(call, ceil_div(size, max_of(length, 1))));
}

SourceValue split_sections(Call& call, int64_t axis) {
  const Handle x = self_of(call);
  const Expr size = x->type().size(axis);
  const std::string name = call.arguments().at(1).name;
  const bool is_count = call.is_number(name) || (call.is_tensor(name) && call.tensor(name).rank() == 0);
  if (is_count) {
    const int64_t count = piece_count(call, call.number(name));
    if (count <= 0) throw Error::bad_input("cannot make {} sections", count);
    Shape lengths;
    for (int64_t i = 0; i < count; ++i) lengths.push_back(ceil_div(size - i, count));
    return pieces(x, axis, lengths);
  }
  Shape ends = call.numbers(name);
  ends.emplace_back(INT64_MAX);
  SourceValues results;
  for (size_t i = 0; i < ends.size(); ++i) results.emplace_back(between(x, axis, i == 0 ? 0 : ends[i - 1], ends[i]));
  return SourceValue::list(results);
}

/// NumPy's `hsplit`, `vsplit` and `dsplit`, whose sections must be equal.
SourceValue split_evenly(Call& call, int64_t axis) {
  const TensorType& type = self_of(call)->type();
  axis = normalize_axis(axis, type.rank());
  if (const std::optional<Expr> count = call.optional_number("sections")) {
    ops::check_that(call.graph(), eq(mod(type.size(axis), *count), 0),
                    format_text("axis {} of {} does not divide into {} sections", axis, type, *count));
  }
  return split_sections(call, axis);
}

SourceValue unbind(Call& call) {
  const Handle x = self_of(call);
  const int64_t axis = axis_of(call, x);
  SourceValues results;
  for (int64_t i = 0, count = piece_count(call, x->type().size(axis)); i < count; ++i) {
    results.emplace_back(selected(x, axis, i));
  }
  return SourceValue::list(results);
}

void add_slices(MappingTable& table) {
  add_view(table, "aten::slice", [](Call& call) { return slice(call, self_of(call)); });
  add_view(table, "aten::select", [](Call& call) { return select(call, self_of(call)); });
  add_scatter(table, "aten::slice", slice);
  add_scatter(table, "aten::select", select);
  add_view(table, "aten::narrow", narrow);
  add_view(table, "aten::split", split);
  add_view(table, "aten::split_with_sizes", split);
  add_view(table, "aten::unbind", unbind);
  table.add({"aten::unsafe_split", "aten::unsafe_split_with_sizes"}, split);
  table.add({"aten::chunk", "aten::unsafe_chunk"}, chunk);
  table.add("aten::tensor_split", [](Call& call) { return split_sections(call, axis_of(call, self_of(call))); });
  table.add("aten::hsplit", [](Call& call) { return split_evenly(call, self_of(call)->type().rank() == 1 ? 0 : 1); });
  table.add("aten::vsplit", [](Call& call) { return split_evenly(call, 0); });
  table.add("aten::dsplit", [](Call& call) { return split_evenly(call, 2); });
}

const MappingGroup kSlices(add_slices);

}  // namespace
}  // namespace lockstep::views

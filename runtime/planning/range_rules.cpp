// How each op that may meet a moving length or position is built for a range of them.
#include <algorithm>
#include <limits>

#include "ops/attention/ops.h"
#include "ops/build.h"
#include "ops/decoding/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"
#include "runtime/planning/range_builder.h"
#include "runtime/planning/spare_room.h"

namespace lockstep {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// The same length along the axis that it is broadcast to.
Extent broadcast_extent(Extent extent, Value from, Value to) {
  if (extent.axis) *extent.axis += to.rank() - from.rank();
  return extent;
}

bool is_empty(const Shape& shape) { return product(shape).is(0); }

}  // namespace

RangeBuilder::Rule RangeBuilder::rule_for(const Node& node) {
  static const std::map<std::string, Rule> rules = {
      {"attention", &RangeBuilder::attention},
      {"broadcast", &RangeBuilder::broadcast},
      {"cast", &RangeBuilder::elementwise},
      {"concat", &RangeBuilder::concat},
      {"detach", &RangeBuilder::elementwise},
      {"matmul", &RangeBuilder::matmul},
      {"mean", &RangeBuilder::sum},
      {"permute", &RangeBuilder::permute},
      {"reshape", &RangeBuilder::reshape},
      {"slice", &RangeBuilder::slice},
      {"softmax", &RangeBuilder::softmax},
      {"splice", &RangeBuilder::splice},
      {"sum", &RangeBuilder::sum},
      {"take", &RangeBuilder::take},
  };
  if (node.op().elementwise && node.op().plugin.empty()) return &RangeBuilder::elementwise;
  const auto found = rules.find(node.op().name);
  return found != rules.end() ? found->second : nullptr;
}

RangeBuilder::Built RangeBuilder::elementwise(const Node& node) {
  const Value y = node.output();
  Extent extent;
  for (const Value input : node.inputs()) {
    const Extent own = broadcast_extent(extent_of(input), input, y);
    if (own.axis && extent.axis && own.axis != extent.axis) refuse_range();
    if (own.axis) extent = own;
  }
  const auto is_fixed_there = [&](Value input) {
    const int64_t axis = *extent.axis - y.rank();
    return !extent_of(input).axis && input.rank() >= -axis && !size_of(input, axis).is(1);
  };
  Values inputs;
  if (!extent.axis || std::ranges::any_of(node.inputs(), is_fixed_there)) {
    for (const Value input : node.inputs()) inputs.push_back(exact_operand(input));
    return {copy(node, inputs)};
  }
  const int64_t room = room_of(node.inputs());
  for (const Value input : node.inputs()) {
    // A zero in the spare room must not raise an error.
    const bool may_divide = inputs.size() == 1 && !is_floating(input.dtype()) && input.dtype() != DType::Bool;
    inputs.push_back(may_divide ? filled_operand(input, room, 1) : operand(input, room));
  }
  return {copy(node, inputs), extent};
}

RangeBuilder::Built RangeBuilder::broadcast(const Node& node) {
  const Value x = node.input();
  const Shape shape = ops::BroadcastAttributes::of(node).shape;
  const Extent extent = sizes_.extent_of(shape);
  const Extent own = broadcast_extent(extent_of(x), x, node.output());
  if (!extent.axis) return {copy(node, {exact_operand(x)})};
  if (own.axis) {
    if (own.axis != extent.axis) refuse_range();
    sizes_.assume(eq(own.length, extent.length));
  } else if (const int64_t axis = *extent.axis - std::ssize(shape); x.rank() >= -axis) {
    sizes_.assume(eq(size_of(x, axis), 1));
  }
  const int64_t room = own.axis ? room_of({x}) : sizes_.room_for(extent.length);
  return {ops::broadcast_to(operand(x, room), shape_with_room(shape, extent, room)), extent};
}

RangeBuilder::Built RangeBuilder::reshape(const Node& node) {
  const Shape shape = ops::ReshapeAttributes::of(node).shape;
  const Extent own = extent_of(node.input());
  const Extent extent = sizes_.extent_of(shape);
  if (own.axis.has_value() != extent.axis.has_value()) refuse_range();
  const Value x = operand(node.input());
  const Shape with_room = shape_with_room(shape, extent, room_of({node.input()}));
  const Value y = ops::reshaped(x, with_room);
  if (extent.axis) {
    // The moving axis must stay whole, with as much in front of it.
    sizes_.assume(eq(own.length, extent.length));
    sizes_.assume(eq(product({x.shape().begin(), x.shape().begin() + *own.axis}),
                     product({with_room.begin(), with_room.begin() + *extent.axis})));
  }
  follow_windows(node, [&](const Window& window) { return window.reshaped(y.dims()); });
  return {y, extent};
}

RangeBuilder::Built RangeBuilder::permute(const Node& node) {
  const std::vector<int64_t> order = ops::PermuteAttributes::of(node).order;
  Extent extent = extent_of(node.input());
  if (extent.axis) extent.axis = std::ranges::find(order, *extent.axis) - order.begin();
  follow_windows(node, [&](const Window& window) { return window.permuted(order); });
  return {copy(node, {operand(node.input())}), extent};
}

void RangeBuilder::follow_windows(const Node& node, const std::function<std::optional<Window>(const Window&)>& change) {
  if (const auto found = windows_.find(node.input().id()); found != windows_.end()) {
    if (const std::optional<Window> window = change(found->second)) windows_.emplace(node.output().id(), *window);
  }
  if (const auto found = writes_.find(node.input().id()); found != writes_.end()) {
    const Write& write = found->second;
    if (const std::optional<Window> view = change(write.view))
      writes_.emplace(node.output().id(), Write{*view, write.target, write.part});
  }
}

Window RangeBuilder::window_of(Value source) {
  const auto found = windows_.find(source.id());
  return found != windows_.end() ? found->second : Window(operand(source));
}

Shape RangeBuilder::starts_within(Value x, const Shape& starts, const Dims& steps, const Shape& shape) {
  Shape result;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr start = sizes_.shifts(starts[axis]) ? starts[axis] : sizes_.pinned(starts[axis]);
    sizes_.assume(ne(steps[axis], 0));
    for (const Expr& position : {start, start + (shape[axis] - 1) * steps[axis]})
      sizes_.assume(ge(position, 0) && lt(position, size_of(x, axis)));
    result.push_back(start);
  }
  return result;
}

RangeBuilder::Built RangeBuilder::slice(const Node& node) {
  const Value source = node.input();
  const auto attributes = ops::SliceAttributes::of(node);
  const Extent own = extent_of(source);
  const Extent extent = sizes_.extent_of(attributes.shape);
  Shape shape = shape_with_room(attributes.shape, extent, 1);
  if (is_empty(shape)) return {copy(node, {exact_operand(source)})};
  const Shape steps = shape_with_room(attributes.steps, {}, 0);
  if (extent.axis) shape[*extent.axis] = extent.length;
  const Shape starts = starts_within(source, attributes.starts, to_dims(steps), shape);
  const Value x = operand(source);
  if (!extent.axis) {
    const Window window = window_of(source).sliced(starts, to_dims(steps), to_dims(shape));
    windows_.emplace(node.output().id(), window);
    const bool is_direct = window.is_fixed() && is_constant(starts);
    return {is_direct ? ops::slice(x, {starts, steps, shape}) : window.read(number(window.first_row()))};
  }

  const int64_t axis = *extent.axis;
  if (!is_constant(starts) || !steps[axis].is(1) || own.axis.value_or(axis) != axis) refuse_range();
  const bool is_whole = own.axis && identical(own.length, extent.length);
  const Node* maker = moved_from(source).producer();
  // The rest of a cache serves as the spare room of its beginning, which is then not copied.
  const bool is_cache = maker != nullptr && (maker->is("splice") || maker->is("put") || maker->is("scatter"));
  const int64_t rest = (x.size(axis) - starts[axis]).integer();
  shape[axis] = starts[axis].is(0) && (is_whole || is_cache) ? rest : std::min(sizes_.room_for(extent.length), rest);
  if (!is_whole) specialization_.shortens = true;
  return {ops::slice(x, {starts, steps, shape}), extent};
}

RangeBuilder::Built RangeBuilder::splice(const Node& node) {
  const Value source = node.input();
  const auto attributes = ops::SpliceAttributes::of(node);
  Value part = fixed_operand(node.input(1));
  if (is_empty(part.shape())) return {copy(node, {exact_operand(source), part})};
  const Shape steps = shape_with_room(attributes.steps, {}, 0);
  const Shape starts = starts_within(source, attributes.starts, to_dims(steps), part.shape());
  const Value x = operand(source);
  const Extent extent = extent_of(source);

  // A write through a view of a view goes straight to the tensor behind them.
  const Window view = window_of(source);
  Write write = {view, view.sliced(starts, to_dims(steps), part.dims()), part};
  const auto inner = writes_.find(node.input(1).id());
  const bool is_nested = inner != writes_.end() && inner->second.view == write.target;
  if (is_nested) write = {view, inner->second.target, inner->second.part};
  const bool is_view = windows_.contains(source.id());
  if (is_view) writes_.emplace(node.output().id(), write);
  // From here on a view is read from its own copy, or the old tensor would have to be kept for it.
  if (!is_view) std::erase_if(windows_, [&](const auto& entry) { return entry.second.base() == x; });

  if (is_nested && !is_view) return {write.target.write(number(write.target.first_row()), write.part), extent};
  if (is_constant(starts)) return {ops::splice(x, part, {starts, steps}), extent};
  const Window own = Window(x).sliced(starts, to_dims(steps), part.dims());
  return {own.write(number(own.first_row()), part), extent};
}

RangeBuilder::Built RangeBuilder::concat(const Node& node) {
  const int64_t axis = normalize_axis(ops::ConcatAttributes::of(node).axis, node.output().rank());
  const Extent extent = extent_of(node.input());
  if (extent.axis == axis) return append(node, axis);
  const int64_t room = room_of(node.inputs());
  Values parts;
  for (const Value part : node.inputs()) {
    if (extent_of(part).axis != extent.axis) refuse_range();
    parts.push_back(operand(part, room));
  }
  return {copy(node, parts), extent};
}

RangeBuilder::Built RangeBuilder::append(const Node& node, int64_t axis) {
  Values parts;
  for (size_t i = 1; i < node.inputs().size(); ++i) parts.push_back(fixed_operand(node.input(i)));
  const Extent before = extent_of(node.input());
  if (parts.empty()) return {operand(node.input()), before};
  const Value part = ops::concatenated(parts, axis);
  const Expr& count = part.size(axis);
  const Extent after = {axis, sizes_.representative(before.length + count)};
  const Value x = operand(node.input(), sizes_.room_for(after.length));
  const Value first = ops::reshaped(number(before.length), {1});
  const Value index = count.is(1) ? first : ops::indices(*graph_, count) + first;
  return {ops::overwrite(x, index, part, {.axis = axis, .spare = !specialization_.shortens}), after};
}

RangeBuilder::Built RangeBuilder::take(const Node& node) {
  const int64_t axis = normalize_axis(ops::TakeAttributes::of(node).axis, node.input().rank());
  const Value index = fixed_operand(node.input(1));
  Extent extent = extent_of(node.input());
  if (extent.axis == axis) {
    // The kernel would only hold the index to the room.
    const Node* check = node.input(1).producer();
    if (check == nullptr || !check->is("wrap_index")) refuse_range();
    sizes_.assume(le(ops::WrapIndexAttributes::of(*check).size, extent.length));
    extent = {};
  } else if (extent.axis > axis) {
    *extent.axis += index.rank() - 1;
  }
  return {copy(node, {operand(node.input()), index}), extent};
}

RangeBuilder::Built RangeBuilder::sum(const Node& node) {
  const Value x = node.input();
  const Extent extent = extent_of(x);
  if (!extent.axis) return {copy(node, {operand(x)})};
  const bool is_mean = node.is("mean");
  const ops::SumAttributes attributes =
      is_mean ? ops::SumAttributes{ops::MeanAttributes::of(node).axes, ops::MeanAttributes::of(node).keep_dims}
              : ops::SumAttributes::of(node);
  const std::vector<int64_t> axes = normalize_axes(attributes.axes, x.rank());
  // In half precision, the sum could overflow where the mean does not.
  if (std::ranges::count(axes, *extent.axis) == 0 || (is_mean && is_half(x.dtype()))) refuse_range();
  const Value total = ops::sum(filled_operand(x, room_of({x}), 0), attributes);
  Expr count = 1;
  for (const int64_t axis : axes) count = count * size_of(x, axis);
  return {is_mean ? total / ops::to_dtype(number(count), x.dtype()) : total};
}

RangeBuilder::Built RangeBuilder::softmax(const Node& node) {
  const Value x = node.input();
  const Extent extent = extent_of(x);
  if (extent.axis && extent.axis != normalize_axis(ops::SoftmaxAttributes::of(node).axis, x.rank())) refuse_range();
  return {copy(node, {filled_operand(x, room_of({x}), kHidden)}), extent};
}

RangeBuilder::Built RangeBuilder::matmul(const Node& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  const std::optional<int64_t> a_axis = extent_of(a).axis;
  const Extent of_b = extent_of(b);
  if (!a_axis && !of_b.axis) return {copy(node, {operand(a), operand(b)})};
  const auto attributes = ops::MatmulAttributes::of(node);
  const int64_t a_depth = a.rank() - (attributes.transpose_a ? 2 : 1);
  const int64_t b_depth = b.rank() - (attributes.transpose_b ? 1 : 2);
  const int64_t b_columns = b.rank() - (attributes.transpose_b ? 2 : 1);
  // With many rows, the spare room would cost more than a plan does.
  sizes_.assume(le(size_of(a, attributes.transpose_a ? -1 : -2), kMostNewTokens));
  const int64_t room = room_of({b, a});
  if (a_axis == a_depth && of_b.axis == b_depth)
    return {copy(node, {filled_operand(a, room, 0), filled_operand(b, room, 0)})};
  if (a_axis || of_b.axis != b_columns) refuse_range();
  return {copy(node, {operand(a), operand(b, room)}), {node.output().rank() - 1, of_b.length}};
}

RangeBuilder::Built RangeBuilder::attention(const Node& node) {
  const Value query = fixed_operand(node.input());
  const Value key = node.input(1);
  const Value value = node.input(2);
  const Value given = node.input(3);
  const Extent extent = extent_of(key);
  if (!extent.axis) return {copy(node, {query, operand(key), exact_operand(value), exact_operand(given)})};
  if (extent.axis != 2 || extent_of(value).axis != 2 || extent_of(given).axis.value_or(3) != 3) refuse_range();
  sizes_.assume(le(query.size(2), kMostNewTokens));
  if (given && !extent_of(given).axis) sizes_.assume(eq(size_of(given, 3), 1));
  const int64_t room = room_of({key, value, given});
  Value mask = given ? operand(given, room) : ops::filled(*graph_, {1, 1, 1, 1}, true, DType::Bool);
  mask = ops::broadcast_to(mask, {mask.size(0), mask.size(1), mask.size(2), room});
  mask = with_room_filled(mask, 3, number(extent.length), mask.dtype() == DType::Bool ? Expr(false) : kHidden);
  return {copy(node, {query, filled_operand(key, room, 0), filled_operand(value, room, 0), mask})};
}

}  // namespace lockstep

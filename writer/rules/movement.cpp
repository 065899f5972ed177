#include <algorithm>

#include "mappings/onnx/element_types.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/reduction/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

/// The axes of size 1 without which `longer` is `shorter`; none where there are no such axes.
Dims extra_unit_axes(const Shape& longer, const Shape& shorter) {
  Dims axes;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && identical(longer[axis], shorter[matched])) {
      ++matched;
    } else if (longer[axis].is(1)) {
      axes.push_back(axis);
    } else {
      return {};
    }
  }
  return matched == shorter.size() ? axes : Dims();
}

/// Constant sizes for a Reshape, where its 0 for "as before" or its -1 for "the rest" can stand for all that vary.
std::optional<Dims> constant_request(const Shape& from, const Shape& to) {
  Dims kept;
  Dims inferred;
  bool can_keep = true;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const bool is_fixed = to[axis].is_constant();
    can_keep &= is_fixed || (axis < from.size() && identical(from[axis], to[axis]));
    kept.push_back(is_fixed ? to[axis].integer() : 0);
    inferred.push_back(is_fixed ? to[axis].integer() : -1);
  }
  if (can_keep) return kept;
  return std::ranges::count(inferred, -1) == 1 ? std::optional(inferred) : std::nullopt;
}

Value write_reshape(const Call& call) {
  Value x = call.input();
  while (const Node* earlier = producer_of(x, "reshape")) x = earlier->input();
  const Shape& shape = call.output().shape();
  if (identical(x.shape(), shape)) return x;
  if (const Dims axes = extra_unit_axes(shape, x.shape()); !axes.empty())
    return call.emit("Unsqueeze", {x, ints(call, axes)});
  if (const Dims axes = extra_unit_axes(x.shape(), shape); !axes.empty())
    return call.emit("Squeeze", {x, ints(call, axes)});
  if (const std::optional<Dims> sizes = constant_request(x.shape(), shape))
    return call.emit("Reshape", {x, ints(call, *sizes)});
  return call.emit("Reshape", {x, vector_of(call.graph(), shape)}, {{"allowzero", 1}});
}

Value write_cast(const Call& call) {
  const DType dtype = call.output().dtype();
  return dtype == call.input().dtype() ? call.input()
                                       : call.emit("Cast", {call.input()}, {{"to", onnx::code_of(dtype)}});
}

Value write_bitcast(const Call& call) {
  const DType from = call.input().dtype();
  const DType to = call.output().dtype();
  if (size_of(from) != size_of(to)) throw Error::unsupported("ONNX cannot read the bytes of {} as {}", from, to);
  if (from == to || (!is_floating(from) && !is_floating(to))) return to_dtype(call.input(), to);
  require_opset(call, 26, format_text("operator that reads the bits of {} as {}", from, to));
  return call.emit("BitCast", {call.input()}, {{"to", onnx::code_of(to)}});
}

Value write_broadcast(const Call& call) {
  const Value x = call.input();
  Shape shape = call.output().shape();
  if (identical(x.shape(), shape)) return x;
  for (int64_t back = 1; back <= x.rank(); ++back) {
    Expr& size = shape[shape.size() - back];
    if (identical(size, x.size(-back))) size = 1;
  }
  return call.emit("Expand", {x, vector_of(call.graph(), shape)});
}

Value write_unbroadcast(const Call& call) {
  const Value x = call.input();
  const Shape& shape = call.output().shape();
  Shape split;
  Dims summed;
  for (int64_t back = x.rank(); back > 0; --back) {
    const Expr& size = x.size(-back);
    const Expr kept = back > std::ssize(shape) ? Expr(1) : shape[shape.size() - back];
    // Only a run knows whether an axis of a symbolic size was repeated.
    if (!identical(size, kept)) {
      summed.push_back(std::ssize(split));
      split.push_back(choose(eq(kept, 1), size, 1));
    }
    if (identical(size, kept) || !kept.is(1)) split.push_back(kept);
  }
  return reshaped(sum(reshaped(x, split), {.axes = summed}), shape);
}

Value write_permute(const Call& call) {
  Value x = call.input();
  Dims order = PermuteAttributes::of(call.node()).order;
  while (const Node* earlier = producer_of(x, "permute")) {
    const Dims first = PermuteAttributes::of(*earlier).order;
    for (int64_t& axis : order) axis = first[axis];
    x = earlier->input();
  }
  Dims long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return x.size(axis).is(1); });
  if (std::ranges::is_sorted(long_axes)) return reshaped(x, call.output().shape());
  return call.emit("Transpose", {x}, {{"perm", order}});
}

bool is_whole_axis(const Expr& start, const Expr& step, const Expr& count, const Expr& size) {
  return start.is(0) && step.is(1) && identical(count, size);
}

Value write_slice(const Call& call) {
  const Value x = call.input();
  const SliceAttributes box = SliceAttributes::of(call.node());
  Dims axes;
  Shape starts;
  Shape ends;
  Shape steps;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr& start = box.starts[axis];
    const Expr& step = box.steps[axis];
    if (is_whole_axis(start, step, box.shape[axis], x.size(axis))) continue;
    Expr end = start + box.shape[axis] * step;
    // A negative end would count from the back.
    if (!provably(gt(step, 0))) end = choose(lt(end, 0) && gt(box.shape[axis], 0), INT64_MIN, end);
    if (!end.is_constant() && step.is(1) && identical(end, x.size(axis))) end = INT64_MAX;
    axes.push_back(axis);
    starts.push_back(start);
    ends.push_back(end);
    steps.push_back(step);
  }
  if (axes.empty()) return x;
  Graph& graph = call.graph();
  return call.emit("Slice",
                   {x, vector_of(graph, starts), vector_of(graph, ends), ints(call, axes), vector_of(graph, steps)});
}

/// Takes the first axis that `part` does not cover, and leaves the others to a smaller `splice`.
Value write_splice(const Call& call) {
  const Value x = call.input(0);
  const Value part = call.input(1);
  SpliceAttributes box = SpliceAttributes::of(call.node());
  if (product(part.shape()).is(0)) return x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr& count = part.size(axis);
    if (is_whole_axis(box.starts[axis], box.steps[axis], count, x.size(axis))) continue;
    const Expr start = std::exchange(box.starts[axis], 0);
    const Expr step = std::exchange(box.steps[axis], 1);
    const Expr end = start + count;
    if (step.is(1) && provably(ge(start, 0)) && provably(le(end, x.size(axis)))) {
      const Value middle = splice(narrowed(x, axis, start, count), part, box);
      return concat({narrowed(x, axis, 0, start), middle, narrowed(x, axis, end, x.size(axis) - end)}, {axis});
    }
    const Value places = indices(call.graph(), count) * step + start;
    return put(x, places, splice(take(x, places, {axis}), part, box), {axis});
  }
  return part;
}

Value write_pad(const Call& call) {
  const Value x = call.input();
  if (product(x.shape()).is(0)) return broadcast_to(call.input(1), call.output().shape());
  const auto [before, after] = PadAttributes::of(call.node());
  TensorType grown = x.type();
  Shape widths(2 * x.rank());
  Shape cut;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    widths[axis] = max_of(before[axis], 0);
    widths[axis + x.rank()] = max_of(after[axis], 0);
    grown.shape[axis] = x.size(axis) + widths[axis] + widths[axis + x.rank()];
    cut.push_back(widths[axis] - before[axis]);
  }
  const bool grows = !identical(grown.shape, x.shape());
  const Value padded = grows ? call.emit_as(grown, "Pad", {x, vector_of(call.graph(), widths), call.input(1)}) : x;
  return slice(padded, {.starts = cut, .steps = Shape(x.rank(), 1), .shape = call.output().shape()});
}

Value write_concat(const Call& call) {
  const int64_t axis = normalize_axis(ConcatAttributes::of(call.node()).axis, call.output().rank());
  Values parts = call.node().inputs();
  std::erase_if(parts, [&](Value part) { return part.size(axis).is(0); });
  return parts.size() == 1 ? parts.front() : call.emit("Concat", parts, {{"axis", axis}});
}

void add_movement(RuleTable& table) {
  table.add({"detach", "redirect", "custom_backward"}, [](const Call& call) { return call.input(); });
  table.add("reshape", write_reshape);
  table.add("cast", write_cast);
  table.add("bitcast", write_bitcast);
  table.add("broadcast", write_broadcast);
  table.add("unbroadcast", write_unbroadcast);
  table.add("permute", write_permute);
  table.add("slice", write_slice);
  table.add("splice", write_splice);
  table.add("pad", write_pad);
  table.add("concat", write_concat);
}

const RuleGroup kMovement(add_movement);

}  // namespace
}  // namespace lockstep::writer

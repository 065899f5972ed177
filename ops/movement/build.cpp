#include "ops/build.h"

#include "ops/movement/ops.h"

// The shorthands of ops/build.h that move elements about.
namespace lockstep::ops {

Value to_dtype(Value x, DType dtype) { return x.dtype() == dtype ? x : cast(x, {.dtype = dtype}); }

Value reshaped(Value x, const Shape& shape) { return identical(x.shape(), shape) ? x : reshape(x, {.shape = shape}); }

Value broadcast_to(Value x, const Shape& shape) {
  return identical(x.shape(), shape) ? x : broadcast(x, {.shape = shape});
}

Value permuted(Value x, const std::vector<int64_t>& order) {
  const std::vector<int64_t> axes = normalize_axes(order, x.rank());
  return axes == axis_range(0, x.rank()) ? x : permute(x, {.order = axes});
}

Value transposed(Value x, int64_t first, int64_t second) {
  std::vector<int64_t> order = axis_range(0, x.rank());
  std::swap(order[normalize_axis(first, x.rank())], order[normalize_axis(second, x.rank())]);
  return permuted(x, order);
}

Value move_axis(Value x, int64_t from, int64_t to) {
  from = normalize_axis(from, x.rank());
  to = normalize_axis(to, x.rank());
  std::vector<int64_t> order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permuted(x, order);
}

Value unsqueezed(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return reshaped(x, shape);
}

Value squeezed(Value x, int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return reshaped(x, shape);
}

Value flattened(Value x, int64_t first, int64_t last) {
  if (x.rank() == 0) return reshaped(x, {1});
  const auto begin = x.shape().begin() + normalize_axis(first, x.rank());
  const auto end = x.shape().begin() + normalize_axis(last, x.rank()) + 1;
  if (begin >= end) throw Error::bad_input("cannot merge the axes from {} to {} of {}", first, last, x);
  Shape shape(x.shape().begin(), begin);
  shape.push_back(product({begin, end}));
  shape.insert(shape.end(), end, x.shape().end());
  return reshaped(x, shape);
}

Value narrowed(Value x, int64_t axis, const Expr& start, const Expr& length, int64_t step) {
  axis = normalize_axis(axis, x.rank());
  if (start.is(0) && step == 1 && identical(length, x.size(axis))) return x;
  SliceAttributes attributes{.starts = Shape(x.rank(), 0), .steps = Shape(x.rank(), 1), .shape = x.shape()};
  attributes.starts[axis] = start;
  attributes.steps[axis] = step;
  attributes.shape[axis] = length;
  return slice(x, attributes);
}

Value selected(Value x, int64_t axis, const Expr& index) { return squeezed(narrowed(x, axis, index, 1), axis); }

Value flipped(Value x, int64_t axis) {
  return x.size(axis).is(1) ? x : narrowed(x, axis, x.size(axis) - 1, x.size(axis), -1);
}

Value concatenated(const Values& parts, int64_t axis) {
  return parts.size() == 1 ? parts.front() : concat(parts, {.axis = axis});
}

Value stacked(const Values& parts, int64_t axis) {
  Values lifted;
  for (const Value part : parts) lifted.push_back(unsqueezed(part, axis));
  return concatenated(lifted, axis);
}

Value padded(Value x, int64_t axis, const Expr& before, const Expr& after, const Expr& fill) {
  if (before.is(0) && after.is(0)) return x;
  axis = normalize_axis(axis, x.rank());
  PadAttributes attributes{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
  attributes.before[axis] = before;
  attributes.after[axis] = after;
  return pad(x, scalar_like(x, fill), attributes);
}

Value summed_to(Value x, const Shape& shape) {
  if (identical(x.shape(), shape)) return x;
  if (!is_complex(x.dtype())) return unbroadcast(x, {.shape = shape});
  Shape with_parts = shape;
  with_parts.emplace_back(2);
  return bitcast(summed_to(bitcast(x, {.dtype = real_dtype(x.dtype())}), with_parts), {.dtype = x.dtype()});
}

}  // namespace lockstep::ops

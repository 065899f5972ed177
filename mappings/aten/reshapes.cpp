#include <algorithm>

#include "mappings/aten/views.h"
#include "ops/build.h"
#include "ops/movement/ops.h"

// Views that keep every element: other shapes, other orders of the axes, and broadcasts.
namespace lockstep::views {
namespace {

bool is_placeholder(Graph& graph, const Expr& size) {
  return ops::decide(graph, eq(size, -1), "a size of -1 stands for one that is inferred");
}

/// `shape` with its -1 replaced by what is left of `count`.
Shape inferred(Graph& graph, Shape shape, const Expr& count, const TensorType& of) {
  const std::string misfit = format_text("{} cannot take the shape {}", of, shape);
  Expr known = 1;
  Expr* open = nullptr;
  for (Expr& size : shape) {
    if (!is_placeholder(graph, size)) {
      known = known * size;
    } else if (open == nullptr) {
      open = &size;
    } else {
      throw Error::bad_input("only one size of {} can be inferred", shape);
    }
  }
  if (open != nullptr) {
    if (known.is(0)) throw Error::bad_input("{}: beside a size of 0, -1 could be anything", misfit);
    *open = floor_div(count, known);
  }
  ops::check_that(graph, eq(product(shape), count), misfit);
  return shape;
}

Shape inferred(Call& call, const Shape& shape) {
  const TensorType& type = self_of(call)->type();
  return inferred(call.graph(), shape, product(type.shape), type);
}

/// An alias where the strides allow one, and else a copy.
Handle reshaped_or_copied(const Handle& x, const Shape& shape) {
  const Shape& from = x->type().shape;
  const bool is_sure = x->is_layout_known && provably(x->layout_condition);
  if (!is_sure && always_reshapes_in_place(from, shape)) return reshaped(x, shape);
  if (!x->is_layout_known) return stand_in(x, ops::reshaped(x->read(), shape));
  if (x->is_plain() || reshaped_layout(from, x->layout(), shape)) {
    x->storage()->rely_on(x->layout_condition);
    return reshaped(x, shape);
  }
  const Expr in_place = reshapes_in_place(from, x->layout(), shape);
  const Handle copy = copied_unless(in_place || !x->layout_condition, x, ops::reshaped(x->read(), shape));
  copy->follow_layout_of(*x);
  copy->limit_layout(!in_place || is_dense(from, x->layout()));
  return copy;
}

/// Always an alias. At sizes where the strides allow none, PyTorch raises.
Handle viewed(const Handle& x, const Shape& shape) {
  const Handle view = reshaped(x, shape);
  if (!x->is_plain() && !reshaped_layout(x->type().shape, x->layout(), shape))
    view->limit_layout(is_dense(x->type().shape, x->layout()));
  return view;
}

/// `x`'s bytes as another dtype. The last axis takes up the difference in width.
Value reinterpreted(Value x, DType dtype) {
  if (dtype == DType::Bool) return ops::to_dtype(reinterpreted(x, DType::U8), dtype);
  if (x.dtype() == DType::Bool) x = ops::to_dtype(x, DType::U8);
  const int64_t from = size_of(x.dtype());
  const int64_t to = size_of(dtype);
  if (x.dtype() == dtype) return x;
  if (from == to) return ops::bitcast(x, {.dtype = dtype});
  if (x.rank() == 0) throw Error::bad_input("{} has no axis to view as {}, which has another width", x, dtype);
  if (from > to) return ops::flattened(ops::bitcast(x, {.dtype = dtype}), -2, -1);
  Shape shape = x.shape();
  shape.back() = floor_div(shape.back(), to / from);
  shape.emplace_back(to / from);
  return ops::bitcast(ops::reshaped(x, shape), {.dtype = dtype});
}

Handle view(Call& call) {
  const Handle x = self_of(call);
  if (!call.has("dtype")) return viewed(x, inferred(call, call.numbers("size")));
  const DType dtype = call.dtype("dtype");
  const bool keeps_strides = !x->is_plain() && size_of(dtype) == size_of(x->type().dtype);
  const Handle view = x->view({[dtype](Value parent) { return reinterpreted(parent, dtype); },
                               [](Value parent, Value part) { return reinterpreted(part, parent.dtype()); }},
                              keeps_strides ? std::optional(x->layout()) : std::nullopt);
  if (!keeps_strides) view->limit_layout(is_dense(x->type().shape, x->layout()));
  return view;
}

Handle reshape(Call& call) {
  call.waive("stride");
  return reshaped_or_copied(self_of(call), inferred(call, call.numbers(call.declares("shape") ? "shape" : "size")));
}

Handle flatten(Call& call) {
  const Handle x = self_of(call);
  Shape shape = x->type().shape;
  const int64_t first = call.axis("start_dim", x->type().rank());
  const int64_t last = call.axis("end_dim", x->type().rank());
  if (first > last) throw Error::bad_input("flatten starts at axis {}, after its end at {}", first, last);
  if (shape.empty()) return reshaped(x, {1});
  shape[first] = product({shape.begin() + first, shape.begin() + last + 1});
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return reshaped_or_copied(x, shape);
}

Handle unflatten(Call& call) {
  const Handle x = self_of(call);
  Shape shape = x->type().shape;
  const int64_t axis = normalize_axis(call.integer("dim"), x->type().rank());
  const Shape sizes = inferred(call.graph(), call.numbers("sizes"), shape[axis], x->type());
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return viewed(x, shape);
}

Handle squeeze(Call& call) {
  Handle x = std::make_shared<SourceTensor>(*self_of(call));
  const int64_t rank = x->type().rank();
  std::vector<int64_t> axes =
      call.has("dim") ? normalize_axes(call.integers("dim"), std::max<int64_t>(rank, 1)) : axis_range(0, rank);
  if (rank == 0) return x;
  std::sort(axes.rbegin(), axes.rend());
  for (const int64_t axis : axes) {
    if (ops::decide(call.graph(), eq(x->type().size(axis), 1), "squeeze changes the rank where a size is 1")) {
      x = squeezed(x, axis);
    }
  }
  return x;
}

Handle unsqueeze(Call& call) {
  const Handle x = self_of(call);
  return unsqueezed(x, call.axis("dim", x->type().rank() + 1));
}

Handle at_least(Handle x, int64_t rank) {
  while (x->type().rank() < rank) x = unsqueezed(x, x->type().rank() == 2 ? 2 : 0);
  return x;
}

template <int64_t Rank>
SourceValue at_least_rank(Call& call) {
  if (call.has("self")) return at_least(self_of(call), Rank);
  SourceValues results;
  for (const SourceValue& item : call.argument("tensors").items()) results.emplace_back(at_least(item.tensor(), Rank));
  return SourceValue::list(results);
}

Handle permute(Call& call) {
  const Handle x = self_of(call);
  const std::vector<int64_t> order = call.integers("dims");
  if (std::ssize(order) != x->type().rank())
    throw Error::bad_input("{} does not order the axes of {}", order, x->type());
  return permuted(x, normalize_axes(order, x->type().rank()));
}

Handle swapped(const Handle& x, int64_t first, int64_t second) {
  const int64_t rank = x->type().rank();
  AxisOrder order = axis_range(0, rank);
  if (rank > 1) std::swap(order[normalize_axis(first, rank)], order[normalize_axis(second, rank)]);
  return permuted(x, order);
}

Handle transpose(Call& call) {
  const Handle x = self_of(call);
  const bool numpy = call.declares("axis0");
  const int64_t first = call.axis(numpy ? "axis0" : "dim0", x->type().rank());
  return swapped(x, first, call.axis(numpy ? "axis1" : "dim1", x->type().rank()));
}

Handle transpose_matrices(Call& call) { return swapped(self_of(call), -2, -1); }

SourceValue adjoint(Call& call) {
  const Handle x = transpose_matrices(call);
  return is_complex(x->type().dtype) ? call.invoke("aten::conj", {{"self", x}}) : x;
}

Handle reverse_axes(Call& call) {
  AxisOrder order = axis_range(0, self_of(call)->type().rank());
  std::reverse(order.begin(), order.end());
  return permuted(self_of(call), order);
}

Handle move_axes(Call& call) {
  const Handle x = self_of(call);
  const int64_t rank = x->type().rank();
  const std::vector<int64_t> sources = normalize_axes(call.integers("source"), std::max<int64_t>(rank, 1));
  const std::vector<int64_t> targets = normalize_axes(call.integers("destination"), std::max<int64_t>(rank, 1));
  if (sources.size() != targets.size()) throw Error::bad_input("cannot move axes {} to {}", sources, targets);
  if (rank == 0) return permuted(x, {});
  AxisOrder order(rank, -1);
  for (size_t i = 0; i < sources.size(); ++i) order[targets[i]] = sources[i];
  for (const int64_t axis : axis_range(0, rank)) {
    if (std::count(sources.begin(), sources.end(), axis) == 0) *std::find(order.begin(), order.end(), -1) = axis;
  }
  return permuted(x, order);
}

Handle expanded(const Handle& x, const Shape& shape) {
  const Shape& from = x->type().shape;
  if (identical(from, shape)) return std::make_shared<SourceTensor>(*x);
  const Layout old = x->layout();
  Layout layout{Shape(shape.size(), 0), old.offset};
  Expr keeps_sizes = true;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis].is(1)) continue;
    const size_t place = axis + shape.size() - from.size();
    layout.strides[place] = old.strides[axis];
    keeps_sizes = keeps_sizes && eq(from[axis], shape[place]);
  }
  const Handle view = x->view({.read = [shape](Value parent) { return ops::broadcast_to(parent, shape); }}, layout);
  view->limit_layout(keeps_sizes);
  return view;
}

Handle expand_to(Call& call, Shape shape) {
  const Handle x = self_of(call);
  const int64_t added = std::ssize(shape) - x->type().rank();
  if (added < 0) throw Error::bad_input("{} cannot be expanded to {}, which has fewer axes", x->type(), shape);
  for (int64_t axis = added; axis < std::ssize(shape); ++axis) {
    if (is_placeholder(call.graph(), shape[axis])) shape[axis] = x->type().size(axis - added);
  }
  return expanded(x, shape);
}

Handle expand(Call& call) {
  call.waive("implicit");
  return expand_to(call, call.numbers("size"));
}

SourceValue broadcast_tensors(Call& call) {
  const SourceValues& tensors = call.argument("tensors").items();
  Shape shape;
  for (const SourceValue& tensor : tensors) {
    const Shape& own = tensor.tensor()->type().shape;
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    std::transform(own.rbegin(), own.rend(), shape.rbegin(), shape.rbegin(), broadcast_size);
  }
  SourceValues results;
  for (const SourceValue& tensor : tensors) results.emplace_back(expanded(tensor.tensor(), shape));
  return SourceValue::list(results);
}

Shape shape_of_other(Call& call) { return call.argument("other").tensor()->type().shape; }

void add_reshapes(MappingTable& table) {
  add_view(table, "aten::view", view);
  add_view(table, "aten::_reshape_alias", reshape);
  add_view(table, "aten::squeeze", squeeze);
  add_view(table, "aten::unsqueeze", unsqueeze);
  add_view(table, "aten::permute", permute);
  add_view(table, "aten::transpose", transpose);
  add_view(table, "aten::t", transpose_matrices);
  add_view(table, "aten::expand", expand);
  table.add("aten::_unsafe_view", view);
  table.add("aten::reshape", reshape);
  table.add("aten::_reshape_copy", [](Call& call) { return reshape(call)->read(); });
  table.add("aten::view_as", [](Call& call) { return viewed(self_of(call), shape_of_other(call)); });
  table.add("aten::reshape_as", [](Call& call) { return reshaped_or_copied(self_of(call), shape_of_other(call)); });
  table.add("aten::ravel", [](Call& call) { return reshaped_or_copied(self_of(call), inferred(call, {-1})); });
  table.add("aten::flatten", flatten);
  table.add("aten::unflatten", unflatten);
  table.add("aten::atleast_1d", at_least_rank<1>);
  table.add("aten::atleast_2d", at_least_rank<2>);
  table.add("aten::atleast_3d", at_least_rank<3>);
  table.add({"aten::swapaxes", "aten::swapdims"}, transpose);
  table.add("aten::mT", transpose_matrices);
  table.add({"aten::mH", "aten::matrix_H", "aten::adjoint"}, adjoint);
  table.add("aten::numpy_T", reverse_axes);
  table.add({"aten::movedim", "aten::moveaxis"}, move_axes);
  table.add("aten::broadcast_to", expand);
  table.add("aten::expand_as", [](Call& call) { return expand_to(call, shape_of_other(call)); });
  table.add("aten::broadcast_tensors", broadcast_tensors);
}

const MappingGroup kReshapes(add_reshapes);

}  // namespace
}  // namespace lockstep::views

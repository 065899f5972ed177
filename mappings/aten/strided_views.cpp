#include "mappings/aten/views.h"
#include "ops/build.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"

// Views whose elements lie at computed positions, and the views of a complex tensor's parts.
namespace lockstep::views {
namespace {

/// `offset + sum(index * strides)` for each index within `shape`.
Value strided_positions(Graph& graph, const Shape& shape, const Layout& layout) {
  Value positions = ops::scalar(graph, layout.offset, DType::I64);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    positions = ops::unsqueezed(positions, -1) + ops::indices(graph, shape[axis]) * layout.strides[axis];
  }
  return positions;
}

Handle as_strided(Call& call) {
  const Handle x = self_of(call);
  const Shape shape = call.sizes("size");
  const Layout layout{call.sizes("stride"), call.optional_number("storage_offset").value_or(x->layout().offset)};
  if (shape.size() != layout.strides.size()) {
    throw Error::bad_input("the sizes {} and the strides {} differ in length", shape, layout.strides);
  }
  const auto read = [=](Value memory) { return ops::take(memory, strided_positions(memory.graph(), shape, layout)); };
  return x->memory()->view({.read = read}, layout);
}

Handle unfold(Call& call) {
  const bool is_scalar = self_of(call)->type().rank() == 0;
  const Handle x = is_scalar ? unsqueezed(self_of(call), 0) : self_of(call);
  const int64_t axis = call.axis("dimension", x->type().rank());
  const Expr window = call.number("size");
  const Expr step = call.number("step");
  ops::check_that(call.graph(), ge(window, 0) && le(window, x->type().size(axis)) && gt(step, 0),
                  format_text("windows of {}, {} apart, do not fit axis {} of {}", window, step, axis, x->type()));
  if (is_scalar) return narrowed(x, 0, 0, window);
  const Expr count = floor_div(x->type().size(axis) - window, step) + 1;
  Layout layout = x->layout();
  layout.strides.push_back(layout.strides[axis]);
  layout.strides[axis] = layout.strides[axis] * step;
  const auto read = [=](Value parent) {
    const Value positions = strided_positions(parent.graph(), {count, window}, {{step, 1}, 0});
    return ops::move_axis(ops::take(parent, positions, {.axis = axis}), axis + 1, -1);
  };
  return x->view({.read = read}, layout);
}

/// With its two axes last and merged, a diagonal is a slice that steps a row and a column at a time.
Handle diagonal(Call& call, const Handle& x) {
  const int64_t rank = x->type().rank();
  const std::vector<int64_t> axes = normalize_axes({call.integer("dim1"), call.integer("dim2")}, rank);
  AxisOrder order = axis_range(0, rank);
  std::erase_if(order, [&](int64_t axis) { return axis == axes[0] || axis == axes[1]; });
  order.insert(order.end(), axes.begin(), axes.end());
  const Handle matrices = permuted(x, order);

  const Expr offset = call.number("offset");
  const Expr rows = matrices->type().size(-2);
  const Expr columns = matrices->type().size(-1);
  const Expr row = max_of(-offset, 0);
  const Expr column = max_of(offset, 0);
  const Expr length = max_of(min_of(rows - row, columns - column), 0);
  const Expr start = min_of(row * columns + column, rows * columns);
  Shape merged = matrices->type().shape;
  merged.pop_back();
  merged.back() = rows * columns;
  const Handle elements = narrowed(reshaped(matrices, merged), rank - 2, start, length, columns + 1);

  Layout layout = matrices->layout();
  const Expr column_stride = layout.strides.back();
  layout.strides.pop_back();
  layout.offset = layout.offset + row * layout.strides.back() + column * column_stride;
  layout.strides.back() = layout.strides.back() + column_stride;
  return elements->view({[](Value same) { return same; }, [](Value, Value part) { return part; }}, layout);
}

ViewRule bitcasting(DType dtype) {
  return {[dtype](Value x) { return ops::bitcast(x, {.dtype = dtype}); },
          [](Value parent, Value part) { return ops::bitcast(part, {.dtype = parent.dtype()}); }};
}

Handle view_as_real(Call& call) {
  const Handle x = self_of(call);
  if (!is_complex(x->type().dtype)) throw Error::bad_input("{} needs a complex tensor, not {}", call.op(), x->type());
  Layout layout = x->layout();
  for (Expr& stride : layout.strides) stride = stride * 2;
  layout.strides.emplace_back(1);
  layout.offset = layout.offset * 2;
  return x->view(bitcasting(real_dtype(x->type().dtype)), layout);
}

Handle view_as_complex(Call& call) {
  const Handle x = self_of(call);
  const DType dtype = x->type().dtype;
  if (dtype != DType::F32 && dtype != DType::F64) throw Error::unsupported("there is no complex dtype of {}", dtype);
  Layout layout = x->layout();
  if (!layout.strides.empty()) layout.strides.pop_back();
  for (Expr& stride : layout.strides) stride = floor_div(stride, 2);
  layout.offset = floor_div(layout.offset, 2);
  return x->view(bitcasting(dtype == DType::F32 ? DType::C64 : DType::C128), layout);
}

Handle complex_part(Call& call, int64_t part) {
  return selected(view_as_real(call), self_of(call)->type().rank(), part);
}

void add_strided_views(MappingTable& table) {
  add_view(table, "aten::as_strided", as_strided);
  add_view(table, "aten::diagonal", [](Call& call) { return diagonal(call, self_of(call)); });
  // `as_strided_scatter` is left out: PyTorch's gradient of it is not that of its values, and no one graph has both.
  add_scatter(table, "aten::diagonal", diagonal);
  add_view(table, "aten::unfold", unfold);
  add_view(table, "aten::view_as_real", view_as_real);
  add_view(table, "aten::view_as_complex", view_as_complex);
  table.add("aten::linalg_diagonal", [](Call& call) { return diagonal(call, call.argument("A").tensor()); });
  table.add("aten::imag", [](Call& call) { return complex_part(call, 1); });
  table.add("aten::real",
            [](Call& call) { return is_complex(self_of(call)->type().dtype) ? complex_part(call, 0) : self_of(call); });
}

const MappingGroup kStridedViews(add_strided_views);

}  // namespace
}  // namespace lockstep::views

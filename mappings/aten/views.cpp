#include "mappings/aten/views.h"

#include "ops/build.h"
#include "ops/movement/ops.h"

namespace lockstep::views {
namespace {

template <typename Item>
std::vector<Item> without(std::vector<Item> items, int64_t place) {
  items.erase(items.begin() + place);
  return items;
}

ViewRule reshaping(const Shape& shape) {
  return {[shape](Value x) { return ops::reshaped(x, shape); },
          [](Value parent, Value part) { return ops::reshaped(part, parent.shape()); }};
}

SourceValue copy_of(const SourceValue& view) {
  if (!view.is_sequence()) return view.value();
  return view.values();
}

}  // namespace

Handle self_of(Call& call) { return call.argument("self").tensor(); }

Handle reshaped(const Handle& x, const Shape& shape) {
  if (x->is_plain()) return x->view(reshaping(shape), std::nullopt);
  const Layout layout = x->layout();
  return x->view(
      reshaping(shape),
      reshaped_layout(x->type().shape, layout, shape).value_or(Layout{dense_layout(shape).strides, layout.offset}));
}

Handle permuted(const Handle& x, const AxisOrder& order) {
  const Layout from = x->layout();
  Layout layout = from;
  AxisOrder inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) {
    layout.strides[axis] = from.strides[order[axis]];
    inverse[order[axis]] = static_cast<int64_t>(axis);
  }
  return x->view({[order](Value parent) { return ops::permuted(parent, order); },
                  [inverse](Value, Value part) { return ops::permuted(part, inverse); }},
                 layout);
}

Handle narrowed(const Handle& x, int64_t axis, const Expr& start, const Expr& length, const Expr& step) {
  Shape shape = x->type().shape;
  if (start.is(0) && step.is(1) && identical(length, shape[axis])) return std::make_shared<SourceTensor>(*x);
  Shape starts(shape.size(), 0);
  Shape steps(shape.size(), 1);
  shape[axis] = length;
  starts[axis] = start;
  steps[axis] = step;
  Layout layout = x->layout();
  layout.offset = layout.offset + start * layout.strides[axis];
  layout.strides[axis] = layout.strides[axis] * step;
  return x->view(
      {[=](Value parent) { return ops::slice(parent, {.starts = starts, .steps = steps, .shape = shape}); },
       [=](Value parent, Value part) { return ops::splice(parent, part, {.starts = starts, .steps = steps}); }},
      layout);
}

Handle selected(const Handle& x, int64_t axis, const Expr& index) {
  return squeezed(narrowed(x, axis, index, 1), axis);
}

Handle unsqueezed(const Handle& x, int64_t axis) {
  Shape shape = x->type().shape;
  shape.insert(shape.begin() + axis, 1);
  if (x->is_plain()) return x->view(reshaping(shape), std::nullopt);
  Layout layout = x->layout();
  const Expr stride = axis < x->type().rank() ? layout.strides[axis] * x->type().size(axis) : Expr(1);
  layout.strides.insert(layout.strides.begin() + axis, stride);
  return x->view(reshaping(shape), layout);
}

Handle squeezed(const Handle& x, int64_t axis) {
  const ViewRule rule = reshaping(without(x->type().shape, axis));
  if (x->is_plain()) return x->view(rule, std::nullopt);
  return x->view(rule, Layout{without(x->layout().strides, axis), x->layout().offset});
}

Handle copied_unless(const Expr& condition, const Handle& x, Value copy, const AxisOrder& order) {
  auto result = std::make_shared<SourceTensor>(copy, order);
  // Whether an empty tensor is shared makes no difference.
  const Expr matters = provably(condition) ? condition : condition && ne(product(x->type().shape), 0);
  result->storage()->may_alias(*x->storage(), matters);
  return result;
}

Handle stand_in(const Handle& x, Value copy) {
  const Handle result = copied_unless(true, x, copy);
  result->is_layout_known = false;
  return result;
}

void add_view(MappingTable& table, std::string_view name, const Mapping& mapping) {
  table.add(name, mapping);
  table.add(std::string(name) + "_copy", [mapping](Call& call) { return copy_of(mapping(call)); });
}

void add_scatter(MappingTable& table, std::string_view name, Handle (*view)(Call&, const Handle&)) {
  table.add(std::string(name) + "_scatter", [view](Call& call) {
    const auto copy = std::make_shared<SourceTensor>(call.tensor("self"), self_of(call)->order());
    copy->follow_layout_of(*self_of(call));
    view(call, copy)->write(call.tensor("src"));
    return copy;
  });
}

}  // namespace lockstep::views

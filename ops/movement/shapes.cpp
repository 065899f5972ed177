#include "ops/movement/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

void require_one_per_axis(const Node& node, const Shape& list, std::string_view name) {
  require(node, std::ssize(list) == node.input().rank(), "needs one of `{}` for each axis of {}, but got {}", name,
          node.input(), list);
}

void require_broadcasts(const Node& node, const Shape& from, const Shape& to) {
  Expr fits = from.size() <= to.size();
  for (size_t back = 1; back <= std::min(from.size(), to.size()); ++back) {
    const Expr& size = from[from.size() - back];
    fits = fits && (eq(size, 1) || eq(size, to[to.size() - back]));
  }
  require(node, fits, "cannot broadcast the shape {} to {}", from, to);
}

void require_box_inside(const Node& node, const Shape& starts, const Shape& steps, const Shape& shape) {
  require_one_per_axis(node, starts, "starts");
  require_one_per_axis(node, steps, "steps");
  require_one_per_axis(node, shape, "shape");
  const Value x = node.input();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (starts[axis].is(0) && steps[axis].is(1) && identical(shape[axis], x.size(axis))) continue;
    const auto inside = [&](const Expr& position) { return ge(position, 0) && lt(position, x.size(axis)); };
    const Expr last = starts[axis] + (shape[axis] - 1) * steps[axis];
    require(node, ne(steps[axis], 0), "cannot step by 0 along axis {}", axis);
    require(node, le(shape[axis], 0) || (inside(starts[axis]) && inside(last)),
            "is out of range: it takes the positions {} to {} along axis {} of {}", starts[axis], last, axis, x);
  }
}

}  // namespace

TensorTypes reshape_shape(const Node& node, const ReshapeAttributes& attributes) {
  const Value x = node.input();
  require(node, eq(product(x.shape()), product(attributes.shape)), "cannot give {} the shape {}", x, attributes.shape);
  return {{x.dtype(), attributes.shape}};
}

TensorTypes detach_shape(const Node& node) { return {node.input().type()}; }

TensorTypes redirect_shape(const Node& node) {
  require_same_dtype(node, node.inputs());
  require_shape(node, node.input(1), node.input().shape());
  return {node.input().type()};
}

TensorTypes bitcast_shape(const Node& node, const BitcastAttributes& attributes) {
  const Value x = node.input();
  const int64_t from = size_of(x.dtype());
  const int64_t to = size_of(attributes.dtype);
  require(node, attributes.dtype != DType::Bool, "cannot make bools of the bytes of {}", x);
  Shape shape = x.shape();
  if (from > to) shape.emplace_back(from / to);
  if (from < to) {
    require(node, x.rank() > 0 ? eq(x.size(-1), to / from) : false, "to {} needs a last axis of {}, but got {}",
            attributes.dtype, to / from, x);
    shape.pop_back();
  }
  return {{attributes.dtype, shape}};
}

TensorTypes cast_shape(const Node& node, const CastAttributes& attributes) {
  return {{attributes.dtype, node.input().shape()}};
}

TensorTypes broadcast_shape(const Node& node, const BroadcastAttributes& attributes) {
  require_broadcasts(node, node.input().shape(), attributes.shape);
  return {{node.input().dtype(), attributes.shape}};
}

TensorTypes unbroadcast_shape(const Node& node, const UnbroadcastAttributes& attributes) {
  require_broadcasts(node, attributes.shape, node.input().shape());
  return {{node.input().dtype(), attributes.shape}};
}

TensorTypes permute_shape(const Node& node, const PermuteAttributes& attributes) {
  const Value x = node.input();
  require_one_per_axis(node, to_shape(attributes.order), "order");
  Shape shape;
  for (const int64_t axis : normalize_axes(attributes.order, x.rank())) {
    require(node, axis == attributes.order[shape.size()], "counts axes from the front, but got {}", attributes.order);
    shape.push_back(x.size(axis));
  }
  return {{x.dtype(), shape}};
}

TensorTypes slice_shape(const Node& node, const SliceAttributes& attributes) {
  require_box_inside(node, attributes.starts, attributes.steps, attributes.shape);
  return {{node.input().dtype(), attributes.shape}};
}

TensorTypes splice_shape(const Node& node, const SpliceAttributes& attributes) {
  require_same_dtype(node, node.inputs());
  require_box_inside(node, attributes.starts, attributes.steps, node.input(1).shape());
  return {node.input().type()};
}

TensorTypes pad_shape(const Node& node, const PadAttributes& attributes) {
  require_same_dtype(node, node.inputs());
  require_rank(node, node.input(1), 0);
  require_one_per_axis(node, attributes.before, "before");
  require_one_per_axis(node, attributes.after, "after");
  TensorType type = node.input().type();
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    type.shape[axis] = type.shape[axis] + attributes.before[axis] + attributes.after[axis];
  }
  return {type};
}

TensorTypes concat_shape(const Node& node, const ConcatAttributes& attributes) {
  require(node, !node.inputs().empty(), "needs at least one tensor");
  require_same_dtype(node, node.inputs());
  const Value first = node.input();
  const int64_t axis = normalize_axis(attributes.axis, first.rank());
  TensorType type = first.type();
  type.shape[axis] = 0;
  for (const Value part : node.inputs()) {
    require(node, part.rank() == first.rank(), "takes tensors of one rank, but got {} and {}", first, part);
    Shape expected = first.shape();
    expected[axis] = part.size(axis);
    require(node, same_shape(part.shape(), expected), "along axis {} needs all other sizes to agree, but got {} and {}",
            axis, first, part);
    type.shape[axis] = type.shape[axis] + part.size(axis);
  }
  return {type};
}

}  // namespace lockstep::ops

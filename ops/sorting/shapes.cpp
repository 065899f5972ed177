#include "ops/shape_rule.h"
#include "ops/sorting/rules.h"

namespace lockstep::ops {

TensorTypes sort_shape(const Node& node, const SortAttributes& attributes) {
  const Value x = node.input();
  normalize_axis(attributes.axis, x.rank());
  return {x.type(), {DType::I64, x.shape()}};
}

TensorTypes topk_shape(const Node& node, const TopkAttributes& attributes) {
  const Value x = node.input();
  const int64_t axis = normalize_axis(attributes.axis, x.rank());
  require(node, ge(attributes.k, 0) && le(attributes.k, x.size(axis)), "cannot take {} elements along axis {} of {}",
          attributes.k, axis, x);
  Shape shape = x.shape();
  shape[axis] = attributes.k;
  return {{x.dtype(), shape}, {DType::I64, shape}};
}

TensorTypes searchsorted_shape(const Node& node, const SearchsortedAttributes& /*attributes*/) {
  const Value sorted = node.input(0);
  const Value values = node.input(1);
  require_same_dtype(node, node.inputs());
  require(node, sorted.rank() > 0, "needs an axis to search along, but its input is {}", sorted);
  if (sorted.rank() > 1) {
    Shape expected = sorted.shape();
    require_rank(node, values, sorted.rank());
    expected.back() = values.size(-1);
    require_shape(node, values, expected);
  }
  return {{DType::I64, values.shape()}};
}

TensorTypes order_rows_shape(const Node& node) {
  require_rank(node, node.input(), 2);
  return {{DType::I64, {node.input().size(0)}}};
}

}  // namespace lockstep::ops

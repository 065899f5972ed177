#include "ops/shape_rule.h"

namespace lockstep::ops {

bool is_violated(const Expr& condition) {
  const std::optional<Expr> example = condition.example();
  return example && !example->truth();
}

void require_same_dtype(const Node& node, const Values& operands) {
  Value first;
  for (const Value operand : operands) {
    if (!first) first = operand;
    require(node, !operand || operand.dtype() == first.dtype(), "takes operands of one dtype, but got {} and {}", first,
            operand);
  }
}

void require_dtype(const Node& node, Value operand, DType dtype) {
  require(node, operand.dtype() == dtype, "takes an operand of dtype {} here, but got {}", dtype, operand);
}

void require_rank(const Node& node, Value operand, int64_t rank) {
  require(node, operand.rank() == rank, "takes an operand of rank {} here, but got {}", rank, operand);
}

void require_shape(const Node& node, Value operand, const Shape& shape) {
  require(node, same_shape(operand.shape(), shape), "takes an operand of shape {} here, but got {}", shape, operand);
}

Shape broadcast_shapes(const Node& node, const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  for (size_t back = 1; back <= shorter.size(); ++back) {
    const Expr& other = shorter[shorter.size() - back];
    Expr& size = result[result.size() - back];
    if (identical(size, other)) continue;
    require(node, eq(size, 1) || eq(other, 1) || eq(size, other), "cannot broadcast the shapes {} and {}", a, b);
    size = broadcast_size(size, other);
  }
  return result;
}

}  // namespace lockstep::ops

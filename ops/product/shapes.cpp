#include "ops/product/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {

TensorTypes matmul_shape(const Node& node, const MatmulAttributes& attributes) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  require_same_dtype(node, {a, b});
  require(node, a.rank() >= 2 && b.rank() >= 2, "takes matrices, but got {} and {}", a, b);
  const Expr& a_depth = a.size(attributes.transpose_a ? -2 : -1);
  const Expr& b_depth = b.size(attributes.transpose_b ? -1 : -2);
  require(node, eq(a_depth, b_depth), "cannot multiply {} by {}: the inner sizes are {} and {}", a, b, a_depth,
          b_depth);
  const auto batch_of = [](Value x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  Shape shape = broadcast_shapes(node, batch_of(a), batch_of(b));
  shape.push_back(a.size(attributes.transpose_a ? -1 : -2));
  shape.push_back(b.size(attributes.transpose_b ? -2 : -1));
  return {{a.dtype(), shape}};
}

}  // namespace lockstep::ops

#include "ops/recurrent/rules.h"
#include "ops/recurrent/sizes.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {

TensorTypes fused_recurrent_shape(const Node& node, const FusedRecurrentAttributes& attributes) {
  const Value from_input = node.input(0);
  const Value state = node.input(1);
  require_same_dtype(node, node.inputs());
  require_rank(node, from_input, 3);
  require_rank(node, state, 3);
  const Expr& length = from_input.size(0);
  const Expr& batch = from_input.size(1);
  const Expr& units = state.size(2);
  const Expr width = units * gate_count(attributes.cell);
  require_shape(node, from_input, {length, batch, width});
  require_shape(node, state, {attributes.cell == FusedRecurrentAttributes::Cell::Lstm ? 2 : 1, batch, units});
  require_shape(node, node.input(2), {width, units});
  if (node.input(3)) require_shape(node, node.input(3), {width});
  return {{state.dtype(), {length, batch, units}}, state.type()};
}

}  // namespace lockstep::ops

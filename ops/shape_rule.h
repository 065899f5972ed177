#pragma once

#include <string_view>

#include "core/graph/graph.h"

// What shape rules share.
namespace lockstep::ops {

/// True where `condition` is false at all sizes, or at the example's.
bool is_violated(const Expr& condition);

/// Refuses the node's operands unless `condition` holds. One that is still open is left to the plan,
/// which runs the rule again on concrete sizes; so use this in shape rules alone, and `check` elsewhere.
/// The message follows the op's name: "takes {} channels, but its input {} has {}".
template <typename... Arguments>
void require(const Node& node, const Expr& condition, std::string_view pattern, const Arguments&... arguments) {
  if (is_violated(condition)) throw Error::bad_input("{} {}", node.op().name, format_text(pattern, arguments...));
}

/// Requires one dtype of all the operands that are given.
void require_same_dtype(const Node& node, const Values& operands);
void require_dtype(const Node& node, Value operand, DType dtype);
void require_rank(const Node& node, Value operand, int64_t rank);
void require_shape(const Node& node, Value operand, const Shape& shape);

/// The shape that two shapes broadcast to, as in NumPy. Needs no guard: kernels broadcast by the sizes
/// that they meet.
Shape broadcast_shapes(const Node& node, const Shape& a, const Shape& b);

}  // namespace lockstep::ops

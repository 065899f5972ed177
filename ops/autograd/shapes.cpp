#include "ops/autograd/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {

TensorTypes custom_backward_shape(const Node& node) { return {node.input().type()}; }

}  // namespace lockstep::ops

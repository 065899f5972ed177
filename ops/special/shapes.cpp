#include "ops/shape_rule.h"
#include "ops/special/rules.h"

namespace lockstep::ops {
namespace {

TensorTypes shared_type(const Node& node) {
  require_same_dtype(node, node.inputs());
  require_shape(node, node.input(1), node.input(0).shape());
  return {node.input().type()};
}

}  // namespace

TensorTypes special_shape(const Node& node, const SpecialAttributes& /*attributes*/) { return {node.input().type()}; }

TensorTypes polygamma_shape(const Node& node, const PolygammaAttributes& attributes) {
  require(node, attributes.order >= 0, "takes no negative order, such as {}", attributes.order);
  return {node.input().type()};
}

TensorTypes zeta_shape(const Node& node) { return shared_type(node); }

TensorTypes incomplete_gamma_shape(const Node& node, const IncompleteGammaAttributes& /*attributes*/) {
  return shared_type(node);
}

TensorTypes orthogonal_polynomial_shape(const Node& node, const OrthogonalPolynomialAttributes& /*attributes*/) {
  return shared_type(node);
}

}  // namespace lockstep::ops

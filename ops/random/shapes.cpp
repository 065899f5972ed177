#include "ops/random/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

using Distribution = RandomAttributes::Distribution;

struct Signature {
  size_t parameters = 0;
  int operands = 0;
  bool floats_only = false;
};

Signature signature_of(Distribution distribution, bool has_operand) {
  switch (distribution) {
    case Distribution::Uniform:
    case Distribution::Normal:
    case Distribution::LogNormal:
    case Distribution::Cauchy: return {.parameters = 2, .floats_only = true};
    case Distribution::Integer: return {.parameters = 2};
    case Distribution::Permutation: return {};
    case Distribution::Exponential: return {.parameters = 1, .floats_only = true};
    case Distribution::Geometric: return {.parameters = 1};
    case Distribution::Bernoulli: return has_operand ? Signature{.operands = 1} : Signature{.parameters = 1};
    case Distribution::Poisson:
    case Distribution::Categorical: return {.operands = 1};
    case Distribution::Gamma:
    case Distribution::Dirichlet: return {.operands = 1, .floats_only = true};
    case Distribution::Binomial: return {.operands = 2};
    case Distribution::Leak: return {.parameters = 2, .operands = 1, .floats_only = true};
  }
  throw Error::bad_input("random has no distribution {}", static_cast<int>(distribution));
}

bool has_classes(Distribution distribution) {
  return distribution == Distribution::Dirichlet || distribution == Distribution::Categorical;
}

void require_operand_shapes(const Node& node, const RandomAttributes& attributes) {
  Shape expected = attributes.shape;
  if (has_classes(attributes.distribution)) {
    require(node, !expected.empty() && node.input().rank() > 0, "needs an axis of classes, but got {}", node.input());
  }
  if (attributes.distribution == Distribution::Categorical) expected.back() = node.input().size(-1);
  for (const Value operand : node.inputs()) {
    if (operand) require_shape(node, operand, expected);
  }
}

}  // namespace

TensorTypes random_shape(const Node& node, const RandomAttributes& attributes) {
  const bool has_first = static_cast<bool>(node.input(0));
  const bool has_second = static_cast<bool>(node.input(1));
  const Signature signature = signature_of(attributes.distribution, has_first);
  require(node, has_first == (signature.operands > 0) && has_second == (signature.operands > 1),
          "takes {} for this distribution", count_of(signature.operands, "operand"));
  require(node, attributes.parameters.size() == signature.parameters, "takes {} for this distribution, not {}",
          count_of(static_cast<int64_t>(signature.parameters), "parameter"), attributes.parameters);
  require(node, !signature.floats_only || is_floating(attributes.dtype), "cannot draw this distribution as {}",
          attributes.dtype);
  require(node, attributes.distribution != Distribution::Permutation || attributes.shape.size() == 1,
          "draws a permutation of rank 1, not of sizes {}", attributes.shape);
  for (const Expr& size : attributes.shape) require(node, ge(size, 0), "cannot have the sizes {}", attributes.shape);
  const std::vector<int64_t> order = normalize_axes(attributes.order, std::ssize(attributes.shape));
  require(node, order.empty() || (order.size() == attributes.shape.size() && !has_classes(attributes.distribution)),
          "cannot fill the sizes {} in the order {}", attributes.shape, order);
  require_operand_shapes(node, attributes);
  return {{attributes.dtype, attributes.shape}};
}

}  // namespace lockstep::ops

// Both ops are defined by the ops that they stand for, which check most of their sizes too.
#include "ops/prologue/rules.h"

#include "ops/build.h"
#include "ops/composed.h"
#include "ops/fused/expansion.h"
#include "ops/prologue/operands.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

Value expand_prologue(const Node& node, const Values& inputs) {
  const PrologueOperands operands(node);
  Values parts;
  for (const size_t part : operands.parts) parts.push_back(inputs[part]);
  const DType dtype = inputs[0].dtype();
  const auto widened = [](Value x) { return is_half(x.dtype()) ? to_dtype(x, DType::F32) : x; };
  Value y = widened(concatenated(parts, -1));
  require(node, y.rank() >= 2, "takes an input of rank 2 or more, but has {}", y);
  if (const Value scale = inputs[PrologueOperands::kScale]) {
    require_shape(node, scale, scale.rank() == 2 ? Shape{y.size(0), y.size(-1)} : Shape{y.size(-1)});
    Shape spread(y.rank(), 1);
    spread.front() = scale.rank() == 2 ? y.size(0) : Expr(1);
    spread.back() = y.size(-1);
    y = y * reshaped(widened(scale), spread);
  }
  if (const Value bias = inputs[PrologueOperands::kBias]) {
    require_shape(node, bias, {y.size(-1)});
    y = y + widened(bias);
  }
  return to_dtype(activate(y, operands.activation), dtype);
}

Value expand_conv(const Node& node, const Values& inputs) {
  const Value* const own = &inputs[PrologueOperands::kWeight];
  const Value x = expand_prologue(node, inputs);
  require_rank(node, own[0], x.rank());
  require(node, x.rank() > 2 && eq(product(own[0].shape()), own[0].size(0) * own[0].size(1)),
          "takes a weight of one tap, but has {}", own[0]);
  FusedLinearAttributes attributes = {.transposed = true};
  Activation::of(PrologueConvAttributes::of(node)).store_in(attributes);
  return fused_linear(x, flattened(own[0], 1), own[1], own[2], own[3], attributes);
}

}  // namespace

PrologueOperands::PrologueOperands(const Node& node) : parts{0} {
  for (size_t i = node.op().inputs.size() - 1; i < node.inputs().size(); ++i) parts.push_back(i);
  if (node.is("prologue")) {
    activation = Activation::of(PrologueAttributes::of(node));
  } else {
    const auto attributes = PrologueConvAttributes::of(node);
    activation = {static_cast<Activation::Kind>(attributes.x_activation), attributes.x_alpha, attributes.x_beta};
  }
}

TensorTypes prologue_shape(const Node& node, const PrologueAttributes& /*attributes*/) {
  return {composed_type(node, [&](const Values& inputs) { return expand_prologue(node, inputs); })};
}

TensorTypes prologue_conv_shape(const Node& node, const PrologueConvAttributes& /*attributes*/) {
  return {composed_type(node, [&](const Values& inputs) { return expand_conv(node, inputs); })};
}

void prologue_plain(const KernelCall& call, const PrologueAttributes& /*attributes*/) {
  run_composed(call, [&](const Values& inputs) { return expand_prologue(call.node(), inputs); }, /*widen=*/true);
}

void prologue_conv_plain(const KernelCall& call, const PrologueConvAttributes& /*attributes*/) {
  run_composed(call, [&](const Values& inputs) { return expand_conv(call.node(), inputs); }, /*widen=*/true);
}

}  // namespace lockstep::ops

// What comes before a convolution in a dense or pre-activation block, or after a squeeze-and-excitation gate, takes
// little arithmetic and several passes over memory. It becomes one pass, or none where the convolution is pointwise.
#include <algorithm>

#include "ops/build.h"
#include "ops/fused/from_conv.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/prologue/ops.h"
#include "runtime/passes/channel_steps.h"
#include "runtime/passes/matching.h"

namespace lockstep::passes {
namespace {

constexpr Op batch_norm{ops::batch_norm_op}, concat{ops::concat_op}, fused_conv{ops::fused_conv_op},
    prologue{ops::prologue_op};

/// With fewer channels in a part, most lanes of its vectors would be idle.
constexpr int64_t kFewestChannels = 8;

bool is_wide(Value x) { return is_narrow_float(x) && x.rank() > 1 && x.dims().back() >= kFewestChannels; }

bool joins_channels(Value value) {
  const Node* node = made_by(value, "concat");
  return node != nullptr && std::ranges::all_of(node->inputs(), is_wide) &&
         normalize_axis(ops::ConcatAttributes::of(*node).axis, value.rank()) == value.rank() - 1;
}

/// What `x` is concatenated from, however that is nested. Once every reader takes the parts, nothing is concatenated.
void add_parts(Value x, Values& parts) {
  if (!joins_channels(x)) return parts.push_back(x);
  for (const Value part : x.producer()->inputs()) add_parts(part, parts);
}

Value prologue_of(Value x, Value scale, Value bias) {
  Values parts;
  add_parts(x, parts);
  return ops::prologue(parts[0], scale, bias, {parts.begin() + 1, parts.end()});
}

Value from_batch_norm(const Node& norm) {
  const Value x = norm.input();
  if (normalize_axis(ops::BatchNormAttributes::of(norm).axis, x.rank()) != x.rank() - 1) return {};
  const std::optional<Affine> affine = Affine::of_batch_norm(norm);
  return affine && affine->is_finite() ? prologue_of(x, affine->scale_in(x.graph()), affine->bias_in(x.graph()))
                                       : Value();
}

/// For `x * gate`, where that has a number for each channel of each image.
Value from_gate(Value x, Value gate) {
  Dims wanted(x.rank(), 1);
  wanted.front() = x.dims().front();
  wanted.back() = x.dims().back();
  return gate.dims() == wanted ? prologue_of(x, ops::reshaped(gate, {x.size(0), x.size(-1)}), Value()) : Value();
}

Value activated(const Node& steps, const ops::Activation& activation) {
  auto attributes = ops::PrologueAttributes::of(steps);
  if (attributes.activation != ops::PrologueAttributes::Activation::None) return {};
  activation.store_in(attributes);
  return steps.graph().add(steps.op(), steps.inputs(), attributes.encode()).output();
}

bool is_pointwise(Value value) {
  const ops::ConvGeometry geometry = ops::fused_conv_geometry(*value.producer());
  const auto keeps_places = [](const ops::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
  };
  return geometry.channels_last && geometry.groups == 1 && std::ranges::all_of(geometry.axes, keeps_places);
}

/// `conv` on the result of a `prologue`, which may be no value. Only float32 has the op.
Value merged(const Node& conv, Value x) {
  if (!x || x.dtype() != DType::F32) return {};
  const Node& steps = *x.producer();
  const auto first = ops::PrologueAttributes::of(steps);
  ops::PrologueConvAttributes attributes = {
      .x_activation = static_cast<ops::PrologueConvAttributes::XActivation>(first.activation),
      .x_alpha = first.alpha,
      .x_beta = first.beta};
  ops::Activation::of(ops::FusedConvAttributes::of(conv)).store_in(attributes);
  return ops::prologue_conv(steps.input(0), steps.input(1), steps.input(2), conv.input(ops::kWeight),
                            conv.input(ops::kScale), conv.input(ops::kBias), conv.input(ops::kResidual),
                            {steps.inputs().begin() + 3, steps.inputs().end()}, attributes);
}

Rewrites prologues(const Device& device) {
  // Without its vector kernels the CPU does better on the separate ops, and so it does in half precision.
  const auto is_fast = [&device](Value value) {
    return device.prefers_channels_last(value.dtype()) && (value.dtype() == DType::F32 || !device.is_host());
  };
  const Pattern x = any().such_that(is_wide).such_that(is_fast);
  const Pattern gate = any();
  const Pattern steps = unshared(prologue());
  const Pattern parts = unshared(concat().such_that(joins_channels).such_that(is_fast));
  const auto pointwise = [](const Pattern& input) { return fused_conv(input).such_that(is_pointwise); };
  Rewrites rewrites = {
      {batch_norm(x), [](const Match& m) { return from_batch_norm(m.root_node()); }},
      {pointwise(steps), [=](const Match& m) { return merged(m.root_node(), m[steps]); }},
      {pointwise(parts),
       [=](const Match& m) { return merged(m.root_node(), prologue_of(m[parts], Value(), Value())); }},
      {pointwise(unshared(x * gate)), [=](const Match& m) { return merged(m.root_node(), from_gate(m[x], m[gate])); }},
  };
  add_activation_rewrites(rewrites, steps, [=](const Match& m, const ops::Activation& activation) {
    return activated(m.node(steps), activation);
  });
  return rewrites;
}

const Registration kPrologues(rewriting_pass(
    "prologues",
    "Fuses concatenation, batch norm, gate and activation, and lets a pointwise convolution read through them.",
    prologues));

}  // namespace
}  // namespace lockstep::passes

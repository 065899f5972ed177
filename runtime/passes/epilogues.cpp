// A convolution or a product takes over the ops that alone read its result, one at a time, for as long as they fit
// `activation(product * scale + bias + residual)`. The weights stay as they are, so nothing large is copied.
#include <algorithm>

#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/fused/activation.h"
#include "ops/fused/from_conv.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "runtime/passes/channel_steps.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/rewrites.h"

namespace lockstep::passes {
namespace {

constexpr Op batch_norm{ops::batch_norm_op}, conv{ops::conv_op}, fused_conv{ops::fused_conv_op},
    fused_linear{ops::fused_linear_op}, matmul{ops::matmul_op}, reshape{ops::reshape_op};

using Kind = ops::Activation::Kind;

bool is_linear(Value value) {
  const Node& product = *value.producer();
  return is_narrow_float(value) && product.input(1).rank() == 2 && !ops::MatmulAttributes::of(product).transpose_a;
}

Value as_fused_conv(const Node& node) {
  return ops::fused_conv(node.input(0), node.input(1), Value(), node.input(2), Value(), ops::fused_attributes_of(node));
}

Value as_fused_linear(const Node& node) {
  Value weight = node.input(1);
  bool transposed = ops::MatmulAttributes::of(node).transpose_b;
  if (const Node* permute = made_by(weight, "permute");
      permute != nullptr && ops::PermuteAttributes::of(*permute).order == Dims{1, 0}) {
    weight = permute->input();
    transposed = !transposed;
  }
  return ops::fused_linear(node.input(), weight, Value(), Value(), Value(), {.transposed = transposed});
}

bool lacks_activation(Value value) {
  const Node& node = *value.producer();
  return (node.is("fused_conv") ? ops::Activation::of(ops::FusedConvAttributes::of(node))
                                : ops::Activation::of(ops::FusedLinearAttributes::of(node)))
             .kind == Kind::None;
}

bool lacks_residual(Value value) { return !value.producer()->input(ops::kResidual); }

/// A fused product that is to take over the node which makes `result`. Each step gives what stands for `result`, or no
/// value where the product cannot take it.
class Epilogue {
 public:
  Epilogue(const Node& product, Value result, const Device& device)
      : product_(product),
        result_(result),
        combines_(result.dtype() == DType::F32 || !device.is_host()),
        channels_last_(product.is("fused_linear") || ops::FusedConvAttributes::of(product).channels_last),
        channels_(product.output().size(channels_last_ ? -1 : 1).integer()) {}

  Value activate(const ops::Activation& activation) const {
    const auto with_activation = [&](auto attributes) {
      activation.store_in(attributes);
      return build(product_.inputs(), attributes.encode());
    };
    return product_.is("fused_conv") ? with_activation(ops::FusedConvAttributes::of(product_))
                                     : with_activation(ops::FusedLinearAttributes::of(product_));
  }

  Value multiply(Value factor) const {
    return is_per_channel(factor) ? transform(Affine::of(factor, Value(), channels_)) : Value();
  }

  Value add(Value term) const {
    if (is_per_channel(term) && count_of(term) == channels_ && !product_.input(ops::kBias))
      return with_operand(ops::kBias, ops::reshaped(term, {channels_}));
    if (is_per_channel(term) && term.constant()) {
      if (const Value shifted = transform(Affine::of(Value(), term, channels_))) return shifted;
    }
    if (count_of(term) != count_of(product_.output())) return {};
    return with_operand(ops::kResidual, ops::reshaped(term, product_.output().shape()));
  }

  Value normalize(const Node& norm) const {
    const int64_t axis = normalize_axis(ops::BatchNormAttributes::of(norm).axis, result_.rank());
    return is_channel_axis(result_.rank() - axis) ? transform(Affine::of_batch_norm(norm)) : Value();
  }

 private:
  /// Whether an axis of the result, counted from the end, runs over the product's channels.
  bool is_channel_axis(int64_t from_end) const {
    const Dims dims = result_.dims();
    if (from_end > std::ssize(dims) || *(dims.end() - from_end) != channels_) return false;
    const Dims own = product_.output().dims();
    return element_count(std::span(dims).last(from_end - 1)) ==
           (channels_last_ ? 1 : element_count(std::span(own).subspan(2)));
  }

  /// Whether `value` broadcasts over the result as one number, or as one for each channel.
  bool is_per_channel(Value value) const {
    const Dims dims = value.dims();
    const auto axis = std::ranges::find(dims, channels_);
    return count_of(value) == 1 ||
           (count_of(value) == channels_ && axis != dims.end() && is_channel_axis(dims.end() - axis));
  }

  /// Follows the product by `next`, unless a number that is not finite would come of it. The constants are float32
  /// whatever the product is, since a narrower type would round them.
  Value transform(const std::optional<Affine>& next) const {
    Values inputs = product_.inputs();
    const std::optional<Affine> so_far = Affine::of(inputs[ops::kScale], inputs[ops::kBias], channels_);
    if (!combines_ || !so_far || !next) return {};
    const Affine both = so_far->then(*next);
    if (!both.is_finite()) return {};
    inputs[ops::kScale] = both.scale_in(product_.graph());
    inputs[ops::kBias] = both.bias_in(product_.graph());
    return build(inputs, product_.attributes());
  }

  Value with_operand(ops::FusedOperand position, Value operand) const {
    Values inputs = product_.inputs();
    inputs[position] = operand;
    return build(inputs, product_.attributes());
  }

  Value build(const Values& inputs, const Attributes& attributes) const {
    if (count_of(result_) != count_of(product_.output())) return {};
    const Graph::OriginScope origin(product_.graph(), product_.origin());
    return ops::reshaped(product_.graph().add(product_.op(), inputs, attributes).output(), result_.shape());
  }

  const Node& product_;
  Value result_;
  bool combines_;
  bool channels_last_;
  int64_t channels_;
};

Rewrites epilogues(const Device& device) {
  const Pattern product = unshared(either({fused_conv(), fused_linear()}).such_that(lacks_activation));
  const Pattern y = maybe_reshaped(product);
  // Only an activation can follow a residual.
  const Pattern open_y = maybe_reshaped(product.such_that(lacks_residual));
  const Pattern term = any();
  const Pattern factor = any_constant();
  const auto epilogue = [product, &device](const Match& m) { return Epilogue(m.node(product), m.root(), device); };

  Rewrites rewrites = {
      {conv().such_that(is_narrow_float), [](const Match& m) { return as_fused_conv(m.root_node()); }},
      {matmul().such_that(is_linear), [](const Match& m) { return as_fused_linear(m.root_node()); }},
      {reshape(reshape(product)), [=](const Match& m) { return ops::reshaped(m[product], m.root().shape()); }},
      {batch_norm(open_y), [=](const Match& m) { return epilogue(m).normalize(m.root_node()); }},
      {open_y * factor, [=](const Match& m) { return epilogue(m).multiply(m[factor]); }},
      {open_y + term, [=](const Match& m) { return m[term] != m[open_y] ? epilogue(m).add(m[term]) : Value(); }},
  };
  add_activation_rewrites(
      rewrites, y, [=](const Match& m, const ops::Activation& activation) { return epilogue(m).activate(activation); });
  return rewrites;
}

const Registration kEpilogues(rewriting_pass(
    "epilogues", "Fuses batch norm, scale, bias, residual and activation into convolutions and products.", epilogues));

}  // namespace
}  // namespace lockstep::passes

#include <algorithm>
#include <cmath>

#include "ops/convolution/ops.h"
#include "ops/fused/from_conv.h"
#include "runtime/passes/rewrites.h"

namespace lockstep::passes {
namespace {

constexpr Op conv_transpose{ops::conv_transpose_op}, fused_conv{ops::fused_conv_op};

Value with_winograd(const Node& conv) {
  auto attributes = ops::FusedConvAttributes::of(conv);
  attributes.winograd = true;
  return conv.graph().add(conv.op(), conv.inputs(), attributes.encode()).output();
}

/// Whether `value` is the gradient of a convolution that Winograd's algorithm suits, and so is one itself.
bool is_dense_transpose(Value value) {
  const auto geometry = ops::ConvGeometry::of(*value.producer());
  const auto is_dense = [](const ops::WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  const auto is_finite = [](float element) { return std::isfinite(element); };
  const Tensor& weight = value.producer()->input(1).constant();
  return value.dtype() == DType::F32 && geometry.taps() == 9 && std::ranges::all_of(geometry.axes, is_dense) &&
         (!weight || std::ranges::all_of(std::span(weight.data<float>(), weight.count()), is_finite));
}

Rewrites winograd(const Device& device) {
  Rewrites rewrites = {{fused_conv(), [](const Match& m) { return with_winograd(m.root_node()); }}};
  if (device.is_host() && device.prefers_channels_last(DType::F32)) {
    rewrites.push_back({conv_transpose().such_that(is_dense_transpose), [](const Match& m) {
                          const Node& node = m.root_node();
                          return ops::transposed_as_convs(node, node.inputs(), /*winograd=*/true);
                        }});
  }
  return rewrites;
}

const Registration kWinograd(rewriting_pass("winograd", "Lets 3x3 convolutions use Winograd's algorithm.", winograd));

}  // namespace
}  // namespace lockstep::passes

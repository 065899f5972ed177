#include "ops/fourier/rules.h"

#include "ops/shape_rule.h"

namespace lockstep::ops {

TensorTypes fft_shape(const Node& node, const FftAttributes& attributes) {
  const Value x = node.input();
  require(node, x.rank() >= 2 ? eq(x.size(-1), 2) : false,
          "takes the two parts of each number along a last axis, but got {}", x);
  require(node, attributes.axis >= 0 && attributes.axis < x.rank() - 1, "cannot run along axis {} of {}",
          attributes.axis, x);
  require(node, le(x.size(attributes.axis), INT32_MAX), "cannot take an axis as long as that of {}", x);
  return {x.type()};
}

Gradients fft_gradient(const GradientCall& call, const FftAttributes& attributes) {
  return {fft(call.upstream(), {.axis = attributes.axis, .inverse = !attributes.inverse})};
}

}  // namespace lockstep::ops

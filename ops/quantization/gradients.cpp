#include "ops/build.h"
#include "ops/gradient_rule.h"
#include "ops/quantization/compose.h"
#include "ops/quantization/rules.h"
#include "ops/reduction/ops.h"

namespace lockstep::ops {
namespace {

/// The sums of `terms` over the elements that share each entry of `parameter`.
Value gathered(Value terms, Value parameter, const DequantizeAttributes& attributes) {
  if (parameter.rank() == 0 || attributes.block == 0) {
    return reshaped(summed_to(terms, spread_over(parameter, terms, attributes.axis, 0).shape()), parameter.shape());
  }
  const int64_t axis = normalize_axis(attributes.axis, terms.rank());
  Shape blocks = parameter.shape();
  blocks.insert(blocks.begin() + axis + 1, attributes.block);
  const Value whole = padded(terms, axis, 0, parameter.size(axis) * attributes.block - terms.size(axis));
  return sum(reshaped(whole, blocks), {.axes = {axis + 1}});
}

}  // namespace

Gradients dequantize_gradient(const GradientCall& call, const DequantizeAttributes& attributes) {
  const Value scale = call.input(1);
  const Value offsets = dequantize(call.input(), filled_like(scale, 1), call.input(2), attributes);
  return {Value(), gathered(call.upstream() * offsets, scale, attributes),
          call.wants(2) ? -gathered(call.upstream(), scale, attributes) * scale : Value()};
}

}  // namespace lockstep::ops

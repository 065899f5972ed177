#include "mappings/aten/complex_math.h"
#include "mappings/aten/layers.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/convolution/spatial.h"

namespace lockstep::aten {
namespace {

/// The attributes of a forward convolution with this weight.
ops::ConvAttributes attributes_of(Call& call, Value weight) {
  const int64_t rank = weight.rank() - 2;
  ops::ConvAttributes attributes = {.strides = call.integers("stride", rank),
                                    .dilations = call.integers("dilation", rank),
                                    .groups = call.integer("groups")};
  if (!call.argument("padding").is_text()) {
    attributes.pads_before = attributes.pads_after = call.numbers("padding", rank);
    return attributes;
  }
  const std::string padding = call.text("padding");
  if (padding == "valid") return attributes;
  if (padding != "same") throw Error::bad_input("{} has the unknown padding '{}'", call.op(), padding);
  for (int64_t i = 0; i < rank; ++i) {
    const Expr total = (weight.size(2 + i) - 1) * attributes.dilations.at(i);
    attributes.pads_before.push_back(floor_div(total, 2));
    attributes.pads_after.push_back(total - floor_div(total, 2));
  }
  return attributes;
}

Value convolve(Call& call, bool transposed) {
  call.waive({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
  const Value weight = call.tensor("weight");
  if (weight.rank() < 3) throw Error::bad_input("{} takes a weight of rank 3 or more, but got {}", call.op(), weight);
  const Batched input = Batched::of(call, call.tensor("input"), weight.rank());
  const Value bias = call.optional_tensor("bias");
  ops::ConvAttributes a = attributes_of(call, weight);
  const Shape extra = call.numbers("output_padding", weight.rank() - 2);
  for (size_t i = 0; transposed && i < extra.size(); ++i) a.pads_after.at(i) = a.pads_after.at(i) - extra[i];

  const auto layer = [&](Value x, Value w, Value b) {
    if (!transposed) return ops::conv(x, w, b, a);
    return ops::conv_transpose(x, w, b, {a.strides, a.pads_before, a.pads_after, a.dilations, a.groups});
  };
  if (!is_complex(weight.dtype())) return input.restored(layer(input.x, weight, bias));
  const Value y = bilinear_form(input.x, weight, [&](Value x, Value w) { return layer(x, w, {}); });
  return input.restored(bias ? plus(y, ops::reshaped(bias, ops::channel_shape(y, 1))) : y);
}

/// On x[time, batch, in] and weight[taps, in, out].
Value conv_tbc(Call& call) {
  const Shape pads = {call.number("pad")};
  const Value y =
      ops::conv(ops::permuted(call.tensor("self"), {1, 2, 0}), ops::permuted(call.tensor("weight"), {2, 1, 0}),
                call.tensor("bias"), {.pads_before = pads, .pads_after = pads});
  return ops::permuted(y, {2, 0, 1});
}

void add_convolutions(MappingTable& table) {
  table.add({"aten::conv1d", "aten::conv2d", "aten::conv3d", "aten::_convolution_mode"},
            [](Call& call) { return convolve(call, /*transposed=*/false); });
  table.add({"aten::conv_transpose1d", "aten::conv_transpose2d", "aten::conv_transpose3d"},
            [](Call& call) { return convolve(call, /*transposed=*/true); });
  table.add({"aten::convolution", "aten::_convolution"},
            [](Call& call) { return convolve(call, call.flag("transposed")); });
  table.add("aten::conv_tbc", conv_tbc);
}

const MappingGroup kConvolutions(add_convolutions);

}  // namespace
}  // namespace lockstep::aten

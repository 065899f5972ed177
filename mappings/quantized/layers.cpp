// The operators of torch.ao's statically quantized modules. Each is its float operator between a `dequantize` and a
// `quantize`, which the passes make one integer kernel of, and which other runtimes recognise in ONNX.
#include <algorithm>
#include <cmath>

#include "mappings/aten/layers.h"
#include "mappings/quantized/tensor.h"
#include "mappings/source_tensor.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"

namespace lockstep::quantized {
namespace {

Value rectified_if(const Call& call, Value y) {
  return call.op().find("_relu") != std::string::npos ? ops::relu(y) : y;
}

Grid own_grid(Call& call) { return Grid::of(call.argument_at(0)); }

SourceValue linear(Call& call) {
  const SourceValue& packed = call.argument("W_prepack");
  const SourceValue& bias = part(packed, "bias");
  Value y = aten::linear_layer(dequantized(call.argument("X")), dequantized(part(packed, "weight")),
                               bias.is_none() ? Value() : bias.value());
  if (call.op() == "quantized::linear_relu") y = ops::relu(y);
  if (call.op() == "quantized::linear_tanh") y = ops::tanh(y);
  if (call.has("negative_slope")) y = ops::where(ops::greater(y, 0), y, y * call.number("negative_slope"));
  return own_grid(call).given(call, "Y_scale_i", "Y_zero_point_i").quantize(y);
}

SourceValue convolution(Call& call) {
  // Older files repeat what the packed weights say, and PyTorch ignores it too.
  call.waive({"stride", "padding", "dilation", "groups"});
  const SourceValue& packed = call.argument(call.declares("weight") ? "weight" : "packed_weight");
  const Value x = dequantized(call.argument("qx"));
  // A line is packed as an image of height 1.
  const bool is_line = call.op().find("1d") != std::string::npos;
  std::vector<std::pair<std::string, SourceValue>> arguments = {{"input", is_line ? ops::unsqueezed(x, -2) : x},
                                                                {"weight", dequantized(part(packed, "weight"))},
                                                                {"transposed", part(packed, "transpose")}};
  for (const char* name : {"bias", "stride", "padding", "dilation", "output_padding", "groups"})
    arguments.emplace_back(name, part(packed, name));
  Value y = call.invoke("aten::convolution", arguments).value();
  if (is_line) y = ops::squeezed(y, -2);
  if (call.has("qaccum")) y = y + dequantized(call.argument("qaccum"));
  const SourceValue result = own_grid(call).given(call).quantize(rectified_if(call, y));
  part(result, "codes").tensor()->is_layout_known = false;
  return result;
}

/// Adding a number moves the zero point, and widens the grid where that would leave the codes.
SourceValue add_number(Call& call, const SourceValue& x, double number) {
  const Grid grid = Grid::of(x);
  if (!grid.scale.is_constant() || !grid.zero_point.is_constant())
    throw Error::unsupported("its operand's scale must be fixed");
  const auto [lowest, highest] = integer_limits(grid.dtype);
  const int64_t zero = grid.zero_point.integer() - std::llrint(number / grid.scale.real());
  const int64_t span = std::max(highest, zero) - std::min(lowest, zero);
  const Grid result = {grid.dtype,
                       static_cast<double>(span) / static_cast<double>(highest - lowest) * grid.scale.real(),
                       std::clamp(zero, lowest, highest)};
  const Value steps = ops::to_dtype(part(x, "codes").value(), DType::F32) - zero;
  const Value moved = rectified_if(call, steps * (grid.scale.real() / result.scale.real()));
  return result.holding(part(Grid{grid.dtype, 1.0, result.zero_point}.quantize(moved), "codes"));
}

/// Multiplying by a number changes the scale, and for a negative one mirrors the codes.
SourceValue multiply_by_number(Call& call, const SourceValue& x, double number) {
  Grid grid = Grid::of(x);
  Value codes = part(x, "codes").value();
  if (number == 0) return Grid{grid.dtype, 1.0, 0}.holding(ops::zeros_like(codes));
  grid.scale = grid.scale * std::abs(number);
  if (number < 0) {
    const auto [lowest, highest] = integer_limits(grid.dtype);
    grid.zero_point = lowest + highest - grid.zero_point;
    codes = ops::bitwise_not(codes);
  }
  return grid.holding(call.op().ends_with("_relu") ? ops::maximum(codes, grid.zero_point) : codes);
}

SourceValue arithmetic(Call& call) {
  if (call.has("out")) throw Error::unsupported("`out` is not supported on a quantized tensor");
  const bool adds = call.op().starts_with("quantized::add");
  const SourceValue& a = call.argument("qa");
  if (call.declares("b")) return (adds ? add_number : multiply_by_number)(call, a, call.real("b"));
  const Value x = dequantized(a);
  const Value y = dequantized(call.argument("qb"));
  const Value result = call.op() == "quantized::matmul" ? aten::matrix_product(x, y) : adds ? x + y : x * y;
  return Grid::of(a).given(call, "scale", "zero_point").quantize(rectified_if(call, result));
}

SourceValue cat(Call& call) {
  const SourceValues& tensors = call.argument("qx").items();
  if (tensors.empty()) throw Error::bad_input("{} takes at least one tensor", call.op());
  const Grid first = Grid::of(tensors[0]);
  const Grid grid = {first.dtype, call.optional_number("scale").value_or(first.scale),
                     call.optional_number("zero_point").value_or(first.zero_point)};
  const int64_t axis = call.integer("dim");
  return grid.joined(tensors, [&](const Values& parts) {
    const Value all = ops::concatenated(parts, axis);
    if (is_floating(all.dtype())) return rectified_if(call, all);
    return call.op().ends_with("_relu") ? ops::maximum(all, grid.zero_point) : all;
  });
}

SourceValue batch_norm(Call& call) {
  const Value y =
      ops::batch_norm(dequantized(call.argument("qx")), call.tensor("mean"), call.tensor("var"),
                      call.optional_tensor("weight"), call.optional_tensor("bias"), {.epsilon = call.real("eps")});
  return own_grid(call).given(call).quantize(rectified_if(call, y));
}

SourceValue instance_norm(Call& call) {
  const Value x = dequantized(call.argument("input"));
  const SourceValue y = call.invoke("aten::group_norm", {{"input", x},
                                                         {"num_groups", x.size(1)},
                                                         {"weight", call.argument("weight")},
                                                         {"bias", call.argument("bias")},
                                                         {"eps", call.argument("eps")}});
  return own_grid(call).given(call).quantize(y.value());
}

/// The ordinary operator of the same name, which calls its first argument `first_name`.
Mapping as_in_aten(std::string_view first_name) {
  return [first_name](Call& call) {
    const Grid grid = call.declares("output_scale") ? own_grid(call).given(call) : own_grid(call);
    const bool is_in_place = call.declares("inplace") && call.flag("inplace");
    // The leaky ReLU warns, and leaves its operand alone.
    const bool writes = is_in_place && !call.declares("negative_slope");
    const std::string op = "aten" + call.op().substr(call.op().find("::"));
    const auto values = [](const SourceValue& tensor) { return SourceValue(dequantized(tensor)); };
    const SourceValue result = grid.quantize(redirected(call, op, first_name, values).value());
    if (!writes) return result;
    part(call.argument_at(0), "codes").tensor()->write(part(result, "codes").value());
    return call.argument_at(0);
  };
}

void add_layers(MappingTable& table) {
  const auto add = [&](std::initializer_list<const char*> names, const Mapping& mapping) {
    for (const char* name : names) table.add(format_text("quantized::{}", name), mapping);
  };
  add({"linear", "linear_relu", "linear_leaky_relu", "linear_tanh"}, linear);
  add({"conv1d", "conv2d", "conv3d", "conv1d_relu", "conv2d_relu", "conv3d_relu", "conv2d_add", "conv2d_add_relu",
       "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"},
      convolution);
  add({"add", "add_relu", "add_scalar", "add_scalar_relu", "mul", "mul_relu", "mul_scalar", "mul_scalar_relu",
       "matmul"},
      arithmetic);
  add({"cat", "cat_relu"}, cat);
  add({"batch_norm", "batch_norm_relu", "batch_norm1d", "batch_norm1d_relu", "batch_norm2d", "batch_norm2d_relu",
       "batch_norm3d", "batch_norm3d_relu"},
      batch_norm);
  add({"instance_norm"}, instance_norm);
  add({"layer_norm", "group_norm"}, as_in_aten("input"));
  add({"relu6", "hardswish", "elu", "celu", "leaky_relu", "prelu", "sigmoid", "softmax", "clamp", "threshold",
       "max_pool1d", "max_pool2d"},
      as_in_aten("self"));
}

const MappingGroup kLayers(add_layers);

}  // namespace
}  // namespace lockstep::quantized

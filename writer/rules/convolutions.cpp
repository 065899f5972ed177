#include <algorithm>

#include "ops/convolution/geometry.h"
#include "ops/convolution/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/product/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

/// A convolution's operands with their channels second, and how to give its result the node's layout.
struct Operands {
  ConvWindows windows;
  Value x;
  Value weight;
  Value bias;
  TensorType result;

  explicit Operands(const Call& call)
      : windows(ConvWindows::of(call.node())),
        x(channels_first(call.input(0))),
        weight(call.input(1)),
        bias(call.input(2)),
        result{x.dtype(), ImageShape::of(call.output(), windows.channels_last).laid_out(false)} {}

  Value channels_first(Value image) const { return windows.channels_last ? move_axis(image, -1, 1) : image; }
  Value restored(Value y) const { return windows.channels_last ? move_axis(y, 1, -1) : y; }
  Value with_bias(Value y) const { return bias ? y + laid_along(bias, y, 1) : y; }
  int64_t rank() const { return x.rank() - 2; }
  bool has_kernel(std::string_view type) const { return kernel_dtype(type, x.dtype()) && !product(x.shape()).is(0); }

  OnnxAttributes attributes(const Shape& before, const Shape& after) const {
    Dims pads = to_dims(before);
    for (const Expr& width : after) pads.push_back(width.integer());
    OnnxAttributes list = {
        {"strides", windows.strides}, {"dilations", windows.dilations}, {"pads", pads}, {"group", windows.groups}};
    if (is_constant(windows.kernel)) list.push_back({"kernel_shape", to_dims(windows.kernel)});
    return list;
  }
};

bool are_plain_widths(const Shape& widths) {
  return std::ranges::all_of(widths, [](const Expr& width) { return width.is_constant() && width.integer() >= 0; });
}

Value padded_image(Value x, Shape before, Shape after) {
  before.insert(before.begin(), 2, 0);
  after.insert(after.begin(), 2, 0);
  return pad(x, scalar_like(x, 0), {before, after});
}

/// As a product of the weights and all windows, for the dtypes that ONNX Runtime has no Conv for.
Value conv_by_product(const Operands& in) {
  const ConvWindows& windows = in.windows;
  Graph& graph = in.x.graph();
  Value patches = padded_image(in.x, windows.before, windows.after);
  for (int64_t i = in.rank() - 1; i >= 0; --i) {
    const Value taps = unsqueezed(indices(graph, windows.kernel[i]) * windows.dilations[i], 1);
    patches = take(patches, taps + indices(graph, in.result.shape[2 + i]) * windows.strides[i], {2 + i});
  }
  Dims taps_first = {0, 1};
  for (const int64_t first : {2, 3}) {
    for (int64_t i = 0; i < in.rank(); ++i) taps_first.push_back(first + 2 * i);
  }
  const Expr depth = in.weight.size(1) * product(windows.kernel);
  const Expr places = product({in.result.shape.begin() + 2, in.result.shape.end()});
  const Value columns = reshaped(permuted(patches, taps_first), {in.x.size(0), windows.groups, depth, places});
  const Value rows = reshaped(in.weight, {windows.groups, floor_div(in.weight.size(0), windows.groups), depth});
  return in.with_bias(reshaped(matmul(rows, columns), in.result.shape));
}

Value write_conv(const Call& call) {
  const Operands in(call);
  if (!in.has_kernel("Conv")) return in.restored(conv_by_product(in));
  const ConvWindows& windows = in.windows;
  const bool pads_itself = are_plain_widths(windows.before) && are_plain_widths(windows.after);
  const Value x = pads_itself ? in.x : padded_image(in.x, windows.before, windows.after);
  const Shape none(in.rank(), 0);
  const OnnxAttributes attributes =
      pads_itself ? in.attributes(windows.before, windows.after) : in.attributes(none, none);
  return in.restored(call.emit_as(in.result, "Conv", {x, in.weight, in.bias}, attributes));
}

/// Each tap times each pixel, added up where they land. A `conv` over inserted zeros would make NaN of an infinite
/// weight.
Value conv_transpose_by_product(const Operands& in) {
  const ConvWindows& windows = in.windows;
  Graph& graph = in.x.graph();
  const Expr inputs = floor_div(in.weight.size(0), windows.groups);
  const Shape pixels(in.x.shape().begin() + 2, in.x.shape().end());
  const Value taps = reshaped(in.weight, {windows.groups, inputs, in.weight.size(1) * product(windows.kernel)});
  Shape terms = {in.x.size(0), in.result.shape[1]};
  terms.insert(terms.end(), windows.kernel.begin(), windows.kernel.end());
  terms.insert(terms.end(), pixels.begin(), pixels.end());
  const Value x = reshaped(in.x, {in.x.size(0), windows.groups, inputs, product(pixels)});
  Value y = reshaped(matmul(transposed(taps), x), terms);
  for (int64_t i = 0; i < in.rank(); ++i) {
    const int64_t axis = 2 + i;
    y = flattened(move_axis(y, 2 + in.rank(), axis + 1), axis, axis + 1);
    const Value places = (unsqueezed(indices(graph, windows.kernel[i]), 1) * windows.dilations[i]) +
                         (indices(graph, pixels[i]) * windows.strides[i]);
    Shape whole = y.shape();
    whole[axis] = windows.cover(i, pixels[i]);
    y = put(broadcast_to(scalar_like(y, 0), whole), flattened(places), y, {.axis = axis, .accumulate = true});
  }
  return y;
}

/// The whole of a transposed convolution, less its padding and with its bias.
Value cut_to_size(const Operands& in, Value whole) {
  Shape front;
  Shape back;
  for (int64_t i = 0; i < in.rank(); ++i) {
    front.push_back(-in.windows.before[i]);
    back.push_back(-in.windows.after[i]);
  }
  return in.restored(in.with_bias(padded_image(whole, front, back)));
}

Value write_conv_transpose(const Call& call) {
  const Operands in(call);
  if (!in.has_kernel("ConvTranspose")) return cut_to_size(in, conv_transpose_by_product(in));
  const ConvWindows& windows = in.windows;
  Shape after;
  Shape extension;
  bool pads_itself = are_plain_widths(windows.before) && is_constant(windows.after);
  for (int64_t i = 0; i < in.rank(); ++i) {
    after.push_back(max_of(windows.after[i], 0));
    extension.push_back(after[i] - windows.after[i]);
    pads_itself &= provably(lt(extension[i], windows.strides[i]));
  }
  if (pads_itself) {
    OnnxAttributes attributes = in.attributes(windows.before, after);
    attributes.push_back({"output_padding", to_dims(extension)});
    return in.restored(call.emit_as(in.result, "ConvTranspose", {in.x, in.weight, in.bias}, attributes));
  }
  TensorType whole = in.result;
  for (int64_t i = 0; i < in.rank(); ++i) whole.shape[2 + i] = windows.cover(i, in.x.size(2 + i));
  const Shape none(in.rank(), 0);
  return cut_to_size(in, call.emit_as(whole, "ConvTranspose", {in.x, in.weight}, in.attributes(none, none)));
}

/// A `conv` over the batch, in which the upstream gradient is the weight and strides and dilations change places.
Value write_conv_weight_gradient(const Call& call) {
  const ConvWindows windows = ConvWindows::of(call.node());
  const auto channels_first = [&](Value image) { return windows.channels_last ? move_axis(image, -1, 1) : image; };
  const Value x = channels_first(call.input(0));
  const Value upstream = transposed(channels_first(call.input(1)), 0, 1);
  Shape grouped = x.shape();
  grouped[1] = call.output().size(1);
  grouped.insert(grouped.begin() + 1, windows.groups);
  ConvAttributes attributes = {.strides = windows.dilations,
                               .pads_before = windows.before,
                               .dilations = windows.strides,
                               .groups = windows.groups};
  for (int64_t i = 0; i < x.rank() - 2; ++i) {
    attributes.pads_after.push_back(windows.cover(i, upstream.size(2 + i)) - x.size(2 + i) - windows.before[i]);
  }
  const Value images = flattened(transposed(reshaped(x, grouped), 0, 2), 1, 2);
  return reshaped(transposed(conv(images, upstream, {}, attributes), 0, 1), call.output().shape());
}

void add_convolutions(RuleTable& table) {
  table.add("conv", write_conv);
  table.add("conv_transpose", write_conv_transpose);
  table.add("conv_weight_gradient", write_conv_weight_gradient);
}

const RuleGroup kConvolutions(add_convolutions);

}  // namespace
}  // namespace lockstep::writer

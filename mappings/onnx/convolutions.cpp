#include "mappings/onnx/arguments.h"
#include "mappings/onnx/windows.h"
#include "ops/indexing/ops.h"
#include "ops/vision/compose.h"

namespace lockstep::onnx {
namespace {

Value conv(Call& call) {
  const Value x = input(call);
  const Value weight = input(call, 1);
  return ops::conv(x, weight, input(call, 2), conv_attributes(call, x, weight));
}

/// The spatial sizes that the node asks for; none where they follow from its padding.
Shape transposed_sizes(Call& call, Value x, const Window& window) {
  Shape sizes = call.numbers("output_shape");
  // Some exporters put the batch and the channels in front.
  if (std::ssize(sizes) == x.rank()) sizes = sizes_between(sizes, 2, x.rank());
  if (sizes.empty() && (window.auto_pad == AutoPad::SameUpper || window.auto_pad == AutoPad::SameLower)) {
    for (int64_t axis = 2; axis < x.rank(); ++axis) sizes.push_back(x.size(axis) * window.strides[axis - 2]);
  }
  if (!sizes.empty()) require_count(call, "output_shape", sizes.size(), window.kernel.size());
  return sizes;
}

Value conv_transpose(Call& call) {
  const Value x = input(call);
  const Value weight = input(call, 1);
  require_rank(call, x, 3, kAnyRank);
  require_rank(call, weight, x.rank(), x.rank());
  call.waive("kernel_shape");
  Window window = read_window(call, sizes_between(weight.shape(), 2, weight.rank()));
  const Shape sizes = transposed_sizes(call, x, window);
  Shape extra = call.numbers("output_padding");
  if (extra.empty()) extra.assign(window.kernel.size(), 0);
  require_count(call, "output_padding", extra.size(), window.kernel.size());
  for (int64_t axis = 0; axis < std::ssize(extra); ++axis) {
    if (!sizes.empty()) {
      const Expr full = (x.size(axis + 2) - 1) * window.strides[axis] + window.extent(axis) + extra[axis];
      window.share_padding(axis, full - sizes[axis]);
    }
    window.after[axis] = window.after[axis] - extra[axis];
  }
  return ops::conv_transpose(x, weight, input(call, 2),
                             {.strides = window.strides,
                              .pads_before = window.before,
                              .pads_after = window.after,
                              .dilations = window.dilations,
                              .groups = positive(call, "group")});
}

Value deform_conv(Call& call) {
  const Value x = input(call);
  const Value weight = input(call, 1);
  const Value offset = input(call, 2);
  const ops::ConvAttributes attributes = conv_attributes(call, x, weight);
  require_rank(call, offset, x.rank(), x.rank());
  const Expr channels =
      product(sizes_between(weight.shape(), 2, x.rank())) * (x.rank() - 2) * call.integer("offset_group");
  ops::check_that(call.graph(), eq(offset.size(1), channels),
                  format_text("DeformConv takes offsets with {} channels here, but they are {}", channels, offset));
  return ops::deform_conv(x, weight, offset, input(call, 4), input(call, 3), attributes);
}

/// Adds every element of every block into its place in the padded image, and then cuts the padding off.
Value col2im(Call& call) {
  Graph& graph = call.graph();
  const Value columns = input(call);
  require_rank(call, columns, 3, 3);
  require_fixed_rank(call, "image_shape");
  const Shape image = call.sizes("image_shape");
  const Window window = read_window(call, call.sizes("block_shape"));
  require_count(call, "block_shape", window.kernel.size(), image.size());

  const int64_t rank = std::ssize(image);
  Shape padded;
  Value places = ops::scalar(graph, 0, DType::I64);
  for (int64_t axis = 0; axis < rank; ++axis) {
    padded.push_back(image[axis] + window.before[axis] + window.after[axis]);
    const Expr blocks = floor_div(padded[axis] - window.extent(axis), window.strides[axis]) + 1;
    places = places * padded[axis] +
             along_axis(ops::indices(graph, window.kernel[axis]) * window.dilations[axis], axis, 2 * rank) +
             along_axis(ops::indices(graph, blocks) * window.strides[axis], rank + axis, 2 * rank);
  }
  const Shape planes = {columns.size(0), floor_div(columns.size(1), product(window.kernel))};
  const Value blank = ops::filled(graph, joined({planes, {product(padded)}}), 0, columns.dtype());
  Value y = ops::put(blank, places, ops::reshaped(columns, joined({planes, places.shape()})),
                     {.axis = 2, .accumulate = true});
  y = ops::reshaped(y, joined({planes, padded}));
  for (int64_t axis = 0; axis < rank; ++axis) y = ops::narrowed(y, axis + 2, window.before[axis], image[axis]);
  return y;
}

void add_convolutions(MappingTable& table) {
  table.add("onnx::Conv", conv);
  table.add("onnx::ConvTranspose", conv_transpose);
  table.add("onnx::DeformConv", deform_conv);
  table.add("onnx::Col2Im", col2im);
}

const MappingGroup kConvolutions(add_convolutions);

}  // namespace
}  // namespace lockstep::onnx

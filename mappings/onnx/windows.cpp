#include "mappings/onnx/windows.h"

#include <algorithm>

#include "mappings/onnx/arguments.h"

namespace lockstep::onnx {
namespace {

std::vector<int64_t> per_axis(Call& call, const char* name, size_t count) {
  std::vector<int64_t> values = call.integers(name);
  if (values.empty()) values.assign(count, 1);
  require_count(call, name, values.size(), count);
  if (std::ranges::any_of(values, [](int64_t value) { return value < 1; })) {
    throw Error::bad_input("`{}` of {} must be positive, but they are {}", name, call.op(), values);
  }
  return values;
}

}  // namespace

void Window::share_padding(size_t axis, const Expr& total) {
  const Expr half = trunc_div(total, 2);
  const bool odd_behind = auto_pad == AutoPad::SameUpper;
  // A negative total extends a transposed convolution's result, and its odd element always goes behind.
  before[axis] = odd_behind ? half : choose(lt(total, 0), half, total - half);
  after[axis] = total - before[axis];
}

Window read_window(Call& call, Shape kernel) {
  const size_t rank = kernel.size();
  Window window{std::move(kernel), per_axis(call, "strides", rank), per_axis(call, "dilations", rank), Shape(rank, 0),
                Shape(rank, 0)};
  window.auto_pad = choice<AutoPad>(call, "auto_pad",
                                    {{"NOTSET", AutoPad::NotSet},
                                     {"VALID", AutoPad::Valid},
                                     {"SAME_UPPER", AutoPad::SameUpper},
                                     {"SAME_LOWER", AutoPad::SameLower},
                                     {"", AutoPad::NotSet}});
  const Shape pads = call.numbers("pads");
  if (!pads.empty() && window.auto_pad == AutoPad::NotSet) {
    require_count(call, "pads", pads.size(), 2 * rank);
    window.before = sizes_between(pads, 0, std::ssize(pads) / 2);
    window.after = sizes_between(pads, std::ssize(pads) / 2, std::ssize(pads));
  }
  return window;
}

Window sliding_window(Call& call, Value x, Shape kernel) {
  require_rank(call, x, std::ssize(kernel) + 2, std::ssize(kernel) + 2);
  Window window = read_window(call, std::move(kernel));
  if (window.auto_pad != AutoPad::SameUpper && window.auto_pad != AutoPad::SameLower) return window;
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis) {
    const Expr& size = x.size(axis + 2);
    const int64_t stride = window.strides[axis];
    window.share_padding(axis, max_of((ceil_div(size, stride) - 1) * stride + window.extent(axis) - size, 0));
  }
  return window;
}

ops::ConvAttributes conv_attributes(Call& call, Value x, Value weight) {
  require_rank(call, weight, 3, kAnyRank);
  const Shape kernel = sizes_between(weight.shape(), 2, weight.rank());
  if (const Shape stated = call.numbers("kernel_shape"); !stated.empty()) {
    ops::check_that(call.graph(), same_shape(stated, kernel),
                    format_text("kernel_shape is {}, but the weight is {}", stated, weight));
  }
  const Window window = sliding_window(call, x, kernel);
  return {.strides = window.strides,
          .pads_before = window.before,
          .pads_after = window.after,
          .dilations = window.dilations,
          .groups = positive(call, "group")};
}

}  // namespace lockstep::onnx

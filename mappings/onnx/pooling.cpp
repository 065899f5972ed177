#include "mappings/onnx/pooling.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "mappings/onnx/arguments.h"
#include "mappings/onnx/windows.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/pooling/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::onnx {
namespace {

template <typename Attributes>
Attributes pool_attributes(Call& call, Value x) {
  const Window window = sliding_window(call, x, call.numbers("kernel_shape"));
  const bool ceil_mode =
      is_set(call, "ceil_mode") && (window.auto_pad == AutoPad::NotSet || window.auto_pad == AutoPad::Valid);
  for (size_t axis = 0; axis < window.kernel.size() && !ceil_mode; ++axis) {
    const Expr padded = x.shape()[axis + 2] + window.before[axis] + window.after[axis];
    ops::decide(call.graph(), ge(padded, window.extent(axis)), "ONNX pools a smaller input to an empty tensor", true);
  }
  return {.kernel_size = window.kernel,
          .strides = to_shape(window.strides),
          .pads_before = window.before,
          .pads_after = window.after,
          .dilations = window.dilations,
          .ceil_mode = ceil_mode};
}

/// Row-major positions within a plane of `x`, as column-major ones.
Value column_major(Value positions, Value x) {
  Value result = ops::zeros_like(positions);
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    result = result * x.size(axis) + ops::remainder(positions, x.size(axis));
    positions = positions / x.size(axis);
  }
  return result;
}

SourceValue max_pool(Call& call) {
  const Value x = input(call);
  const auto [y, positions] = ops::max_pool(x, pool_attributes<ops::MaxPoolAttributes>(call, x));
  const bool is_column_major = is_set(call, "storage_order");
  if (call.output_count() == 1) return y;
  // ONNX counts through the whole tensor, and not each plane anew.
  const Value planes = ops::reshaped(ops::indices(call.graph(), x.size(0) * x.size(1)),
                                     joined({{x.size(0), x.size(1)}, Shape(x.rank() - 2, 1)}));
  const Value starts = planes * product(sizes_between(x.shape(), 2, x.rank()));
  return results(call, {y, starts + (is_column_major ? column_major(positions, x) : positions)});
}

Value lp_pool(Call& call, ops::AveragePoolAttributes windows) {
  const Value x = input(call);
  const double p = call.real("p");
  windows.divisor = 1;
  return ops::to_dtype(ops::pow(ops::average_pool(ops::pow(ops::abs(widened(x)), p), windows), 1 / p), x.dtype());
}

/// The same axes as a reduction, which takes any rank.
std::vector<int64_t> spatial_axes(const Call& call, Value x) {
  require_rank(call, x, 2, kAnyRank);
  return axis_range(2, x.rank());
}

Value global_average_pool(Call& call) {
  const Value x = input(call);
  if (x.rank() >= 3 && x.rank() <= 5) return ops::average_pool(x, {.global = true});
  return ops::mean(x, {.axes = spatial_axes(call, x), .keep_dims = true});
}

Value global_max_pool(Call& call) {
  const Value x = input(call);
  return ops::max(x, {.axes = spatial_axes(call, x), .keep_dims = true});
}

/// Whether `indices` are computed from the positions that a MaxPool found.
bool come_from_pooling(Value indices) {
  Values open = {indices};
  std::set<int> seen;
  while (!open.empty()) {
    const Value value = open.back();
    open.pop_back();
    if (!value || value.dtype() != DType::I64 || !value.producer() || !seen.insert(value.id()).second) continue;
    if (value.producer()->is("max_pool")) return true;
    std::ranges::copy(value.producer()->inputs(), std::back_inserter(open));
  }
  return false;
}

/// The indices of a MaxPool count within its input, whose sizes `output_shape` is there to restore. Others count
/// within the sizes that the window implies, and `output_shape` then adds zeros behind.
Value max_unpool(Call& call) {
  const Value x = input(call);
  const Window window = sliding_window(call, x, call.numbers("kernel_shape"));
  Shape shape = x.shape();
  for (int64_t axis = 0; axis < x.rank() - 2; ++axis) {
    shape[axis + 2] =
        (shape[axis + 2] - 1) * window.strides[axis] + window.kernel[axis] - window.before[axis] - window.after[axis];
  }
  const Shape wanted = call.has("output_shape") ? call.sizes("output_shape") : shape;
  require_count(call, "output_shape", wanted.size(), shape.size());
  const Value indices = input(call, 1);
  if (come_from_pooling(indices)) shape = wanted;
  Value y = ops::reshaped(ops::put(ops::filled(call.graph(), {product(shape)}, 0, x.dtype()), indices, x), shape);
  for (int64_t axis = 0; axis < x.rank(); ++axis) y = ops::padded(y, axis, 0, wanted[axis] - shape[axis]);
  return y;
}

void add_pooling(MappingTable& table) {
  table.declare(Trait::Sum, {"onnx::GlobalAveragePool"});

  table.add("onnx::MaxPool", max_pool);
  table.add("onnx::AveragePool", [](Call& call) { return average_pooled(call, input(call)); });
  table.add("onnx::LpPool",
            [](Call& call) { return lp_pool(call, pool_attributes<ops::AveragePoolAttributes>(call, input(call))); });
  table.add("onnx::GlobalLpPool", [](Call& call) { return lp_pool(call, {.global = true}); });
  table.add("onnx::GlobalAveragePool", global_average_pool);
  table.add("onnx::GlobalMaxPool", global_max_pool);
  table.add("onnx::MaxUnpool", max_unpool);
}

const MappingGroup kPooling(add_pooling);

}  // namespace

Value average_pooled(Call& call, Value x) {
  auto attributes = pool_attributes<ops::AveragePoolAttributes>(call, x);
  attributes.count_include_pad = is_set(call, "count_include_pad");
  return ops::average_pool(x, attributes);
}

}  // namespace lockstep::onnx

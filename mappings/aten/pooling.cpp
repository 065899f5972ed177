#include "mappings/aten/layers.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/convolution/spatial.h"
#include "ops/indexing/ops.h"
#include "ops/pooling/ops.h"

namespace lockstep::aten {
namespace {

/// `rank` counts the spatial axes, here and below.
Batched input_of(Call& call, int64_t rank) { return Batched::of(call, call.tensor("self"), rank + 2); }

Values restored(const Batched& input, Value y, Value indices) { return {input.restored(y), input.restored(indices)}; }

template <typename PoolAttributes>
PoolAttributes sliding_windows(Call& call, int64_t rank) {
  const Shape padding = call.numbers("padding", rank);
  return {.kernel_size = call.sizes("kernel_size", rank),
          .strides = call.sizes("stride"),
          .pads_before = padding,
          .pads_after = padding,
          .dilations = call.integers("dilation", rank),
          .ceil_mode = call.flag("ceil_mode")};
}

template <typename PoolAttributes>
PoolAttributes adaptive_windows(Call& call, int64_t rank) {
  const Shape sizes = call.sizes("output_size", rank);
  if (identical(sizes, Shape(rank, Expr(1)))) return {.global = true};
  return {.output_size = sizes};
}

SourceValue max_pool(Call& call, int64_t rank) {
  const Batched input = input_of(call, rank);
  return input.restored(ops::max_pool(input.x, sliding_windows<ops::MaxPoolAttributes>(call, rank)).y);
}

SourceValue max_pool_with_indices(Call& call, int64_t rank) {
  const Batched input = input_of(call, rank);
  const auto windows = sliding_windows<ops::MaxPoolAttributes>(call, rank);
  const auto [y, indices] = ops::max_pool(input.x, windows);
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t dilation = windows.dilations.at(i);
    const Expr meets_input = eq(windows.pads_before.at(i), 0) || ge(input.x.size(2 + i), dilation);
    if (dilation > 1 && !ops::decide(call.graph(), meets_input, "no window steps over the whole input", true)) {
      throw Error::unsupported("{} has windows that step over all of {}, and so have no index", call.op(), input.x);
    }
  }
  return restored(input, y, indices);
}

SourceValue average_pool(Call& call, int64_t rank) {
  const Batched input = input_of(call, rank);
  auto windows = sliding_windows<ops::AveragePoolAttributes>(call, rank);
  windows.count_include_pad = call.flag("count_include_pad");
  windows.divisor = call.optional_integer("divisor_override");
  const DType dtype = input.x.dtype();
  const Value y = ops::average_pool(is_floating(dtype) ? input.x : ops::to_dtype(input.x, DType::F64), windows);
  return input.restored(ops::to_dtype(y, dtype));
}

SourceValue adaptive_max_pool(Call& call, int64_t rank) {
  const Batched input = input_of(call, rank);
  const auto [y, indices] = ops::max_pool(input.x, adaptive_windows<ops::MaxPoolAttributes>(call, rank));
  return restored(input, y, indices);
}

SourceValue adaptive_average_pool(Call& call, int64_t rank) {
  const Batched input = input_of(call, rank);
  return input.restored(ops::average_pool(input.x, adaptive_windows<ops::AveragePoolAttributes>(call, rank)));
}

/// PyTorch on the CPU places the windows in the input's dtype.
ops::FractionalMaxPoolAttributes::Rounding rounding_of(DType dtype) {
  using Rounding = ops::FractionalMaxPoolAttributes::Rounding;
  switch (dtype) {
    case DType::F16: return Rounding::F16;
    case DType::BF16: return Rounding::Bf16;
    case DType::F64: return Rounding::F64;
    default: return Rounding::F32;
  }
}

SourceValue fractional_max_pool(Call& call, int64_t rank) {
  const Batched input = input_of(call, rank);
  Value samples = ops::narrowed(with_rank(call, call.tensor("random_samples"), 3), 0, 0, input.x.size(0));
  // Only in two dimensions do the samples start with the last axis.
  if (rank == 2) samples = ops::flipped(samples, 2);
  const auto [y, indices] = ops::fractional_max_pool(input.x, samples,
                                                     {.output_size = call.sizes("output_size", rank),
                                                      .kernel_size = call.sizes("kernel_size", rank),
                                                      .rounding = rounding_of(input.x.dtype())});
  return restored(input, y, indices);
}

/// Zeros of these spatial sizes, with `pooled` at the places that the argument `indices` names.
Value unpooled(Call& call, Value pooled, const Shape& sizes, ops::ScatterAttributes::Combine combine) {
  const Batched input = Batched::of(call, pooled, std::ssize(sizes) + 2);
  const Value indices = Batched::of(call, call.tensor("indices"), input.x.rank()).x;
  const ops::ImageShape result = {input.x.size(0), input.x.size(1), sizes};
  const Value zeros = ops::filled(call.graph(), {result.batch, result.channels, product(sizes)}, 0, pooled.dtype());
  const Value planes =
      ops::scatter(zeros, ops::flattened(indices, 2), ops::flattened(input.x, 2), {.axis = 2, .combine = combine});
  return input.restored(ops::reshaped(planes, result.laid_out(false)));
}

SourceValue max_unpool(Call& call, int64_t rank) {
  call.waive({"stride", "padding"});
  return unpooled(call, call.tensor("self"), call.sizes("output_size", rank), ops::ScatterAttributes::Combine::Replace);
}

SourceValue max_pool_backward(Call& call, int64_t rank) {
  call.waive({"kernel_size", "stride", "padding", "dilation", "ceil_mode"});
  const Shape sizes = ops::ImageShape::of(input_of(call, rank).x, false).spatial;
  return unpooled(call, call.tensor("grad_output"), sizes, ops::ScatterAttributes::Combine::Add);
}

void add_pooling(MappingTable& table) {
  table.declare(Trait::Kink,
                {"aten::max_pool1d", "aten::max_pool2d", "aten::max_pool3d", "aten::max_pool1d_with_indices",
                 "aten::max_pool2d_with_indices", "aten::max_pool3d_with_indices", "aten::adaptive_max_pool1d",
                 "aten::adaptive_max_pool2d", "aten::adaptive_max_pool3d", "aten::fractional_max_pool2d",
                 "aten::fractional_max_pool3d"});
  table.declare(Trait::Sum, {"aten::adaptive_avg_pool1d", "aten::adaptive_avg_pool2d", "aten::adaptive_avg_pool3d"});

  const auto add = [&](std::string_view pattern, SourceValue (*mapping)(Call&, int64_t), int64_t lowest_rank = 1) {
    for (int64_t rank = lowest_rank; rank <= ops::kSpatialAxes; ++rank) {
      table.add(format_text(pattern, rank), [mapping, rank](Call& call) { return mapping(call, rank); });
    }
  };
  add("aten::max_pool{}d", max_pool);
  add("aten::max_pool{}d_with_indices", max_pool_with_indices);
  add("aten::max_pool{}d_with_indices_backward", max_pool_backward, 2);
  add("aten::avg_pool{}d", average_pool);
  add("aten::adaptive_max_pool{}d", adaptive_max_pool);
  add("aten::adaptive_avg_pool{}d", adaptive_average_pool);
  add("aten::_adaptive_avg_pool{}d", adaptive_average_pool, 2);
  add("aten::fractional_max_pool{}d", fractional_max_pool, 2);
  add("aten::max_unpool{}d", max_unpool, 2);
}

const MappingGroup kPooling(add_pooling);

}  // namespace
}  // namespace lockstep::aten

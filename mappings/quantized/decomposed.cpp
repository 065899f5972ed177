// The operators that quantize plain tensors in an export: `quantized_decomposed`, and torchao's.
#include <algorithm>
#include <limits>

#include "mappings/quantized_weights.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::quantized {
namespace {

/// Scales and zero points as the native ops take them.
struct Parameters {
  Value scale;
  Value zero_point;
  int64_t axis = 0;
  int64_t block = 0;

  /// With one of each for every block of these sizes.
  static Parameters in_blocks(Value x, const Shape& block, Value scale, Value zero_point);

  Parameters reshaped(const Shape& shape) const {
    return {ops::reshaped(scale, shape), zero_point ? ops::reshaped(zero_point, shape) : Value(), axis, block};
  }
  Value spread(Value parameter, Value x) const { return ops::spread_over(parameter, x, axis, block); }
};

Shape block_counts(Value x, const Shape& block) {
  if (std::ssize(block) != x.rank()) throw Error::bad_input("blocks of {} do not fit {}", block, x);
  Shape counts;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    counts.push_back(identical(block[axis], x.size(axis)) ? Expr(1) : floor_div(x.size(axis), block[axis]));
  return counts;
}

Parameters Parameters::in_blocks(Value x, const Shape& block, Value scale, Value zero_point) {
  const Shape counts = block_counts(x, block);
  std::vector<int64_t> varying;
  std::vector<int64_t> shared;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!counts[axis].is(1)) varying.push_back(axis);
    if (!block[axis].is(1)) shared.push_back(axis);
  }
  if (varying.empty()) return Parameters{scale, zero_point}.reshaped({});
  if (varying.size() == 1 && block[varying[0]].is(1))
    return Parameters{scale, zero_point, varying[0]}.reshaped({counts[varying[0]]});
  if (shared.size() > 1) throw Error::unsupported("its blocks of {} must lie along one axis", block);
  const int64_t axis = shared.empty() ? 0 : shared[0];
  return Parameters{scale, zero_point, axis, ops::fix_size(x.graph(), block[axis], "it is the size of a block")}
      .reshaped(counts);
}

/// Blocks along the last axis.
Shape row_blocks(Value x, const Expr& size) {
  Shape block(x.rank(), 1);
  block.at(normalize_axis(-1, x.rank())) = min_of(size, x.size(-1));
  return block;
}

Parameters parameters_of(Call& call, Value x) {
  if (call.declares("block_size")) {
    const Value zero_point = call.optional_tensor("zero_point");
    const bool has_zero = zero_point && !product(zero_point.shape()).is(0);
    return Parameters::in_blocks(x, call.sizes("block_size"), call.tensor("scale"), has_zero ? zero_point : Value());
  }
  if (call.declares("scale")) return Parameters{call.tensor("scale"), call.tensor("zero_point")}.reshaped({});
  const Value scales = call.tensor("scales");
  const Value zero_points = call.optional_tensor("zero_points");
  if (call.declares("axis"))
    return Parameters{scales, zero_points, call.axis("axis", x.rank())}.reshaped({product(scales.shape())});
  return Parameters::in_blocks(x, row_blocks(x, call.optional_number("group_size").value_or(x.size(-1))), scales,
                               zero_points);
}

IntegerLimits limits_of(Call& call, DType dtype) {
  if (!is_integer(dtype)) throw Error::unsupported("its codes must be integers, but are {}", dtype);
  return {call.optional_integer("quant_min").value_or(integer_limits(dtype).lowest),
          call.optional_integer("quant_max").value_or(integer_limits(dtype).largest)};
}

Value quantize(Call& call) {
  const bool is_affine = call.declares("block_size");
  Value x = call.tensor("input");
  const Parameters given = parameters_of(call, x);
  const DType dtype = call.dtype(is_affine ? "output_dtype" : "dtype");
  const auto [low, high] = limits_of(call, dtype);
  const bool is_per_tensor = call.op().ends_with("per_tensor");
  const bool rounds_first = is_affine || is_per_tensor || call.declares("axis");
  if (rounds_first && !is_affine && is_half(x.dtype())) x = ops::to_dtype(x, DType::F32);
  // A number meets a tensor in that one's dtype, and so do tensors after PyTorch's promotion.
  const bool scale_is_wider = !is_per_tensor && size_of(given.scale.dtype()) > size_of(x.dtype());
  const DType precision = scale_is_wider ? given.scale.dtype() : x.dtype();
  const Value inverse =
      ops::to_dtype(ops::reciprocal(is_per_tensor ? ops::to_dtype(given.scale, DType::F64) : given.scale), precision);
  const bool has_whole_zero = !given.zero_point || is_integer(given.zero_point.dtype());
  const Value zero_point =
      given.zero_point && rounds_first && has_whole_zero ? ops::to_dtype(given.zero_point, dtype) : Value();
  const ops::QuantizeAttributes attributes = {
      .dtype = dtype, .axis = given.axis, .block = given.block, .low = low, .high = high, .reciprocal = true};
  if (rounds_first && has_whole_zero && !scale_is_wider && !is_half(precision) &&
      (is_per_tensor || given.scale.dtype() == precision))
    return ops::quantize(x, ops::to_dtype(given.scale, precision), zero_point, attributes);

  Value level = ops::to_dtype(x, precision) * given.spread(inverse, x);
  if (rounds_first) level = ops::round(level);
  if (given.zero_point) level = level + given.spread(ops::to_dtype(given.zero_point, precision), x);
  return ops::to_dtype(ops::clamp(ops::round(level), low, high), dtype);
}

Value dequantize(Call& call) {
  call.waive({"quant_min", "quant_max", "dtype", "input_dtype"});
  const Value codes = call.argument_at(0).value();
  const Parameters given = parameters_of(call, codes);
  const DType result =
      call.optional_dtype(call.declares("out_dtype") ? "out_dtype" : "output_dtype").value_or(DType::F32);
  const DType dtype = given.scale.dtype() == result || result == DType::F64 ? result : DType::F32;
  Value zero_point = given.zero_point;
  if (zero_point) zero_point = ops::to_dtype(zero_point, is_floating(zero_point.dtype()) ? dtype : codes.dtype());
  return ops::to_dtype(
      dequantized_weight({codes, ops::to_dtype(given.scale, dtype), zero_point}, given.axis, given.block), result);
}

/// The extremes of each block, widened to hold 0.
struct Extent {
  Value low;
  Value high;

  Extent(Value x, const Shape& block) {
    const Shape counts = block_counts(x, block);
    Shape split;
    std::vector<int64_t> within;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      split.insert(split.end(), {counts[axis], block[axis]});
      within.push_back(2 * axis + 1);
    }
    low = ops::minimum(ops::min(ops::reshaped(x, split), {.axes = within}), 0);
    high = ops::maximum(ops::max(ops::reshaped(x, split), {.axes = within}), 0);
  }

  Value largest() const { return ops::maximum(-low, high); }

  Values asymmetric(const IntegerLimits& limits, double least) const {
    const Value scale = ops::maximum((high - low) / (limits.largest - limits.lowest), least);
    return {scale, ops::clamp(limits.lowest - ops::round(low / scale), limits.lowest, limits.largest)};
  }

  Values symmetric(const IntegerLimits& limits, double least, int64_t zero_point) const {
    const Value scale = ops::maximum(largest() / (static_cast<double>(limits.largest - limits.lowest) / 2), least);
    return {scale, ops::filled_like(scale, zero_point)};
  }
};

Values as_types(const Values& pair, const Shape& shape, DType scale = DType::F64, DType zero_point = DType::I64) {
  return {ops::to_dtype(ops::reshaped(pair[0], shape), scale),
          ops::to_dtype(ops::reshaped(pair[1], shape), zero_point)};
}

Values choose_per_tensor(Call& call) {
  const Value x = call.tensor("input");
  const DType dtype = call.dtype("dtype");
  const Extent extent(x, x.shape());
  return as_types(call.op().ends_with("symmetric")
                      ? extent.symmetric(limits_of(call, dtype), call.real("eps"), dtype == DType::U8 ? 128 : 0)
                      : extent.asymmetric(limits_of(call, dtype), call.real("eps")),
                  {1});
}

Values choose_per_token(Call& call) {
  call.waive("dtype");
  const Value x = call.tensor("input");
  const Extent extent(x, row_blocks(x, x.size(-1)));
  if (call.op().ends_with("per_token")) {
    const Value scale =
        ops::maximum(ops::to_dtype(extent.largest(), x.dtype() == DType::F16 ? DType::F32 : x.dtype()), 1e-5) / 127;
    return {scale, ops::zeros_like(scale)};
  }
  const Value scale = extent.asymmetric(integer_limits(DType::I8), std::numeric_limits<float>::epsilon())[0];
  const Value low = extent.low / scale;
  const Value high = extent.high / scale;
  const Value zero_point = ops::where(ops::greater((low - 128) + (high + 127), 0), -128 - low, 127 - high);
  return as_types({scale, ops::round(ops::clamp(zero_point, -128, 127))}, scale.shape());
}

Values choose_affine(Call& call) {
  const Value x = call.tensor("input");
  const Shape block = call.sizes("block_size");
  const IntegerLimits limits = limits_of(call, call.dtype("target_dtype"));
  const double least = call.optional_real("eps").value_or(float_limits(x.dtype()).smallest_normal);
  const std::string mapping = call.text("mapping_type");
  const Extent extent(x, block);
  Values pair = mapping == "ASYMMETRIC" ? extent.asymmetric(limits, least)
                                        : extent.symmetric(limits, least, (limits.largest + limits.lowest + 1) / 2);
  if (mapping == "SYMMETRIC_NO_CLIPPING_ERR")
    pair[0] = ops::maximum(ops::maximum(extent.low / limits.lowest, extent.high / limits.largest), least);
  Shape shape;
  const bool keeps_axes = call.flag("keepdim");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (keeps_axes || block[axis].is(1) || !identical(block[axis], x.size(axis))) shape.push_back(pair[0].size(axis));
  }
  return as_types(pair, shape, call.optional_dtype("scale_dtype").value_or(x.dtype()),
                  call.optional_dtype("zero_point_dtype").value_or(mapping == "ASYMMETRIC" ? DType::I32 : x.dtype()));
}

void add_decomposed(MappingTable& table) {
  for (const char* grid : {"per_tensor", "per_channel", "per_token", "per_channel_group"}) {
    table.add(format_text("quantized_decomposed::quantize_{}", grid), quantize);
    table.add(format_text("quantized_decomposed::dequantize_{}", grid), dequantize);
  }
  table.add({"quantized_decomposed::choose_qparams", "quantized_decomposed::choose_qparams_symmetric"},
            choose_per_tensor);
  table.add(
      {"quantized_decomposed::choose_qparams_per_token", "quantized_decomposed::choose_qparams_per_token_asymmetric",
       "quantized_decomposed::_choose_qparams_per_token_asymmetric_impl"},
      choose_per_token);
  table.add("torchao::quantize_affine", quantize);
  table.add("torchao::dequantize_affine", dequantize);
  table.add("torchao::choose_qparams_affine", choose_affine);
}

const MappingGroup kDecomposed(add_decomposed);

}  // namespace
}  // namespace lockstep::quantized

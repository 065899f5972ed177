// PyTorch and torchao define these operators in Python, so LibTorch lacks them. Here they are as the reference runs
// them.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include "converter/torch/libtorch.h"

namespace lockstep::libtorch {
namespace {

using at::ScalarType;
using Array = at::Tensor;
using MaybeArray = std::optional<Array>;
using MaybeType = std::optional<ScalarType>;
using MaybeNumber = std::optional<at::Scalar>;
using Pair = std::tuple<Array, Array>;

Array at_least_float(const Array& x) { return x.to(c10::promoteTypes(x.scalar_type(), at::kFloat)); }
Array less(const Array& x, const MaybeArray& zero_point) { return zero_point ? x.sub(*zero_point) : x; }

Array quantize_per_tensor(const Array& x, double scale, int64_t zero_point, int64_t low, int64_t high,
                          ScalarType dtype) {
  return at_least_float(x).mul(1 / scale).round().add(zero_point).clamp(low, high).to(dtype);
}

Array dequantize_per_tensor(const Array& codes, double scale, int64_t zero_point, int64_t /*low*/, int64_t /*high*/,
                            ScalarType /*dtype*/, MaybeType result) {
  return codes.to(result.value_or(at::kFloat)).sub(zero_point).mul(scale);
}

Array quantize_by_tensors(const Array& x, const Array& scale, const Array& zero_point, int64_t low, int64_t high,
                          ScalarType dtype) {
  return quantize_per_tensor(x, scale.item<double>(), zero_point.item<int64_t>(), low, high, dtype);
}

Array dequantize_by_tensors(const Array& codes, const Array& scale, const Array& zero_point, int64_t low, int64_t high,
                            ScalarType dtype, MaybeType result) {
  return dequantize_per_tensor(codes, scale.item<double>(), zero_point.item<int64_t>(), low, high, dtype, result);
}

Array along(const Array& vector, const Array& x, int64_t axis) {
  std::vector<int64_t> shape(x.dim(), 1);
  shape[c10::maybe_wrap_dim(axis, x.dim())] = -1;
  return vector.view(shape);
}

Array quantize_per_channel(const Array& x, const Array& scales, const Array& zero_points, int64_t axis, int64_t low,
                           int64_t high, ScalarType dtype) {
  return at_least_float(x)
      .mul(along(scales, x, axis).reciprocal())
      .round()
      .add(along(zero_points, x, axis))
      .clamp(low, high)
      .to(dtype);
}

Array dequantize_per_channel(const Array& codes, const Array& scales, const MaybeArray& zero_points, int64_t axis,
                             int64_t /*low*/, int64_t /*high*/, ScalarType /*dtype*/, MaybeType result) {
  const Array offsets = zero_points ? codes.sub(along(*zero_points, codes, axis)) : codes;
  return offsets.mul(along(scales, codes, axis)).to(result.value_or(at::kFloat));
}

Array quantize_per_token(const Array& x, const Array& scales, const Array& zero_points, int64_t low, int64_t high,
                         ScalarType dtype) {
  return x.mul(scales.reciprocal()).add(zero_points).round().clamp(low, high).to(dtype);
}

Array dequantize_per_token(const Array& codes, const Array& scales, const MaybeArray& zero_points, int64_t /*low*/,
                           int64_t /*high*/, ScalarType /*dtype*/, ScalarType result) {
  return less(codes, zero_points).mul(scales).to(result);
}

Array in_groups(const Array& x, int64_t size) { return x.reshape({-1, std::min(size, x.size(-1))}); }

Array quantize_groups(const Array& x, const Array& scales, const Array& zero_points, int64_t low, int64_t high,
                      ScalarType dtype, int64_t size) {
  return quantize_per_token(in_groups(x, size), scales.reshape({-1, 1}), zero_points.reshape({-1, 1}), low, high, dtype)
      .reshape_as(x);
}

Array dequantize_groups(const Array& codes, const Array& scales, const MaybeArray& zero_points, int64_t low,
                        int64_t high, ScalarType dtype, int64_t size, ScalarType result) {
  const MaybeArray zeros = zero_points ? MaybeArray(zero_points->reshape({-1, 1})) : std::nullopt;
  return dequantize_per_token(in_groups(codes, size), scales.reshape({-1, 1}), zeros, low, high, dtype, result)
      .reshape_as(codes);
}

/// A tensor with each axis split into its blocks and the places within one.
struct Blocks {
  Array x;
  std::vector<int64_t> within;
  std::vector<int64_t> of_parameters;

  Blocks(const Array& whole, c10::IntArrayRef block) {
    TORCH_CHECK(std::ssize(block) == whole.dim(), "blocks of ", block, " do not fit ", whole.sizes());
    std::vector<int64_t> shape;
    for (int64_t axis = 0; axis < whole.dim(); ++axis) {
      const int64_t count = whole.size(axis) / std::max<int64_t>(block[axis], 1);
      shape.insert(shape.end(), {count, block[axis]});
      of_parameters.insert(of_parameters.end(), {count, 1});
      within.push_back(2 * axis + 1);
    }
    x = whole.reshape(shape);
  }

  Array lowest() const { return x.amin(within).clamp_max(0); }
  Array highest() const { return x.amax(within).clamp_min(0); }

  Pair symmetric(int64_t low, int64_t high, double least, int64_t zero_point) const {
    const Array scale = lowest().neg().maximum(highest()).div(static_cast<double>(high - low) / 2).clamp_min(least);
    return {scale, scale.new_full(scale.sizes(), zero_point)};
  }

  Pair asymmetric(int64_t low, int64_t high, double least) const {
    const Array scale = highest().sub(lowest()).div(high - low).clamp_min(least);
    return {scale, lowest().div(scale).round().neg().add(low).clamp(low, high)};
  }
};

Blocks tokens_of(const Array& x) {
  std::vector<int64_t> block(x.dim(), 1);
  block.at(c10::maybe_wrap_dim(-1, x.dim())) = x.size(-1);
  return {x, block};
}

Pair as_vectors(const Pair& pair) {
  return {std::get<0>(pair).reshape({1}).to(at::kDouble), std::get<1>(pair).reshape({1}).to(at::kLong)};
}

Pair choose_asymmetric(const Array& x, int64_t low, int64_t high, double least, ScalarType /*dtype*/) {
  return as_vectors(Blocks(x, x.sizes()).asymmetric(low, high, least));
}

Pair choose_symmetric(const Array& x, int64_t low, int64_t high, double least, ScalarType dtype) {
  return as_vectors(Blocks(x, x.sizes()).symmetric(low, high, least, dtype == at::kByte ? 128 : 0));
}

Pair choose_per_token(const Array& x, ScalarType /*dtype*/) {
  const Array largest = x.abs().amax(-1, true);
  const Array scale = (x.scalar_type() == at::kHalf ? largest.to(at::kFloat) : largest).clamp_min(1e-5).div(127);
  return {scale, scale.new_zeros(scale.sizes())};
}

Pair choose_per_token_asymmetric(const Array& x, ScalarType /*dtype*/) {
  const Blocks tokens = tokens_of(x);
  const Array scale = std::get<0>(tokens.asymmetric(-128, 127, std::numeric_limits<float>::epsilon()));
  const Array low = tokens.lowest().div(scale);
  const Array high = tokens.highest().div(scale);
  const Array zero_point = low.neg().sub(128).where(low.sub(128).add(high.add(127)).gt(0), high.neg().add(127));
  return {scale.to(at::kDouble), zero_point.clamp(-128, 127).round().to(at::kLong)};
}

std::pair<int64_t, int64_t> limits_of(ScalarType dtype, const MaybeNumber& low, const MaybeNumber& high) {
  const IntegerLimits limits = integer_limits(dtype_from_torch(static_cast<int64_t>(dtype)));
  return {low ? low->toLong() : limits.lowest, high ? high->toLong() : limits.largest};
}

Array quantize_affine(const Array& x, c10::IntArrayRef block, const Array& scale, const MaybeArray& zero_point,
                      ScalarType dtype, const MaybeNumber& low, const MaybeNumber& high) {
  const Blocks blocks(x, block);
  Array level = blocks.x.mul(scale.reshape(blocks.of_parameters).reciprocal()).round();
  if (zero_point && zero_point->numel() > 0) level = level.add(zero_point->reshape(blocks.of_parameters));
  const auto [lowest, highest] = limits_of(dtype, low, high);
  return level.clamp(lowest, highest).reshape_as(x).to(dtype);
}

Array dequantize_affine(const Array& codes, c10::IntArrayRef block, const Array& scale, const MaybeArray& zero_point,
                        ScalarType /*dtype*/, const MaybeNumber& /*low*/, const MaybeNumber& /*high*/,
                        ScalarType result) {
  const Blocks blocks(codes.to(result), block);
  const Array offsets = zero_point ? blocks.x.sub(zero_point->reshape(blocks.of_parameters).to(result)) : blocks.x;
  return offsets.mul(scale.reshape(blocks.of_parameters)).reshape_as(codes).to(result);
}

Pair choose_affine(const MaybeArray& input, c10::string_view mapping, c10::IntArrayRef block, ScalarType dtype,
                   const MaybeNumber& low, const MaybeNumber& high, std::optional<double> epsilon,
                   MaybeType scale_dtype, MaybeType zero_dtype, bool keeps_axes) {
  TORCH_CHECK(input, "choose_qparams_affine needs an input");
  const Array& x = *input;
  const Blocks blocks(x, block);
  const auto [lowest, highest] = limits_of(dtype, low, high);
  const double least =
      epsilon.value_or(float_limits(dtype_from_torch(static_cast<int64_t>(x.scalar_type()))).smallest_normal);
  auto [scale, zero_point] = mapping == "ASYMMETRIC"
                                 ? blocks.asymmetric(lowest, highest, least)
                                 : blocks.symmetric(lowest, highest, least, (highest + lowest + 1) / 2);
  if (mapping == "SYMMETRIC_NO_CLIPPING_ERR")
    scale = blocks.lowest().div(lowest).maximum(blocks.highest().div(highest)).clamp_min(least);
  std::vector<int64_t> shape;
  for (int64_t axis = 0; axis < x.dim(); ++axis) {
    if (keeps_axes || block[axis] == 1 || block[axis] != x.size(axis)) shape.push_back(scale.size(axis));
  }
  return {scale.reshape(shape).to(scale_dtype.value_or(x.scalar_type())),
          zero_point.reshape(shape).to(zero_dtype.value_or(mapping == "ASYMMETRIC" ? at::kInt : x.scalar_type()))};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(quantized_decomposed, library) {
  const auto define = [&](std::string_view name, std::string_view first, std::string_view last, auto function) {
    library.def(format_text("{}(Tensor input, {}, int quant_min, int quant_max, ScalarType dtype{}) -> Tensor", name,
                            first, last)
                    .c_str(),
                function);
  };
  constexpr std::string_view kResult = ", *, ScalarType? out_dtype=None";
  define("quantize_per_tensor", "float scale, int zero_point", "", quantize_per_tensor);
  define("dequantize_per_tensor", "float scale, int zero_point", kResult, dequantize_per_tensor);
  define("quantize_per_tensor.tensor", "Tensor scale, Tensor zero_point", "", quantize_by_tensors);
  define("dequantize_per_tensor.tensor", "Tensor scale, Tensor zero_point", kResult, dequantize_by_tensors);
  define("quantize_per_channel", "Tensor scales, Tensor zero_points, int axis", "", quantize_per_channel);
  define("dequantize_per_channel", "Tensor scales, Tensor? zero_points, int axis", kResult, dequantize_per_channel);
  define("quantize_per_token", "Tensor scales, Tensor zero_points", "", quantize_per_token);
  define("dequantize_per_token", "Tensor scales, Tensor? zero_points", ", ScalarType output_dtype",
         dequantize_per_token);
  define("quantize_per_channel_group", "Tensor scales, Tensor zero_points", ", int group_size", quantize_groups);
  define("dequantize_per_channel_group", "Tensor scales, Tensor? zero_points",
         ", int group_size, ScalarType output_dtype", dequantize_groups);

  const auto define_choice = [&](std::string_view name, std::string_view limits, auto function) {
    library.def(format_text("{}(Tensor input, {}ScalarType dtype) -> (Tensor, Tensor)", name, limits).c_str(),
                function);
  };
  constexpr std::string_view kLimits = "int quant_min, int quant_max, float eps, ";
  define_choice("choose_qparams.tensor", kLimits, choose_asymmetric);
  define_choice("choose_qparams_symmetric.tensor", kLimits, choose_symmetric);
  define_choice("choose_qparams_per_token", "", choose_per_token);
  define_choice("choose_qparams_per_token_asymmetric", "", choose_per_token_asymmetric);
  define_choice("_choose_qparams_per_token_asymmetric_impl", "", choose_per_token_asymmetric);
}

TORCH_LIBRARY_FRAGMENT(torchao, library) {
  library.def(
      "quantize_affine(Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, ScalarType output_dtype, "
      "Scalar? quant_min=None, Scalar? quant_max=None) -> Tensor",
      quantize_affine);
  library.def(
      "dequantize_affine(Tensor input, int[] block_size, Tensor scale, Tensor? zero_point, ScalarType input_dtype, "
      "Scalar? quant_min=None, Scalar? quant_max=None, ScalarType output_dtype=6) -> Tensor",
      dequantize_affine);
  library.def(
      "choose_qparams_affine(Tensor? input, str mapping_type, int[] block_size, ScalarType target_dtype, "
      "Scalar? quant_min=None, Scalar? quant_max=None, float? eps=None, ScalarType? scale_dtype=None, "
      "ScalarType? zero_point_dtype=None, bool keepdim=False) -> (Tensor, Tensor)",
      choose_affine);
}

}  // namespace lockstep::libtorch

// The rounding that quantization-aware training leaves in a model.
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"

namespace lockstep::aten {
namespace {

/// `scale` or `zero_point` in `dtype`, as it broadcasts against `x`.
Value grid_parameter(Call& call, std::string_view name, Value x, DType dtype) {
  const Value parameter = ops::detach(call.tensor_as(name, dtype));
  if (!call.has("axis")) return ops::reshaped(parameter, {});
  return lying_along(parameter, normalize_axis(call.integer("axis"), x.rank()), x.rank());
}

/// The result, and where it did not saturate.
Values fake_quantize_with_mask(Call& call) {
  const Operands in = Operands::promoted(call, {"self"});
  const Value x = in["self"];
  // PyTorch holds the scale in float32, and multiplies by its reciprocal.
  const Value scale = grid_parameter(call, "scale", x, DType::F32);
  const Value steps = x * ops::to_dtype(ops::reciprocal(scale), x.dtype());
  const Value zero = grid_parameter(call, "zero_point", x, x.dtype());
  const bool fractional_zero = is_floating(call.result_type({"zero_point"}));
  const Value level = fractional_zero ? ops::round(steps + zero) : ops::round(steps) + zero;
  const Expr lowest = call.number("quant_min");
  const Value saturated = ops::where(ops::is_nan(level), lowest, ops::clamp(level, lowest, call.number("quant_max")));
  const Value in_range = ops::equal(level, saturated);
  const Value rounded = (saturated - zero) * ops::to_dtype(scale, x.dtype());
  // The gradient passes straight through the rounding.
  return {in.rounded(ops::redirect(rounded, ops::where(in_range, x, 0))), in_range};
}

Value fake_quantize(Call& call) { return fake_quantize_with_mask(call).front(); }

void add_fake_quantization(MappingTable& table) {
  table.declare(Trait::Step, {"aten::fake_quantize_per_tensor_affine", "aten::fake_quantize_per_channel_affine",
                              "aten::fake_quantize_per_tensor_affine_cachemask",
                              "aten::fake_quantize_per_channel_affine_cachemask"});

  table.add({"aten::fake_quantize_per_tensor_affine", "aten::fake_quantize_per_channel_affine"}, fake_quantize);
  table.add({"aten::fake_quantize_per_tensor_affine_cachemask", "aten::fake_quantize_per_channel_affine_cachemask"},
            fake_quantize_with_mask);
}

const MappingGroup kFakeQuantization(add_fake_quantization);

}  // namespace
}  // namespace lockstep::aten

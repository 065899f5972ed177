// ONNX's norms hold epsilon and their statistics in float32, so those of float64 are spelled out.

#include "ops/normalization/compose.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

template <typename Attributes>
Rule along_axis(std::string_view type) {
  return [type](const Call& call) {
    const Value x = call.input();
    if (x.rank() == 0) return reshaped(call.again({flattened(x)}).front(), {});
    return call.emit(type, {x}, {{"axis", normalize_axis(Attributes::of(call.node()).axis, x.rank())}});
  };
}

Value affine(Value x, Value weight, Value bias) {
  if (weight) x = x * weight;
  return bias ? x + bias : x;
}

Value standardized(Value x, const Dims& axes, double epsilon) {
  const MeanAndVariance statistics = mean_and_variance(x, axes);
  return (x - statistics.mean) / sqrt(statistics.variance + epsilon);
}

/// `given`, or else `number` for each element of these sizes.
Value or_filled(Value given, Value x, const Shape& shape, int64_t number) {
  return given ? given : filled(x.graph(), shape, number, x.dtype());
}

Value per_channel(Value vector, Value x, int64_t axis) { return vector ? laid_along(vector, x, axis) : vector; }

Value write_layer_norm(const Call& call) {
  const Value x = call.input();
  const auto [given, epsilon] = LayerNormAttributes::of(call.node());
  const int64_t axis = given < 0 ? given + x.rank() : given;
  if (x.dtype() == DType::F64 || axis == x.rank()) {
    return affine(standardized(x, axis_range(axis, x.rank()), epsilon), call.input(1), call.input(2));
  }
  const Value weight = or_filled(call.input(1), x, {x.shape().begin() + axis, x.shape().end()}, 1);
  return call.emit("LayerNormalization", {x, weight, call.input(2)}, {{"axis", axis - x.rank()}, {"epsilon", epsilon}});
}

Value write_rms_norm(const Call& call) {
  const Value x = call.input();
  const auto [given, epsilon] = RmsNormAttributes::of(call.node());
  const int64_t axis = given < 0 ? given + x.rank() : given;
  if (call.opset() >= 23 && x.dtype() != DType::F64 && axis < x.rank()) {
    const Value weight = or_filled(call.input(1), x, {x.shape().begin() + axis, x.shape().end()}, 1);
    return call.emit("RMSNormalization", {x, weight}, {{"axis", axis - x.rank()}, {"epsilon", epsilon}});
  }
  const Value wide = at_least_f32(x);
  const Value power = mean(pow(wide, 2), {.axes = axis_range(axis, x.rank()), .keep_dims = true});
  return to_dtype(affine(wide / sqrt(power + epsilon), at_least_f32(call.input(1)), {}), x.dtype());
}

/// GroupNormalization changed its meaning in opset 21, and runtimes expand it into a less exact form than this.
Value write_group_norm(const Call& call) {
  auto attributes = GroupNormAttributes::of(call.node());
  const Value x = call.input();
  const Value weight = call.input(1);
  const Value bias = call.input(2);
  if (std::exchange(attributes.channels_last, false))
    return move_axis(group_norm(move_axis(x, -1, 1), weight, bias, attributes), 1, -1);
  const Expr& groups = attributes.groups;
  const auto instance_norm = [&](Value input, Value scale, Value shift) {
    return call.emit_as(input.type(), "InstanceNormalization",
                        {input, or_filled(scale, x, {groups}, 1), or_filled(shift, x, {groups}, 0)},
                        {{"epsilon", attributes.epsilon}});
  };
  const bool has_operator = x.dtype() != DType::F64;
  if (has_operator && x.rank() > 2 && identical(groups, x.size(1))) return instance_norm(x, weight, bias);
  const Expr group_size = floor_div(x.size(1), groups) * product({x.shape().begin() + 2, x.shape().end()});
  const Value grouped = reshaped(x, {x.size(0), groups, group_size});
  const Value y = has_operator ? instance_norm(grouped, {}, {}) : standardized(grouped, {2}, attributes.epsilon);
  return affine(reshaped(y, x.shape()), per_channel(weight, x, 1), per_channel(bias, x, 1));
}

Value write_batch_norm(const Call& call) {
  const Value x = call.input();
  const auto [axis, epsilon] = BatchNormAttributes::of(call.node());
  if (x.dtype() != DType::F64 && normalize_axis(axis, x.rank()) == 1) {
    const Shape channels = {x.size(1)};
    const Values inputs = {x, or_filled(call.input(3), x, channels, 1), or_filled(call.input(4), x, channels, 0),
                           call.input(1), call.input(2)};
    return call.emit("BatchNormalization", inputs, {{"epsilon", epsilon}});
  }
  const auto operand = [&](size_t i) { return per_channel(at_least_f32(call.input(i)), x, axis); };
  return to_dtype(affine((at_least_f32(x) - operand(1)) / sqrt(operand(2) + epsilon), operand(3), operand(4)),
                  x.dtype());
}

void add_normalization(RuleTable& table) {
  table.add("softmax", along_axis<SoftmaxAttributes>("Softmax"));
  table.add("log_softmax", along_axis<LogSoftmaxAttributes>("LogSoftmax"));
  table.add("layer_norm", write_layer_norm);
  table.add("rms_norm", write_rms_norm);
  table.add("group_norm", write_group_norm);
  table.add("batch_norm", write_batch_norm);
}

const RuleGroup kNormalization(add_normalization);

}  // namespace
}  // namespace lockstep::writer

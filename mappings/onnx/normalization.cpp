// The native norms sum in float32 at least, which is all that `stash_type` is there to ask for.

#include "mappings/onnx/normalization.h"

#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/normalization/ops.h"
#include "ops/pooling/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::onnx {

Moments moments_of(Value x, const std::vector<int64_t>& axes) {
  const Value mean = ops::mean(x, {.axes = axes, .keep_dims = true});
  const Value deviation = x - mean;
  return {mean, ops::mean(deviation * deviation, {.axes = axes, .keep_dims = true})};
}

namespace {

bool is_training(Call& call) {
  if (call.declares("training_mode")) return call.flag("training_mode");
  return call.declares("is_test") ? !call.flag("is_test") : call.output_count() > 1;
}

/// x[batch, features, ...], where each feature has its own statistics.
Value by_feature(Call& call, Value x) {
  require_rank(call, x, 1, kAnyRank);
  if (x.rank() == 1) return ops::unsqueezed(x, 1);
  return call.optional_flag("spatial").value_or(true) ? x : ops::flattened(x, 1);
}

SourceValue batch_norm(Call& call) {
  call.waive({"consumed_inputs", "momentum", "spatial"});
  const Value given = input(call);
  const bool training = is_training(call);
  const bool is_mixed = input(call, 1).dtype() != given.dtype() || input(call, 3).dtype() != given.dtype();
  const Value x = by_feature(call, training || is_mixed ? widened(given) : given);
  const auto per_feature = [&](Value operand) { return ops::to_dtype(ops::reshaped(operand, {x.size(1)}), x.dtype()); };
  const Moments stored{input(call, 3), input(call, 4)};
  Moments used = stored;
  if (training) {
    std::vector<int64_t> axes = axis_range(1, x.rank());
    axes.front() = 0;
    used = moments_of(x, axes);
  }
  const Value y = ops::batch_norm(x, per_feature(used.mean), per_feature(used.variance), per_feature(input(call, 1)),
                                  per_feature(input(call, 2)), {.epsilon = call.real("epsilon")});
  const auto like = [](Value value, Value model) {
    return ops::to_dtype(ops::reshaped(value, model.shape()), model.dtype());
  };
  if (!training) return results(call, {like(y, given)});

  const double momentum = call.real("momentum");
  const auto running = [&](Value before, Value now) {
    return like(per_feature(before) * momentum + per_feature(now) * (1 - momentum), before);
  };
  return results(call, {like(y, given), running(stored.mean, used.mean), running(stored.variance, used.variance),
                        like(used.mean, stored.mean), like(used.variance, stored.variance)});
}

Value instance_norm(Call& call) {
  call.waive("consumed_inputs");
  const Value x = input(call);
  require_rank(call, x, 2, kAnyRank);
  return ops::group_norm(x, input(call, 1), input(call, 2), {.groups = x.size(1), .epsilon = call.real("epsilon")});
}

Value group_norm(Call& call) {
  call.waive("stash_type");
  const Value x = input(call);
  require_rank(call, x, 2, kAnyRank);
  const int64_t groups = positive(call, "num_groups");
  // Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
  const auto per_channel = [&](Value operand) {
    if (call.opset() >= 21) return operand;
    return ops::flattened(
        ops::broadcast_to(ops::reshaped(operand, {groups, 1}), {groups, floor_div(x.size(1), groups)}));
  };
  return ops::group_norm(x, per_channel(input(call, 1)), per_channel(input(call, 2)),
                         {.groups = groups, .epsilon = call.real("epsilon")});
}

/// Whether the native op can apply `operand` itself. ONNX lets it broadcast against `x` in any way.
bool fits_trailing_axes(Value operand, Value x, int64_t axis) {
  return !operand ||
         (operand.dtype() == x.dtype() && identical(operand.shape(), sizes_between(x.shape(), axis, x.rank())));
}

SourceValue layer_norm(Call& call) {
  const Value x = input(call);
  const Value scale = input(call, 1);
  const Value bias = input(call, 2);
  const ops::LayerNormAttributes attributes{normalize_axis(call.integer("axis"), x.rank()), call.real("epsilon")};
  const DType stash = dtype_or(call, "stash_type", DType::F32);
  Value y;
  if (fits_trailing_axes(scale, x, attributes.axis) && fits_trailing_axes(bias, x, attributes.axis)) {
    y = ops::layer_norm(x, scale, bias, attributes);
  } else {
    y = plus(ops::layer_norm(x, {}, {}, attributes) * scale, bias);
  }
  if (call.output_count() == 1) return y;
  const auto [mean, variance] = moments_of(widened(x), axis_range(attributes.axis, x.rank()));
  return results(call,
                 {y, ops::to_dtype(mean, stash), ops::to_dtype(ops::rsqrt(variance + attributes.epsilon), stash)});
}

Value rms_norm(Call& call) {
  call.waive("stash_type");
  const Value x = input(call);
  const Value scale = input(call, 1);
  const ops::RmsNormAttributes attributes{normalize_axis(call.integer("axis"), x.rank()), call.real("epsilon")};
  if (fits_trailing_axes(scale, x, attributes.axis)) return ops::rms_norm(x, scale, attributes);
  return ops::to_dtype(ops::rms_norm(x, {}, attributes), scale.dtype()) * scale;
}

Value mean_variance_norm(Call& call) {
  constexpr double kEpsilon = 1e-9;
  const Value x = widened(input(call));
  const auto [mean, variance] = moments_of(x, call.integers("axes"));
  return ops::to_dtype((x - mean) / (ops::sqrt(variance) + kEpsilon), input(call).dtype());
}

Value lp_norm(Call& call) {
  const Value x = widened(input(call));
  const int64_t p = call.integer("p");
  if (p != 1 && p != 2) throw Error::bad_input("LpNormalization takes p=1 or p=2, but it got p={}", p);
  const Value total = ops::sum(p == 1 ? ops::abs(x) : x * x, {.axes = {call.integer("axis")}, .keep_dims = true});
  const Value divisor = ops::where(ops::equal(total, 0), 1, total);
  return ops::to_dtype(x / (p == 1 ? divisor : ops::sqrt(divisor)), input(call).dtype());
}

Value local_response_norm(Call& call) {
  const Value x = widened(input(call));
  require_rank(call, x, 2, kAnyRank);
  const int64_t size = positive(call, "size");
  const Value squares = ops::reshaped(x * x, {x.size(0), 1, x.size(1), product(sizes_between(x.shape(), 2, x.rank()))});
  const Value mean = ops::average_pool(squares, {.kernel_size = {size, 1},
                                                 .strides = {1, 1},
                                                 .pads_before = {(size - 1) / 2, 0},
                                                 .pads_after = {size / 2, 0},
                                                 .count_include_pad = true});
  const Value base = ops::reshaped(mean, x.shape()) * call.real("alpha") + call.real("bias");
  return ops::to_dtype(x / ops::pow(base, call.real("beta")), input(call).dtype());
}

void add_normalization(MappingTable& table) {
  table.add("onnx::BatchNormalization", batch_norm);
  table.add("onnx::InstanceNormalization", instance_norm);
  table.add("onnx::GroupNormalization", group_norm);
  table.add("onnx::LayerNormalization", layer_norm);
  table.add("onnx::RMSNormalization", rms_norm);
  table.add("onnx::MeanVarianceNormalization", mean_variance_norm);
  table.add("onnx::LpNormalization", lp_norm);
  table.add("onnx::LRN", local_response_norm);
}

const MappingGroup kNormalization(add_normalization);

}  // namespace
}  // namespace lockstep::onnx

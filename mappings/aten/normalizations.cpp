#include "mappings/aten/layers.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/convolution/spatial.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/compose.h"
#include "ops/normalization/ops.h"
#include "ops/reduction/ops.h"

namespace lockstep::aten {
namespace {

/// The tensors of a norm in one dtype. A half input may come with float32 parameters, and keeps its own dtype.
class NormOperands {
 public:
  explicit NormOperands(Call& call)
      : call_(call),
        input_(call.tensor("input")),
        dtype_(call.result_type({"input", "weight", "bias", "running_mean", "running_var"})) {
    call.waive({"cudnn_enable", "cudnn_enabled"});
  }

  Value x() const { return ops::to_dtype(input_, dtype_); }
  Value operator[](std::string_view name) const { return call_.has(name) ? call_.tensor_as(name, dtype_) : Value(); }
  Value result(Value y) const { return ops::to_dtype(y, input_.dtype()); }

  /// The result with the mean and the inverse deviation. Only group norm lets a gradient flow through those.
  Values with_statistics(Value y, const ops::MeanAndVariance& statistics, const Shape& shape) const {
    const auto saved = [&](Value x) {
      return ops::to_dtype(ops::reshaped(call_.op() == "aten::native_group_norm" ? x : ops::detach(x), shape), dtype_);
    };
    return {result(y), saved(statistics.mean), saved(ops::rsqrt(statistics.variance + call_.real("eps")))};
  }

 private:
  Call& call_;
  Value input_;
  DType dtype_;
};

int64_t first_normalized_axis(Call& call, Value x) {
  const Shape trailing = call.numbers("normalized_shape");
  const int64_t axis = x.rank() - std::ssize(trailing);
  const Expr fits = axis < 0 ? Expr(false) : same_shape(trailing, Shape(x.shape().begin() + axis, x.shape().end()));
  ops::check_that(call.graph(), fits,
                  format_text("{} takes the trailing sizes {}, but got {}", call.op(), trailing, x));
  return axis;
}

Values layer_norm(Call& call) {
  const NormOperands operands(call);
  const Value x = operands.x();
  const int64_t axis = first_normalized_axis(call, x);
  const Value y = ops::layer_norm(x, operands["weight"], operands["bias"], {.axis = axis, .epsilon = call.real("eps")});
  if (call.op() == "aten::layer_norm") return {operands.result(y)};
  const auto statistics = ops::mean_and_variance(ops::at_least_f32(x), axis_range(axis, x.rank()));
  return operands.with_statistics(y, statistics, statistics.mean.shape());
}

Value rms_norm(Call& call) {
  const NormOperands operands(call);
  const Value x = operands.x();
  const double epsilon = call.optional_real("eps").value_or(float_limits(compute_dtype(x.dtype())).epsilon);
  return operands.result(
      ops::rms_norm(x, operands["weight"], {.axis = first_normalized_axis(call, x), .epsilon = epsilon}));
}

Value group_norm(Call& call) {
  const NormOperands operands(call);
  return operands.result(ops::group_norm(operands.x(), operands["weight"], operands["bias"],
                                         {.groups = call.number("num_groups"), .epsilon = call.real("eps")}));
}

Values native_group_norm(Call& call) {
  const NormOperands operands(call);
  const Expr batch = call.number("N");
  const Expr groups = call.number("group");
  const Value x = ops::reshaped(operands.x(), {batch, call.number("C"), call.number("HxW")});
  const Value y =
      ops::group_norm(x, operands["weight"], operands["bias"], {.groups = groups, .epsilon = call.real("eps")});
  const Value grouped = ops::reshaped(ops::at_least_f32(x), {batch, groups, floor_div(x.size(1), groups) * x.size(2)});
  return operands.with_statistics(ops::reshaped(y, operands.x().shape()), ops::mean_and_variance(grouped, {2}),
                                  {batch, groups});
}

/// The running statistics that are given, moved toward those of a batch that each cover `count` elements.
ops::MeanAndVariance next_running_statistics(Call& call, const ops::MeanAndVariance& batch, const Expr& count) {
  const Expr momentum = call.number("momentum");
  const auto moved = [&](std::string_view name, Value fresh) -> Value {
    if (!call.has(name)) return {};
    const Value running = call.tensor_as(name, fresh.dtype());
    const Value next = ops::reshaped(fresh, running.shape()) * momentum + running * (1 - momentum);
    return ops::detach(ops::to_dtype(next, call.tensor(name).dtype()));
  };
  return {moved("running_mean", batch.mean), moved("running_var", batch.variance * count / (count - 1))};
}

void write_running_statistics(Call& call, const ops::MeanAndVariance& running) {
  if (running.mean) call.write("running_mean", running.mean);
  if (running.variance) call.write("running_var", running.variance);
}

Value with_running_statistics(Call& call, const NormOperands& operands) {
  call.waive("momentum");
  if (!call.has("running_mean") || !call.has("running_var")) {
    throw Error::bad_input("{} needs running statistics outside training", call.op());
  }
  return operands.result(ops::batch_norm(operands.x(), operands["running_mean"], operands["running_var"],
                                         operands["weight"], operands["bias"], {.epsilon = call.real("eps")}));
}

/// The result, the mean and the inverse deviation. Outside training the last two are empty, as on PyTorch's CPU.
/// The functional form gives the running statistics after these, instead of writing them.
Values batch_norm(Call& call, bool training) {
  const NormOperands operands(call);
  const bool functional = call.op().ends_with("_functional");
  if (!training) {
    const Value nothing = call.graph().constant(Tensor::zeros(operands.x().dtype(), {0}));
    Values results = {with_running_statistics(call, operands), nothing, nothing};
    if (functional) results.insert(results.end(), {call.tensor("running_mean"), call.tensor("running_var")});
    return results;
  }
  const Value x = ops::at_least_f32(operands.x());
  const Reduced others = {ops::axes_besides(x, 1)};
  const ops::MeanAndVariance statistics = ops::mean_and_variance(x, others.axes);
  const ops::MeanAndVariance running = next_running_statistics(call, statistics, others.count(x));
  const Value y = ops::batch_norm(x, ops::flattened(statistics.mean), ops::flattened(statistics.variance),
                                  ops::at_least_f32(operands["weight"]), ops::at_least_f32(operands["bias"]),
                                  {.epsilon = call.real("eps")});
  Values results = operands.with_statistics(y, statistics, {x.size(1)});
  if (functional) {
    results.insert(results.end(), {running.mean, running.variance});
  } else {
    write_running_statistics(call, running);
  }
  return results;
}

/// PyTorch returns an empty input before it looks for channels, and leaves the running statistics alone.
Value public_batch_norm(Call& call) {
  const Value x = call.tensor("input");
  if (!product(x.shape()).is(0)) return batch_norm(call, call.flag("training")).front();
  call.waive({"weight", "bias", "running_mean", "running_var", "training", "momentum", "eps", "cudnn_enabled"});
  return x;
}

/// These also give the workspace of a library that the CPU does not use.
Mapping batch_norm_with_workspace(bool training) {
  return [training](Call& call) {
    Values results = batch_norm(call, training);
    results.push_back(call.graph().constant(Tensor::zeros(DType::U8, {0})));
    return results;
  };
}

Value instance_norm(Call& call) {
  const NormOperands operands(call);
  if (!call.flag("use_input_stats")) return with_running_statistics(call, operands);
  const Value x = operands.x();
  call.waive("momentum");
  if (call.has("running_mean") || call.has("running_var")) {
    const Reduced places = {axis_range(2, x.rank())};
    const auto [mean, variance] = ops::mean_and_variance(ops::at_least_f32(x), places.axes);
    const ops::MeanAndVariance batch = {ops::mean(mean, {.axes = {0}}), ops::mean(variance, {.axes = {0}})};
    write_running_statistics(call, next_running_statistics(call, batch, places.count(x)));
  }
  return operands.result(ops::group_norm(x, operands["weight"], operands["bias"],
                                         {.groups = max_of(x.size(1), 1), .epsilon = call.real("eps")}));
}

/// A `dim` of -1 means the norm of the whole weight.
Value weight_norm(Call& call) {
  const Operands operands = Operands::promoted(call, {"v", "g"});
  const Value v = operands["v"];
  const int64_t axis = call.integer("dim");
  const Reduced others = {axis == -1 ? axis_range(0, v.rank()) : ops::axes_besides(v, axis), true};
  return operands.rounded(v * (operands["g"] / ops::sqrt(others.sum(v * v))));
}

Mapping along_lanes(Value (*function)(Value, int64_t)) {
  return [function](Call& call) {
    const Value self = call.tensor("self");
    const DType fallback = call.optional_flag("half_to_float").value_or(false) ? DType::F32 : self.dtype();
    const Along lanes = Along::of(call, ops::to_dtype(self, call.optional_dtype("dtype").value_or(fallback)));
    return lanes.restored(function(lanes.x, lanes.axis));
  };
}

void add_normalizations(MappingTable& table) {
  table.declare(Trait::Tail, {"aten::log_softmax", "aten::_log_softmax", "aten::special_log_softmax"});

  table.add("aten::layer_norm", [](Call& call) { return layer_norm(call).front(); });
  table.add("aten::native_layer_norm", layer_norm);
  table.add("aten::rms_norm", rms_norm);
  table.add("aten::group_norm", group_norm);
  table.add("aten::native_group_norm", native_group_norm);
  table.add("aten::batch_norm", public_batch_norm);
  table.add({"aten::native_batch_norm", "aten::_native_batch_norm_legit", "aten::_native_batch_norm_legit_functional"},
            [](Call& call) { return batch_norm(call, call.flag("training")); });
  table.add("aten::_native_batch_norm_legit_no_training",
            [](Call& call) { return batch_norm(call, /*training=*/false); });
  table.add("aten::_batch_norm_with_update", batch_norm_with_workspace(/*training=*/true));
  table.add("aten::_batch_norm_no_update", batch_norm_with_workspace(/*training=*/false));
  table.add("aten::instance_norm", instance_norm);
  table.add("aten::_weight_norm", weight_norm);
  table.add({"aten::softmax", "aten::_softmax", "aten::special_softmax"},
            along_lanes([](Value x, int64_t axis) { return ops::softmax(x, {.axis = axis}); }));
  table.add({"aten::log_softmax", "aten::_log_softmax", "aten::special_log_softmax"},
            along_lanes([](Value x, int64_t axis) { return ops::log_softmax(x, {.axis = axis}); }));
  table.add("aten::_safe_softmax", along_lanes(ops::safe_softmax));
}

const MappingGroup kNormalizations(add_normalizations);

}  // namespace
}  // namespace lockstep::aten

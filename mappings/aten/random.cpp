// Each operator makes the same innermost draws as PyTorch's CPU kernel, in the same order, dtype and shape, so that
// a seed or a recording of PyTorch's draws gives PyTorch's result.
#include <cmath>
#include <numbers>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/source_tensor.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "ops/random/ops.h"
#include "ops/reduction/ops.h"
#include "ops/sorting/ops.h"

namespace lockstep::aten {
namespace {

using Distribution = ops::RandomAttributes::Distribution;

/// The tensor that a draw fills.
struct Target {
  Graph& graph;
  TensorType type;
  AxisOrder order;

  /// What `size` and `dtype` leave out follows the tensor argument `model`, where there is one.
  static Target of(Call& call, std::string_view model = "self", DType otherwise = DType::F32) {
    Target target{call.graph(), {otherwise, call.sizes("size")}};
    if (call.has(model)) {
      const std::shared_ptr<SourceTensor> tensor = call.argument(model).tensor();
      const std::optional<int64_t> format = call.optional_integer("memory_format");
      const bool preserved = !format || static_cast<MemoryFormat>(*format) == MemoryFormat::Preserve;
      target.type = tensor->type();
      target.order = preserved ? tensor->order() : order_of(static_cast<MemoryFormat>(*format), target.type.rank());
    }
    target.type.dtype = call.optional_dtype("dtype").value_or(target.type.dtype);
    return target;
  }

  Value draw(Distribution distribution, std::vector<Expr> parameters, Value first = {}, Value second = {}) const {
    const bool is_row_major = order == axis_range(0, type.rank());
    return ops::random(graph, first, second,
                       {.distribution = distribution,
                        .shape = type.shape,
                        .dtype = type.dtype,
                        .parameters = std::move(parameters),
                        .order = is_row_major ? AxisOrder() : order});
  }

  /// The parts of a complex tensor are drawn as one real tensor.
  Value draw_parts(Distribution distribution, const Expr& first, const Expr& second) const {
    if (!is_complex(type.dtype)) return draw(distribution, {to_real(first), to_real(second)});
    Target parts{graph, {real_dtype(type.dtype), type.shape}, order};
    parts.type.shape.emplace_back(2);
    if (!order.empty()) parts.order.push_back(type.rank());
    return ops::bitcast(parts.draw_parts(distribution, first, second), {.dtype = type.dtype});
  }

  Value normal(const Expr& mean, const Expr& deviation) const {
    return draw_parts(Distribution::Normal, mean,
                      is_complex(type.dtype) ? true_div(deviation, std::numbers::sqrt2) : deviation);
  }
};

Value uniform(Call& call) {
  return Target::of(call).draw_parts(Distribution::Uniform, call.optional_number("from").value_or(0),
                                     call.optional_number("to").value_or(1));
}

Value normal_of_tensors(Call& call) {
  const DType dtype = call.result_type({"mean", "std"});
  const Value mean = ops::detach(call.tensor_as("mean", dtype));
  if (!call.is_tensor("std")) return plus(Target::of(call, "mean").normal(0, call.number("std")), mean);
  const Value deviation = ops::detach(call.tensor_as("std", dtype));
  ops::check_all(ops::greater_equal(deviation, 0), "normal takes no negative deviation");
  return Target{call.graph(), broadcast_together({mean, deviation}).front().type()}.normal(0, 1) * deviation + mean;
}

Value normal(Call& call) {
  if (!call.has("self") && !call.declares("size")) return normal_of_tensors(call);
  return Target::of(call).normal(call.optional_number("mean").value_or(0), call.optional_number("std").value_or(1));
}

/// An in-place operator whose arguments after `self` are the distribution's parameters.
Mapping with_parameters(Distribution distribution, std::vector<std::string> names) {
  return [distribution, names = std::move(names)](Call& call) {
    std::vector<Expr> parameters;
    for (const std::string& name : names) parameters.push_back(to_real(call.number(name)));
    return Target::of(call).draw(distribution, parameters);
  };
}

Value randint(Call& call) {
  const Expr low = to_int(call.optional_number("low").value_or(0));
  return Target::of(call, "self", DType::I64).draw(Distribution::Integer, {low, to_int(call.number("high")) - 1});
}

/// The largest integer up to which `dtype` holds them all.
int64_t largest_exact_integer(DType dtype) {
  return is_floating(dtype) ? static_cast<int64_t>(2 / float_limits(dtype).epsilon) : integer_limits(dtype).largest;
}

Value random_integers(Call& call) {
  const Target target = Target::of(call);
  const Expr highest = call.has("to") ? call.number("to") - 1 : Expr(largest_exact_integer(target.type.dtype));
  return target.draw(Distribution::Integer, {call.optional_number("from").value_or(0), highest});
}

Value randperm(Call& call) {
  const DType dtype = call.optional_dtype("dtype").value_or(DType::I64);
  return Target{call.graph(), {dtype, call.sizes("n")}}.draw(Distribution::Permutation, {});
}

Value bernoulli(Call& call) {
  const Target target = Target::of(call);
  if (call.is_number("p")) return target.draw(Distribution::Bernoulli, {to_real(call.number("p"))});
  return target.draw(Distribution::Bernoulli, {},
                     ops::broadcast_to(call.tensor(call.has("p") ? "p" : "self"), target.type.shape));
}

Mapping of_each_element(Distribution distribution) {
  return [distribution](Call& call) {
    const Value x = call.tensor("self");
    return Target{call.graph(), x.type()}.draw(distribution, {}, x);
  };
}

Value binomial(Call& call) {
  const Values in = broadcast_together({call.tensor("count"), call.tensor("prob")});
  return Target{call.graph(), in[0].type()}.draw(Distribution::Binomial, {}, in[0], in[1]);
}

Value multinomial(Call& call) {
  const Value weights = call.tensor("self");
  if (weights.rank() != 1 && weights.rank() != 2)
    throw Error::bad_input("multinomial takes one or two axes, not {}", weights);
  const Expr count = call.sizes("num_samples").at(0);
  if (call.flag("replacement") &&
      !ops::decide(call.graph(), eq(count, 1), "PyTorch draws a single sample in another way")) {
    Shape shape = weights.shape();
    shape.back() = count;
    return Target{call.graph(), {DType::I64, shape}}.draw(Distribution::Categorical, {}, weights);
  }
  ops::check_all(ops::logical_and(is_finite(weights), ops::greater_equal(weights, 0)),
                 "multinomial takes finite weights of at least 0");
  ops::check_all(ops::greater(ops::max(weights, {.axes = {-1}}), 0), "multinomial takes weights with a positive sum");
  // A race of exponential clocks: each class rings first with the chance of its weight.
  const Value speeds = weights / Target::of(call).draw(Distribution::Exponential, {1.0});
  return count.is(1) ? ops::arg_max(speeds, {.keep_dims = true}) : ops::topk(speeds, {.k = count}).indices;
}

double drop_probability(Call& call) {
  const double p = call.real("p");
  if (!(p >= 0 && p <= 1)) throw Error::bad_input("dropout takes a probability from 0 to 1, not {}", p);
  return p;
}

/// Sets what it drops to SELU's lowest value, then restores the mean and the variance.
Value alpha_dropped(Value x, Value kept, double p) {
  constexpr double kSaturation = 1.7580993408473766;
  const double scale = 1 / std::sqrt((kSaturation * kSaturation * p + 1) * (1 - p));
  return x * (kept * scale) + ((kept - 1) * (kSaturation * scale) + kSaturation * scale * p);
}

Value plainly_dropped(Value x, Value kept, double p) { return x * (kept / (1 - p)); }

enum class Dropped : uint8_t { Elements, Channels };

Mapping dropout(Dropped unit, Value (*apply_mask)(Value x, Value kept, double p)) {
  return [=](Call& call) -> SourceValue {
    const SourceValue input = call.argument_at(0);
    call.waive("p");
    if (!call.flag("train") || drop_probability(call) == 0) return input;
    const double p = drop_probability(call);
    const Value x = input.value();
    if (p == 1) return x * 0;
    Target mask = Target::of(call, name_at(call, 0));
    if (unit == Dropped::Channels) {
      if (x.rank() < 2) throw Error::bad_input("dropout of channels needs two axes, but got {}", x);
      std::fill(mask.type.shape.begin() + 2, mask.type.shape.end(), 1);
      mask.order.clear();
    }
    const DType wide = compute_dtype(x.dtype());
    const Value kept = ops::to_dtype(mask.draw(Distribution::Bernoulli, {1 - p}), wide);
    return ops::to_dtype(apply_mask(ops::to_dtype(x, wide), kept, p), x.dtype());
  };
}

Value masked_and_scaled(Call& call, std::string_view name, Value mask, const Expr& scale) {
  const Operands in = Operands::floating(call, {name});
  const Value x = in[name];
  return in.rounded(x * ops::to_dtype(mask, x.dtype()) * scale);
}

Values native_dropout(Call& call) {
  Target mask = Target::of(call, "input");
  mask.type.dtype = DType::Bool;
  const double p = drop_probability(call);
  if (!call.optional_flag("train").value_or(true)) {
    return {call.tensor("input"), ops::filled(call.graph(), mask.type.shape, true, DType::Bool)};
  }
  const Value kept = mask.draw(Distribution::Bernoulli, {1 - p});
  return {masked_and_scaled(call, "input", kept, p == 1 ? 0 : 1 / (1 - p)), kept};
}

Value native_dropout_backward(Call& call) {
  return masked_and_scaled(call, "grad_output", call.tensor("mask"), call.number("scale"));
}

void add_random(MappingTable& table) {
  table.add({"aten::rand", "aten::rand_like", "aten::uniform"}, uniform);
  table.add({"aten::randn", "aten::randn_like", "aten::normal", "aten::normal_functional"}, normal);
  table.add({"aten::randint", "aten::randint_like"}, randint);
  table.add("aten::random", random_integers);
  table.add("aten::randperm", randperm);
  table.add("aten::exponential", with_parameters(Distribution::Exponential, {"lambd"}));
  table.add("aten::cauchy", with_parameters(Distribution::Cauchy, {"median", "sigma"}));
  table.add("aten::log_normal", with_parameters(Distribution::LogNormal, {"mean", "std"}));
  table.add("aten::geometric", with_parameters(Distribution::Geometric, {"p"}));
  table.add("aten::bernoulli", bernoulli);
  table.add("aten::poisson", of_each_element(Distribution::Poisson));
  table.add("aten::_standard_gamma", of_each_element(Distribution::Gamma));
  table.add("aten::_sample_dirichlet", of_each_element(Distribution::Dirichlet));
  table.add("aten::binomial", binomial);
  table.add("aten::multinomial", multinomial);
  table.add("aten::dropout", dropout(Dropped::Elements, plainly_dropped));
  table.add("aten::feature_dropout", dropout(Dropped::Channels, plainly_dropped));
  table.add("aten::alpha_dropout", dropout(Dropped::Elements, alpha_dropped));
  table.add("aten::feature_alpha_dropout", dropout(Dropped::Channels, alpha_dropped));
  table.add("aten::native_dropout", native_dropout);
  table.add("aten::native_dropout_backward", native_dropout_backward);
}

const MappingGroup kRandom(add_random);

}  // namespace
}  // namespace lockstep::aten

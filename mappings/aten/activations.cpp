#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/random/ops.h"

namespace lockstep::aten {
namespace {

Mapping native(Value (*op)(const ops::Operand&)) {
  return [op](Call& call) { return op(call.tensor("self")); };
}

Value gelu(Call& call) {
  const std::string approximate = call.optional_text("approximate").value_or("none");
  if (approximate == "none") return ops::gelu(call.tensor("self"));
  if (approximate == "tanh") return ops::gelu_tanh(call.tensor("self"));
  throw Error::bad_input("gelu approximates by 'none' or 'tanh', not by '{}'", approximate);
}

Value relu6(Call& call) { return ops::hardtanh(call.tensor("self"), 0, 6); }

Value hardtanh(Call& call) {
  const Value x = call.tensor("self");
  const Expr low = call.number("min_val");
  return ops::hardtanh(x, is_unsigned(x.dtype()) ? max_of(low, 0) : low, call.number("max_val"));
}

Value threshold(Call& call) {
  const Operands in = Operands::promoted(call, {"self"});
  const Value x = in["self"];
  return in.rounded(ops::where(ops::less_equal(x, call.number("threshold")), call.number("value"), x));
}

/// max(x, x * slope) would be wrong for a slope above 1.
Value leaky(Value x, const ops::Operand& slope) { return ops::where(ops::greater(x, 0), x, x * slope); }

Value leaky_relu(Call& call) {
  const Operands in = Operands::promoted(call, {"self"});
  return in.rounded(leaky(in["self"], call.number("negative_slope")));
}

Value prelu(Call& call) {
  const Value x = call.tensor("self");
  const Value weight = call.tensor("weight");
  const Expr slopes = product(weight.shape());
  ops::check_that(call.graph(), eq(slopes, 1) || eq(slopes, x.rank() < 2 ? Expr(1) : x.size(1)),
                  format_text("prelu takes one slope or one for each channel of {}, not {}", x, slopes));
  return leaky(x, x.rank() < 2 ? ops::reshaped(weight, {}) : lying_along(weight, 1, x.rank()));
}

Value prelu_kernel(Call& call) { return leaky(call.tensor("self"), call.tensor("weight")); }

/// The result, and in training the factor that was drawn for each element.
Values randomized_leaky(Call& call) {
  const Value x = call.tensor("self");
  const Expr lower = to_real(call.number("lower"));
  const Expr upper = to_real(call.number("upper"));
  if (!call.flag("training")) {
    const Operands in(call, x.dtype());
    return {in.rounded(leaky(in["self"], (lower + upper) * 0.5)), Value()};
  }
  const Value noise = ops::random(call.graph(), x, Value(),
                                  {.distribution = ops::RandomAttributes::Distribution::Leak,
                                   .shape = x.shape(),
                                   .dtype = x.dtype(),
                                   .parameters = {lower, upper}});
  return {x * noise, noise};
}

Value rrelu(Call& call) {
  const Values results = randomized_leaky(call);
  call.waive("noise");
  if (results[1] && call.has("noise")) call.write("noise", results[1]);
  return results[0];
}

Values rrelu_functional(Call& call) {
  const Value given = call.tensor("noise");
  const Values results = randomized_leaky(call);
  return {results[0], results[1] ? results[1] : given};
}

Value exponential_linear(Call& call, const Expr& alpha, const Expr& scale, const Expr& input_scale) {
  const auto scaled = [](Value x, const Expr& factor) { return provably(eq(factor, 1)) ? x : x * factor; };
  const Operands in = Operands::promoted(call, {"self"});
  const Value x = in["self"];
  const Value is_linear = ops::greater(x, 0);
  // The side that is not taken must not overflow, or its gradient would be zero times infinity.
  const Value curved = ops::expm1(scaled(ops::where(is_linear, 0, x), input_scale));
  return in.rounded(ops::where(is_linear, scaled(x, scale), scaled(curved, alpha * scale)));
}

Value elu(Call& call) {
  return exponential_linear(call, call.number("alpha"), call.number("scale"), call.number("input_scale"));
}

Value celu(Call& call) {
  const Expr alpha = call.number("alpha");
  ops::check_that(call.graph(), ne(alpha, 0), "celu divides by alpha, which is 0");
  return exponential_linear(call, alpha, 1, true_div(1, alpha));
}

Value selu(Call& call) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return exponential_linear(call, kAlpha, kScale, 1);
}

/// log(1 + exp(x)). Unlike `log_add_exp`, it has a finite second derivative however large x is.
Value soft_relu(Value x) {
  const Value is_positive = ops::greater(x, 0);
  return ops::where(is_positive, x, 0) + ops::log1p(ops::exp(ops::where(is_positive, -x, x)));
}

Value softplus(Call& call) {
  const Operands in = Operands::promoted(call, {"self"});
  const Value x = in["self"];
  const bool is_plain = is_one(call, "beta");
  const Value scaled = is_plain ? x : x * in["beta"];
  const Value soft = soft_relu(scaled);
  return in.rounded(ops::where(ops::greater(scaled, in["threshold"]), x, is_plain ? soft : soft / in["beta"]));
}

Value mish(Call& call) {
  const Operands in = Operands::promoted(call, {"self"});
  const Value x = in["self"];
  return in.rounded(x * ops::tanh(soft_relu(x)));
}

Value log_sigmoid(Call& call) {
  const Operands in = Operands::promoted(call, {"self"});
  return in.rounded(-soft_relu(-in["self"]));
}

Values log_sigmoid_forward(Call& call) { return {log_sigmoid(call), ops::exp(-ops::abs(call.tensor("self")))}; }

Value hardshrink(Call& call) {
  const Value x = call.tensor("self");
  return ops::where(ops::less_equal(ops::abs(x), call.number("lambd")), 0, x);
}

Value softshrink(Call& call) {
  const Value x = call.tensor("self");
  const Expr width = call.number("lambd");
  ops::check_that(call.graph(), ge(width, 0), format_text("softshrink needs a lambda of at least 0, not {}", width));
  return x - ops::clamp(x, -width, width);
}

Value glu(Call& call) {
  const Operands in = Operands::promoted(call, {"self"});
  const Value x = in["self"];
  const int64_t axis = normalize_axis(call.integer("dim"), x.rank());
  ops::check_that(call.graph(), eq(mod(x.size(axis), 2), 0), format_text("glu cannot halve axis {} of {}", axis, x));
  const Expr half = floor_div(x.size(axis), 2);
  return in.rounded(ops::narrowed(x, axis, 0, half) * ops::sigmoid(ops::narrowed(x, axis, half, half)));
}

void add_activations(MappingTable& table) {
  table.declare(Trait::Step, {"aten::threshold", "aten::hardshrink"});
  table.declare(Trait::Rectifier, {"aten::relu"});
  table.declare(Trait::Kink,
                {"aten::relu6", "aten::_add_relu", "aten::leaky_relu", "aten::prelu", "aten::_prelu_kernel",
                 "aten::rrelu", "aten::rrelu_with_noise", "aten::elu", "aten::selu", "aten::celu", "aten::hardtanh",
                 "aten::hardsigmoid", "aten::hardswish", "aten::softshrink"});
  table.declare(Trait::Tail, {"aten::gelu", "aten::silu", "aten::mish", "aten::glu", "aten::softplus",
                              "aten::log_sigmoid", "aten::log_sigmoid_forward", "aten::elu", "aten::selu", "aten::celu",
                              "aten::hardsigmoid", "aten::hardswish"});

  table.add("aten::relu", native(ops::relu));
  table.add("aten::silu", native(ops::silu));
  table.add("aten::hardsigmoid", native(ops::hardsigmoid));
  table.add("aten::hardswish", native(ops::hardswish));
  table.add("aten::gelu", gelu);
  table.add("aten::relu6", relu6);
  table.add("aten::hardtanh", hardtanh);
  table.add("aten::threshold", threshold);
  table.add("aten::leaky_relu", leaky_relu);
  table.add("aten::prelu", prelu);
  table.add("aten::_prelu_kernel", prelu_kernel);
  table.add({"aten::rrelu", "aten::rrelu_with_noise"}, rrelu);
  table.add("aten::rrelu_with_noise_functional", rrelu_functional);
  table.add("aten::elu", elu);
  table.add("aten::celu", celu);
  table.add("aten::selu", selu);
  table.add("aten::softplus", softplus);
  table.add("aten::mish", mish);
  table.add("aten::log_sigmoid", log_sigmoid);
  table.add("aten::log_sigmoid_forward", log_sigmoid_forward);
  table.add("aten::hardshrink", hardshrink);
  table.add("aten::softshrink", softshrink);
  table.add("aten::glu", glu);
}

const MappingGroup kActivations(add_activations);

}  // namespace
}  // namespace lockstep::aten

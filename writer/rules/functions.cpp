// Powers, logarithms, angles and activations. ONNX Runtime has several of them for float32 alone, and a cast would
// lose half the digits of a float64, so those are composed of what it has.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/graph/rewriter.h"
#include "ops/normalization/compose.h"
#include "ops/special/ops.h"
#include "runtime/execution/interpreter.h"
#include "writer/rules/common.h"
#include "writer/rules/tabulate.h"

namespace lockstep::writer {
namespace {

using std::numbers::pi;
using Formula = Value (*)(Value x);

Rule formula(Formula of) {
  return computed_in(DType::F32, [of](const Call& call) { return of(call.input()); });
}

Rule in_doubles(std::string_view type, Formula otherwise, const OnnxAttributes& attributes = {}) {
  return [=](const Call& call) {
    return call.input().dtype() == DType::F64 ? otherwise(call.input()) : call.emit(type, {call.input()}, attributes);
  };
}

Value with_sign_of(Value x, Value magnitude) { return magnitude * where(sign_bit(x), scalar_like(x, -1), 1); }

// Both divide out the error of rounding next to 1, as Kahan showed.

Value log1p_of(Value x) {
  const Value u = x + 1;
  return where(logical_or(equal(u, 1), equal(x, kInfinity)), x, log(u) * (x / (u - 1)));
}

Value expm1_of(Value x) {
  const Value u = exp(x);
  return where(less(abs(x), 0.5), where(equal(u, 1), x, (u - 1) * (x / log(u))), u - 1);
}

Value sigmoid_of(Value x) { return reciprocal(exp(-x) + 1); }

/// Whether a later op magnifies the values of `x` that are next to 0, as a logarithm or a division does.
bool needs_small_values(const Uses& uses, Value x) {
  constexpr double kLargestGuard = 1e-3;
  return std::ranges::any_of(uses.readers(x), [&](const Node* reader) {
    const auto is_any = [&](std::initializer_list<std::string_view> ops) {
      return std::ranges::count(ops, reader->op().name) > 0;
    };
    const Value other = reader->input(reader->input(0) == x ? 1 : 0);
    const Tensor known = other && other.rank() == 0 ? evaluate_constant(other) : Tensor();
    const double number = known ? known.reals().front() : kNaN;
    if (is_any({"log", "log2", "log10", "reciprocal", "sqrt", "rsqrt"})) return true;
    if (reader->is("div") && reader->input(1) == x) return true;
    if (reader->is("pow")) return !(number >= 1);
    const bool keeps_them_small = reader->op().family == "movement" || reader->op().family == "indexing" ||
                                  is_any({"sum", "mean", "prod", "max", "min", "topk", "sort"}) ||
                                  (is_any({"mul", "div"}) && known) ||
                                  (is_any({"add", "maximum", "clamp"}) && std::abs(number) < kLargestGuard);
    return keeps_them_small && is_floating(reader->output().dtype()) && needs_small_values(uses, reader->output());
  });
}

/// ONNX Runtime's Sigmoid is right to 1e-7 of 1, not of its value, and is 0 from about -16 down.
Value write_sigmoid(const Call& call) {
  const Value x = call.input();
  const Uses* uses = call.uses();
  // All the sigmoids of one value become one node.
  const auto is_magnified = [&](const Node* twin) {
    return twin->is("sigmoid") && needs_small_values(*uses, twin->output());
  };
  const bool must_be_exact =
      x.dtype() == DType::F64 || (uses != nullptr && std::ranges::any_of(uses->readers(x), is_magnified));
  return must_be_exact ? to_dtype(sigmoid_of(at_least_f32(x)), x.dtype()) : call.emit("Sigmoid", {x});
}

Value logarithm(Value x, double base) {
  const Value estimate = log(x) / std::log(base);
  const Value whole = round(estimate);
  return where(equal(pow(base, whole), x), whole, estimate);
}

Value write_hypot(const Call& call) {
  const Value a = abs(call.input(0));
  const Value b = abs(call.input(1));
  const Value larger = maximum(a, b);
  const Value ratio = minimum(a, b) / larger;
  const Value finite = where(equal(larger, 0), 0, larger * sqrt(ratio * ratio + 1));
  return where(logical_or(equal(a, kInfinity), equal(b, kInfinity)), kInfinity, finite);
}

Value write_log_add_exp(const Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  // The difference of two equal infinities would be NaN.
  return maximum(a, b) + log1p(exp(where(equal(a, b), 0, -abs(a - b))));
}

Value write_atan2(const Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  const Value slope = where(equal(abs(a), abs(b)), to_dtype(not_equal(a, 0), a.dtype()), abs(a / b));
  return with_sign_of(a, where(sign_bit(b), pi - atan(slope), atan(slope)));
}

Value cos_of(Value x) {
  const Value half = sin(x * 0.5);
  return 1 - half * half * 2;
}

Value atan_of(Value x) {
  const Value is_steep = greater(abs(x), 1);
  const Value slope = where(is_steep, reciprocal(x), x);
  const Value angle = slope * tabulated(abs(slope), 0, 1, [](double t) { return std::atan(t) / t; });
  return where(is_steep, sign(x) * (pi / 2) - angle, angle);
}

Value cosine_from_sine(Value x) { return sqrt((1 - x) * (x + 1)); }

Value sinh_of(Value x) {
  constexpr double kPastOverflow = 1000;
  const Value half = expm1(minimum(abs(x), kPastOverflow) * 0.5);
  // 2 sinh(x / 2) cosh(x / 2), which overflows no sooner than the result.
  return with_sign_of(x, (half + half / (half + 1)) * 0.5 * (half + 1 + reciprocal(half + 1)));
}

Value cosh_of(Value x) {
  const Value half = exp(abs(x) * 0.5);
  return half * 0.5 * half + exp(-abs(x)) * 0.5;
}

/// Beyond this, 1 is lost beside x squared.
constexpr double kHuge = 1e9;

Value asinh_of(Value x) {
  const Value size = abs(x);
  return with_sign_of(
      x, where(greater(size, kHuge), log(size) + std::numbers::ln2, log1p(size + x * x / (sqrt(x * x + 1) + 1))));
}

Value acosh_of(Value x) {
  return where(greater(x, kHuge), log(x) + std::numbers::ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

Value erf_of(Value x) {
  constexpr double kSaturated = 6;
  const Value bounded = clamp(x, -kSaturated, kSaturated);
  const Value inside = bounded * tabulated(abs(bounded), 0, kSaturated, [](double t) { return std::erf(t) / t; });
  return where(greater_equal(abs(x), kSaturated), sign(x), inside);
}

/// ONNX Runtime's Erf gives 1 for NaN.
Value write_erf(const Call& call) {
  const Value x = call.input();
  return x.dtype() == DType::F64 ? erf_of(x) : where(is_nan(x), x, call.emit("Erf", {x}));
}

Value erfc_of(Value x) {
  const Value tail = exp(-(x * x)) * special(abs(x), {SpecialAttributes::Function::Erfcx});
  return where(less(x, 0), 2 - tail, tail);
}

// Below opset 20 both forms of GELU are spelled as the optimizers of runtimes look for them.

Value write_gelu(const Call& call) {
  const Value x = call.input();
  if (call.opset() >= 20 && x.dtype() != DType::F64) return call.emit("Gelu", {x});
  const Value scaled = x / std::numbers::sqrt2;
  return x * ((x.dtype() == DType::F64 ? erf(scaled) : call.emit("Erf", {scaled})) + 1) * 0.5;
}

Value write_gelu_tanh(const Call& call) {
  const Value x = call.input();
  if (call.opset() >= 20 && x.dtype() != DType::F64) return call.emit("Gelu", {x}, {{"approximate", "tanh"}});
  return x * 0.5 * (tanh((x + pow(x, 3) * 0.044715) * std::sqrt(2 / pi)) + 1);
}

Value write_relu(const Call& call) {
  return is_floating(call.input().dtype()) ? call.emit("Relu", {call.input()}) : maximum(call.input(), 0);
}

void add_functions(RuleTable& table) {
  table.add("sqrt", same_as("Sqrt"));
  table.add("rsqrt", formula([](Value x) { return reciprocal(sqrt(x)); }));
  table.add("hypot", computed_in(DType::F32, write_hypot));
  table.add("exp", same_as("Exp"));
  table.add("expm1", formula(expm1_of));
  table.add("log", same_as("Log"));
  table.add("log1p", formula(log1p_of));
  table.add("log2", formula([](Value x) { return logarithm(x, 2); }));
  table.add("log10", formula([](Value x) { return logarithm(x, 10); }));
  table.add("log_add_exp", computed_in(DType::F32, write_log_add_exp));

  table.add("sin", same_as("Sin"));
  table.add("cos", in_doubles("Cos", cos_of));
  table.add("tan", in_doubles("Tan", [](Value x) { return sin(x) / cos(x); }));
  table.add("asin", in_doubles("Asin", [](Value x) { return atan(x / cosine_from_sine(x)); }));
  table.add("acos", in_doubles("Acos", [](Value x) { return atan2(cosine_from_sine(x), x); }));
  table.add("atan", in_doubles("Atan", atan_of));
  table.add("atan2", computed_in(DType::F32, write_atan2));
  table.add("sinh", in_doubles("Sinh", sinh_of));
  table.add("cosh", in_doubles("Cosh", cosh_of));
  table.add("tanh", same_as("Tanh"));
  table.add("asinh", in_doubles("Asinh", asinh_of));
  table.add("acosh", in_doubles("Acosh", acosh_of));
  table.add("atanh", in_doubles("Atanh", [](Value x) { return (log1p(x) - log1p(-x)) * 0.5; }));
  table.add("erf", write_erf);
  table.add("erfc", formula(erfc_of));

  table.add("sigmoid", write_sigmoid);
  table.add("relu", write_relu);
  table.add("gelu", computed_in(DType::F32, write_gelu));
  table.add("gelu_tanh", computed_in(DType::F32, write_gelu_tanh));
  table.add("silu", [](const Call& call) { return call.input() * sigmoid(call.input()); });
  table.add("hardsigmoid",
            in_doubles("HardSigmoid", [](Value x) { return clamp(x + 3, 0, 6) / 6; }, {{"alpha", 1.0 / 6}}));
  table.add("hardswish", in_doubles("HardSwish", [](Value x) { return x * hardsigmoid(x); }));
}

const RuleGroup kFunctions(add_functions);

}  // namespace
}  // namespace lockstep::writer

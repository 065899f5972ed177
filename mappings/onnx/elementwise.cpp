#include <limits>

#include "mappings/onnx/arguments.h"
#include "mappings/onnx/element_types.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "runtime/execution/interpreter.h"

namespace lockstep::onnx {
namespace {

using Unary = Value (*)(const ops::Operand&);
using Binary = Value (*)(const ops::Operand&, const ops::Operand&);

/// The second operand of a binary operator. Before opset 7 it lines up with the first from `axis` on.
Value second_operand(Call& call) {
  const Value b = input(call, 1);
  call.waive({"broadcast", "consumed_inputs"});
  if (!call.has("axis")) return b;
  const int64_t rank = input(call).rank();
  const int64_t behind = rank - call.axis("axis", rank) - b.rank();
  return behind > 0 ? ops::reshaped(b, joined({b.shape(), Shape(behind, 1)})) : b;
}

Mapping unary(Unary op) {
  return [op](Call& call) {
    call.waive("consumed_inputs");
    return op(input(call));
  };
}

bool is_constant_count(Value x) { return x.dtype() == DType::I64 && x.constant() && x.constant().count() == 1; }

Mapping binary(Binary op) {
  return [op](Call& call) {
    const Value a = input(call);
    const Value b = second_operand(call);
    const Value y = op(a, b);
    // This keeps the counter of an unrolled loop a constant, which would otherwise be an ever longer chain of sums.
    return is_constant_count(a) && is_constant_count(b) ? call.graph().constant(evaluate_constant(y)) : y;
  };
}

Value combine_all(Call& call, Binary op) {
  call.waive("consumed_inputs");
  Value result;
  for (const Value operand : call.argument_at(0).values()) result = result ? op(result, operand) : operand;
  return result;
}

Value mean(Call& call) { return combine_all(call, ops::add) / call.argument_at(0).items().size(); }

bool is_constant_scalar(Value x, double number) {
  return x.rank() == 0 && x.constant() && x.constant().reals().front() == number;
}

/// The result has the base's type, whatever the exponent's is.
Value power(Call& call) {
  const Value base = input(call);
  const Value exponent = second_operand(call);
  if (is_constant_scalar(exponent, 2)) return base * base;
  if (base.dtype() == exponent.dtype() || (is_integer(base.dtype()) && is_integer(exponent.dtype()))) {
    return ops::pow(base, ops::to_dtype(exponent, base.dtype()));
  }
  const Value wide = exponent.dtype() == DType::F64 ? ops::to_dtype(base, DType::F64) : widened(base);
  return ops::to_dtype(ops::pow(wide, ops::to_dtype(exponent, wide.dtype())), base.dtype());
}

Value modulo(Call& call) { return (call.flag("fmod") ? ops::fmod : ops::remainder)(input(call), input(call, 1)); }

Value bit_shift(Call& call) {
  const auto shift = choice<Binary>(call, "direction", {{"LEFT", ops::shift_left}, {"RIGHT", ops::shift_right}});
  return shift(input(call), input(call, 1));
}

Value clip(Call& call) {
  call.waive("consumed_inputs");
  const Value x = input(call);
  const Value low = as_scalar(call.tensor_as("min", x.dtype()));
  const Value high = as_scalar(call.tensor_as("max", x.dtype()));
  // A bound that is left out is the largest finite number, so infinities do not pass.
  if (is_floating(x.dtype())) {
    const double largest = float_limits(x.dtype()).largest;
    return ops::clamp(x, low ? low : ops::scalar_like(x, -largest), high ? high : ops::scalar_like(x, largest));
  }
  if (low && high) return ops::clamp(x, low, high);
  if (low) return ops::maximum(x, low);
  return high ? ops::minimum(x, high) : x;
}

/// Unlike PyTorch's, it keeps a NaN.
Value sign(Call& call) {
  const Value x = input(call);
  return is_floating(x.dtype()) ? ops::where(ops::is_nan(x), x, ops::sign(x)) : ops::sign(x);
}

Value is_inf(Call& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Value x = input(call);
  const bool negative = call.flag("detect_negative");
  const bool positive = call.flag("detect_positive");
  if (negative && positive) return ops::equal(ops::abs(x), kInfinity);
  if (negative || positive) return ops::equal(x, positive ? kInfinity : -kInfinity);
  return ops::filled(call.graph(), x.shape(), false, DType::Bool);
}

/// Opset 1 names the type, as in "FLOAT".
DType cast_target(Call& call) {
  if (!call.argument("to").is_text()) return dtype_from_code(call.integer("to"));
  const std::string name = call.text("to");
  if (const auto dtype = parse_dtype(name)) return *dtype;
  throw Error::unsupported("Lockstep has no tensors of ONNX's element type {}", name);
}

Value cast_to(Call& call, DType dtype) {
  // These concern the 8-bit floats alone.
  call.waive({"saturate", "round_mode"});
  return ops::to_dtype(input(call), dtype);
}

Value bit_cast(Call& call) {
  const Value x = input(call);
  const DType dtype = cast_target(call);
  if (size_of(dtype) != size_of(x.dtype()))
    throw Error::bad_input("BitCast keeps the width, so {} cannot become {}", x, dtype);
  if (x.dtype() == DType::Bool || dtype == DType::Bool) return ops::to_dtype(x, dtype);
  return ops::bitcast(x, {.dtype = dtype});
}

void add_elementwise(MappingTable& table) {
  table.declare(Trait::Step, {"onnx::Floor", "onnx::Ceil", "onnx::Round", "onnx::Sign", "onnx::Mod"});

  const std::initializer_list<std::pair<const char*, Unary>> unaries = {{"onnx::Abs", ops::abs},
                                                                        {"onnx::Acos", ops::acos},
                                                                        {"onnx::Acosh", ops::acosh},
                                                                        {"onnx::Asin", ops::asin},
                                                                        {"onnx::Asinh", ops::asinh},
                                                                        {"onnx::Atan", ops::atan},
                                                                        {"onnx::Atanh", ops::atanh},
                                                                        {"onnx::BitwiseNot", ops::bitwise_not},
                                                                        {"onnx::Ceil", ops::ceil},
                                                                        {"onnx::Cos", ops::cos},
                                                                        {"onnx::Cosh", ops::cosh},
                                                                        {"onnx::Erf", ops::erf},
                                                                        {"onnx::Exp", ops::exp},
                                                                        {"onnx::Floor", ops::floor},
                                                                        {"onnx::IsNaN", ops::is_nan},
                                                                        {"onnx::Log", ops::log},
                                                                        {"onnx::Neg", ops::neg},
                                                                        {"onnx::Not", ops::logical_not},
                                                                        {"onnx::Reciprocal", ops::reciprocal},
                                                                        {"onnx::Relu", ops::relu},
                                                                        {"onnx::Round", ops::round},
                                                                        {"onnx::Sigmoid", ops::sigmoid},
                                                                        {"onnx::Sin", ops::sin},
                                                                        {"onnx::Sinh", ops::sinh},
                                                                        {"onnx::Sqrt", ops::sqrt},
                                                                        {"onnx::Tan", ops::tan},
                                                                        {"onnx::Tanh", ops::tanh},
                                                                        {"onnx::HardSwish", ops::hardswish}};
  for (const auto& [name, op] : unaries) table.add(name, unary(op));
  table.declare(Trait::Saturates, {"onnx::Erf", "onnx::Tanh"});

  const std::initializer_list<std::pair<const char*, Binary>> binaries = {{"onnx::Add", ops::add},
                                                                          {"onnx::Sub", ops::sub},
                                                                          {"onnx::Mul", ops::mul},
                                                                          {"onnx::Div", ops::div},
                                                                          {"onnx::And", ops::logical_and},
                                                                          {"onnx::Or", ops::logical_or},
                                                                          {"onnx::Xor", ops::logical_xor},
                                                                          {"onnx::BitwiseAnd", ops::bitwise_and},
                                                                          {"onnx::BitwiseOr", ops::bitwise_or},
                                                                          {"onnx::BitwiseXor", ops::bitwise_xor},
                                                                          {"onnx::Equal", ops::equal},
                                                                          {"onnx::Greater", ops::greater},
                                                                          {"onnx::GreaterOrEqual", ops::greater_equal},
                                                                          {"onnx::Less", ops::less},
                                                                          {"onnx::LessOrEqual", ops::less_equal}};
  for (const auto& [name, op] : binaries) table.add(name, binary(op));

  table.add("onnx::Sum", [](Call& call) { return combine_all(call, ops::add); });
  table.add("onnx::Max", [](Call& call) { return combine_all(call, ops::maximum); });
  table.add("onnx::Min", [](Call& call) { return combine_all(call, ops::minimum); });
  table.add("onnx::Mean", mean);
  table.add("onnx::Sign", sign);
  table.add("onnx::Pow", power);
  table.add("onnx::Mod", modulo);
  table.add("onnx::BitShift", bit_shift);
  table.add("onnx::Clip", clip);
  table.add("onnx::IsInf", is_inf);
  table.add("onnx::Where", [](Call& call) { return ops::where(input(call), input(call, 1), input(call, 2)); });
  table.add("onnx::Cast", [](Call& call) { return cast_to(call, cast_target(call)); });
  table.add("onnx::CastLike", [](Call& call) { return cast_to(call, input(call, 1).dtype()); });
  table.add("onnx::BitCast", bit_cast);
}

const MappingGroup kElementwise(add_elementwise);

}  // namespace
}  // namespace lockstep::onnx

// Arithmetic, rounding, comparisons and logic.

#include <algorithm>
#include <cmath>

#include "ops/indexing/ops.h"
#include "writer/rules/common.h"
#include "writer/rules/layers.h"

namespace lockstep::writer {
namespace {

bool is_bool(const Call& call) { return call.input().dtype() == DType::Bool; }

/// The vector kernels of ONNX Runtime's Max, Min and Clip take the low half of an int64 to be signed.
bool is_misordered(const Call& call) {
  return call.output().dtype() == DType::I64 && !product(call.output().shape()).is(1);
}

Rule extreme(std::string_view type, std::string_view on_bools, Value (*wins)(const Operand&, const Operand&)) {
  return [=](const Call& call) {
    if (is_misordered(call)) return where(wins(call.input(0), call.input(1)), call.input(0), call.input(1));
    return call.emit(is_bool(call) ? on_bools : type, call.node().inputs());
  };
}

bool is_number(const Call& call, Value x, double number) {
  const Tensor known = x.rank() == 0 ? call.constant(x) : Tensor();
  return known && known.reals().front() == number;
}

Value write_add(const Call& call) {
  if (const Value linear = as_linear_layer(call)) return linear;
  if (!is_floating(call.input().dtype()) && is_number(call, call.input(1), 0)) return call.input();
  return call.emit(is_bool(call) ? "Or" : "Add", call.node().inputs());
}

Value write_mul(const Call& call) {
  return is_number(call, call.input(1), 1) ? call.input()
                                           : call.emit(is_bool(call) ? "And" : "Mul", call.node().inputs());
}

/// Divides integers without a trap: a divisor of 0 fails the run, and one of -1 is taken as 1.
struct IntegerDivision {
  Value divisor;
  /// -1 where that has happened, and else 1. No value where it cannot.
  Value sign;

  explicit IntegerDivision(const Call& call) : divisor(call.input(1)) {
    const auto may_trap = [](int64_t number) { return number == 0 || number == -1; };
    if (const Tensor known = call.constant(divisor); known && std::ranges::none_of(known.integers(), may_trap)) return;
    divisor = call.checked(divisor, not_equal(divisor, 0), "Check: an integer is divided by zero");
    if (is_unsigned(divisor.dtype())) return;
    sign = where(equal(divisor, -1), divisor, 1);
    divisor = divisor * sign;
  }

  Value restored(Value quotient) const { return sign ? quotient * sign : quotient; }
};

Value write_div(const Call& call) {
  if (is_floating(call.input().dtype())) return call.emit("Div", call.node().inputs());
  const IntegerDivision division(call);
  return division.restored(call.emit("Div", {call.input(), division.divisor}));
}

Value write_fmod(const Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  return is_floating(a.dtype()) ? call.emit("Mod", {a, b}, {{"fmod", 1}}) : a - a / b * b;
}

Value has_other_sign(Value rest, Value divisor) {
  return logical_and(not_equal(rest, 0), logical_xor(less(rest, 0), less(divisor, 0)));
}

Value write_remainder(const Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  if (!is_floating(a.dtype())) return call.emit("Mod", {a, IntegerDivision(call).divisor});
  const Value rest = fmod(a, b);
  return where(has_other_sign(rest, b), rest + b, rest);
}

Value write_floor_divide(const Call& call) {
  const Value a = call.input(0);
  const Value b = call.input(1);
  if (!is_floating(a.dtype())) {
    const IntegerDivision division(call);
    return division.restored(floor_quotient(call, a, division.divisor));
  }
  // floor(a / b) would be one too large where the quotient rounds up to an integer.
  const Value rest = fmod(a, b);
  return where(equal(b, 0), a / b, round((a - rest) / b - to_dtype(has_other_sign(rest, b), a.dtype())));
}

/// By squaring, since Pow goes through floats and so loses the low bits.
Value integer_power(const Call& call, Value base, Value exponent) {
  const Shape& shape = call.output().shape();
  const Value one = filled(call.graph(), shape, 1, base.dtype());
  if (const Tensor known = call.constant(exponent); known && known.rank() == 0 && known.integers().front() >= 0) {
    Value power;
    for (int64_t rest = known.integers().front(); rest > 0; rest /= 2, base = base * base) {
      if (rest % 2 != 0) power = power ? power * base : base;
    }
    return power ? power : one;
  }
  const auto is_odd = [](Value number) { return not_equal(remainder(number, 2), 0); };
  const Value power = repeat_while(
      {one, base, maximum(exponent, 0)}, [](const Values& at) { return any_of(greater(at[2], 0)); },
      [&](const Values& at) -> Values {
        return {where(is_odd(at[2]), at[0] * at[1], at[0]), at[1] * at[1], at[2] / 2};
      })[0];
  return where(less(exponent, 0), where(equal(abs(base), 1), where(is_odd(exponent), base, 1), 0), power);
}

Value write_pow(const Call& call) {
  return is_floating(call.input().dtype()) ? call.emit("Pow", call.node().inputs())
                                           : integer_power(call, call.input(0), call.input(1));
}

Value write_neg(const Call& call) {
  return is_unsigned(call.input().dtype()) ? 0 - call.input() : call.emit("Neg", {call.input()});
}

/// Sign gives NaN for NaN.
Value write_sign(const Call& call) {
  const Value x = call.input();
  return to_dtype(greater(x, 0), x.dtype()) - to_dtype(less(x, 0), x.dtype());
}

Value write_clamp(const Call& call) {
  const auto is_plain_bound = [&](Value bound) {
    return bound.rank() == 0 && call.constant(bound) && !std::isnan(call.constant(bound).reals().front());
  };
  if (!is_misordered(call) && is_plain_bound(call.input(1)) && is_plain_bound(call.input(2)))
    return call.emit("Clip", call.node().inputs());
  return minimum(maximum(call.input(0), call.input(1)), call.input(2));
}

Rule comparison(std::string_view type) {
  return [type](const Call& call) {
    const DType dtype = is_bool(call) ? DType::I32 : call.input().dtype();
    return call.emit(type, {to_dtype(call.input(0), dtype), to_dtype(call.input(1), dtype)});
  };
}

Value write_is_nan(const Call& call) {
  return is_floating(call.input().dtype()) ? call.emit("IsNaN", {call.input()}) : zeros_like(call.output());
}

Value write_sign_bit(const Call& call) {
  const Value x = call.input();
  return is_floating(x.dtype()) ? logical_or(less(x, 0), less(reciprocal(x), 0)) : less(x, 0);
}

Value write_where(const Call& call) {
  const Value condition = call.input();
  if (const Tensor known = call.constant(condition)) {
    const int64_t trues = std::ranges::count(known.integers(), 1);
    if (trues == 0 || trues == known.count())
      return broadcast_to(call.input(trues == 0 ? 2 : 1), call.output().shape());
  }
  if (call.output().dtype() != DType::Bool) return call.emit("Where", call.node().inputs());
  return logical_or(logical_and(condition, call.input(1)), logical_and(logical_not(condition), call.input(2)));
}

Rule bitwise(std::string_view type, std::string_view on_bools) {
  return [=](const Call& call) {
    if (!is_bool(call)) require_opset(call, 18, type);
    return call.emit(is_bool(call) ? on_bools : type, call.node().inputs());
  };
}

/// 2 to the power of `count`, and `otherwise` outside [0, limit). BitShift takes no signed integers.
Value power_of_two(Value count, int64_t limit, int64_t otherwise) {
  std::vector<Expr> powers;
  for (int64_t i = 0; i < limit; ++i) powers.emplace_back(uint64_t{1} << i);
  powers.emplace_back(otherwise);
  const Value wide = to_dtype(count, DType::I64);
  return take(vector_of(count.graph(), powers, count.dtype()), where(less(wide, 0), limit, minimum(wide, limit)));
}

Value write_shift_left(const Call& call) {
  return call.input() * power_of_two(call.input(1), 8 * size_of(call.input().dtype()), 0);
}

Value write_shift_right(const Call& call) {
  const Value x = call.input();
  const Value divisor = power_of_two(call.input(1), 8 * size_of(x.dtype()) - (is_unsigned(x.dtype()) ? 0 : 1), 0);
  return where(equal(divisor, 0), 0 - to_dtype(less(x, 0), x.dtype()), floor_quotient(call, x, maximum(divisor, 1)));
}

Value write_gcd(const Call& call) {
  const Shape& shape = call.output().shape();
  const auto step = [](const Values& at) -> Values {
    const Value is_done = equal(at[1], 0);
    return {where(is_done, at[0], at[1]), remainder(at[0], where(is_done, 1, at[1]))};
  };
  return abs(repeat_while(
      {broadcast_to(call.input(0), shape), broadcast_to(call.input(1), shape)},
      [](const Values& at) { return any_of(not_equal(at[1], 0)); }, step)[0]);
}

void add_arithmetic(RuleTable& table) {
  table.add("add", write_add);
  table.add("sub", same_as("Sub"));
  table.add("mul", write_mul);
  table.add("div", write_div);
  table.add("floor_divide", computed_in(DType::F32, write_floor_divide));
  table.add("remainder", computed_in(DType::F32, write_remainder));
  table.add("fmod", write_fmod);
  table.add("pow", write_pow);
  table.add("neg", write_neg);
  table.add("abs", same_as("Abs"));
  table.add("sign", write_sign);
  table.add("reciprocal", same_as("Reciprocal"));
  table.add("maximum", extreme("Max", "Or", greater));
  table.add("minimum", extreme("Min", "And", less));
  table.add({"clamp", "hardtanh"}, write_clamp);
  table.add("floor", same_as("Floor"));
  table.add("ceil", same_as("Ceil"));
  table.add("round", same_as("Round"));
  table.add("trunc",
            [](const Call& call) { return where(less(call.input(), 0), ceil(call.input()), floor(call.input())); });

  table.add("equal", same_as("Equal"));
  table.add("not_equal", [](const Call& call) { return logical_not(equal(call.input(0), call.input(1))); });
  table.add("less", comparison("Less"));
  table.add("less_equal", comparison("LessOrEqual"));
  table.add("greater", comparison("Greater"));
  table.add("greater_equal", comparison("GreaterOrEqual"));
  table.add("is_nan", write_is_nan);
  table.add("sign_bit", write_sign_bit);
  table.add("logical_and", same_as("And"));
  table.add("logical_or", same_as("Or"));
  table.add("logical_xor", same_as("Xor"));
  table.add("logical_not", same_as("Not"));
  table.add("where", write_where);

  table.add("bitwise_and", bitwise("BitwiseAnd", "And"));
  table.add("bitwise_or", bitwise("BitwiseOr", "Or"));
  table.add("bitwise_xor", bitwise("BitwiseXor", "Xor"));
  table.add("bitwise_not",
            [](const Call& call) { return is_bool(call) ? logical_not(call.input()) : -1 - call.input(); });
  table.add("shift_left", write_shift_left);
  table.add("shift_right", write_shift_right);
  table.add("gcd", write_gcd);
}

const RuleGroup kArithmetic(add_arithmetic);

}  // namespace
}  // namespace lockstep::writer

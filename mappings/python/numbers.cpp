#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <numeric>

#include "core/sizes/expr_node.h"
#include "mappings/elements.h"
#include "mappings/python/builtins.h"
#include "ops/build.h"

namespace lockstep {
namespace {

using Type = Expr::Type;

const Expr& operand(Call& call, size_t position = 0) { return call.argument_at(position).number(); }

/// For the functions that expressions lack.
double fixed_real(Call& call, size_t position = 0) {
  call.argument_at(position);
  return call.real(call.arguments()[position].name);
}

Mapping unary(Expr (*function)(const Expr&)) {
  return [function](Call& call) { return function(operand(call)); };
}

Mapping binary(Expr (*function)(const Expr&, const Expr&)) {
  return [function](Call& call) { return function(operand(call), operand(call, 1)); };
}

Mapping real_function(RealFunction function) {
  return [function](Call& call) { return apply(function, operand(call)); };
}

Mapping rounding_to_int(RealFunction function) {
  return [function](Call& call) { return to_int(apply(function, operand(call))); };
}

bool depends_on_data(const Call& call) {
  return std::ranges::any_of(call.arguments(), [](const Call::Argument& x) { return !x.value.number().example(); });
}

/// The operator of the same name on float64 tensors, for numbers that only a run knows.
Expr through_tensors(Call& call) {
  std::vector<std::pair<std::string, SourceValue>> operands;
  for (size_t i = 0; i < call.arguments().size(); ++i)
    operands.emplace_back(i == 0 ? "self" : "other", ops::scalar(call.graph(), operand(call, i), DType::F64));
  return element_of(call.invoke(call.op(), operands).value());
}

Mapping fixed_function(double (*function)(double)) {
  return [function](Call& call) { return depends_on_data(call) ? through_tensors(call) : function(fixed_real(call)); };
}

Mapping fixed_binary_function(double (*function)(double, double)) {
  return [function](Call& call) {
    return depends_on_data(call) ? through_tensors(call) : function(fixed_real(call), fixed_real(call, 1));
  };
}

/// Compares each of the numbers that branches have left, so that `(3 if c else 0) > 0` is `c` itself.
Expr compare_choices(Expr (*function)(const Expr&, const Expr&), const Expr& a, const Expr& b, int depth = 0) {
  constexpr int kDeepestChoice = 8;
  if (!has_op(a, ExprOp::Choose) || !b.is_constant() || depth == kDeepestChoice) return function(a, b);
  const std::vector<Expr>& parts = a.node()->operands;
  return choose(parts[0], compare_choices(function, parts[1], b, depth + 1),
                compare_choices(function, parts[2], b, depth + 1));
}

Expr are_equal(Call& call) {
  const SourceValue& a = call.argument_at(0);
  const SourceValue& b = call.argument_at(1);
  return a.is_number() && b.is_number() ? compare_choices(eq, a.number(), b.number()) : equality(a, b);
}

Mapping comparison(Expr (*function)(const Expr&, const Expr&)) {
  return [function](Call& call) {
    if (!call.argument_at(0).is_text()) return compare_choices(function, operand(call), operand(call, 1));
    return function(call.argument_at(0).text().compare(call.argument_at(1).text()), 0);
  };
}

/// Logic on bools, which may stay symbolic, and bits on ints, which may not.
Mapping bitwise(Expr (*logic)(const Expr&, const Expr&), int64_t (*bits)(int64_t, int64_t)) {
  return [=](Call& call) -> Expr {
    if (operand(call).type() == Type::Bool) return logic(operand(call), operand(call, 1));
    return bits(fixed_integer(call, 0), fixed_integer(call, 1));
  };
}

SourceValue add(Call& call) {
  const SourceValue& a = call.argument_at(0);
  const SourceValue& b = call.argument_at(1);
  if (a.is_text()) return a.text() + b.text();
  if (!a.is_sequence()) return a.number() + b.number();
  const SourceValues more = b.items();
  const SourceValue joined = call.op().ends_with('_') ? a : SourceValue::list(a.items());
  joined.items().insert(joined.items().end(), more.begin(), more.end());
  return joined;
}

SourceValue multiply(Call& call) {
  const size_t list_place = call.argument_at(1).is_sequence() ? 1 : 0;
  const SourceValue& list = call.argument_at(list_place);
  if (!list.is_sequence()) return operand(call) * operand(call, 1);
  constexpr int64_t kLongestList = 10'000'000;
  const int64_t times = list.items().empty() ? 0 : fixed_integer(call, 1 - list_place);
  call.argument_at(1 - list_place);
  if (times > 0 && times > kLongestList / std::ssize(list.items())) {
    throw Error::bad_input("a list repeated {} times passes the limit of {} items", times, kLongestList);
  }
  SourceValues items;
  for (int64_t i = 0; i < times; ++i) items.insert(items.end(), list.items().begin(), list.items().end());
  if (!call.op().ends_with('_')) return SourceValue::list(items);
  list.items() = items;
  return list;
}

/// TorchScript's `**` gives a float, but in the one overload that is named for giving an int.
Expr raise(Call& call) {
  const Expr& base = operand(call);
  return power(call.overload() == "int_to_int" ? base : to_real(base), operand(call, 1));
}

Expr logarithm(Call& call) {
  const Expr natural = apply(RealFunction::Log, operand(call));
  return call.arguments().size() == 1 ? natural : true_div(natural, apply(RealFunction::Log, operand(call, 1)));
}

Mapping extremum(Expr (*better)(const Expr&, const Expr&)) {
  return [better](Call& call) -> SourceValue {
    if (call.arguments().size() == 2 && call.argument_at(0).is_sequence()) {
      throw Error::unsupported("comparing lists by order is not supported");
    }
    if (call.arguments().size() == 2) return better(operand(call), operand(call, 1));
    const SourceValues& items = call.argument_at(0).items();
    if (items.empty()) throw Error::bad_input("{} got an empty list", call.op());
    Expr best = items.front().number();
    for (const SourceValue& item : items) best = better(best, item.number());
    return best.type() == Type::Int && items.front().number().type() == Type::Bool ? to_bool(best) : best;
  };
}

Mapping fold(const Expr& start, Expr (*step)(const Expr&, const Expr&)) {
  return [=](Call& call) {
    Expr total = start;
    for (const SourceValue& item : call.argument_at(0).items()) total = step(total, item.number());
    return total;
  };
}

Expr parsed_or_converted(Call& call, Expr (*convert)(const Expr&)) {
  if (!call.argument_at(0).is_text()) return convert(operand(call));
  const std::string& text = call.argument_at(0).text();
  char* end = nullptr;
  const Expr number =
      convert == to_real ? Expr(std::strtod(text.c_str(), &end)) : Expr(std::strtoll(text.c_str(), &end, 10));
  if (text.empty() || *end != '\0') throw Error::bad_input("'{}' is not a number", text);
  return number;
}

Expr range_length(Call& call) {
  const Expr& step = operand(call, 2);
  ops::check_that(call.graph(), ne(step, 0), "the step of a range must not be zero");
  return max_of(ceil_div(operand(call, 1) - operand(call), step), 0);
}

Expr is_infinite(const Expr& a) { return eq(abs_of(to_real(a)), std::numeric_limits<double>::infinity()); }

void add_arithmetic(MappingTable& table) {
  table.add("aten::add", add);
  table.add("aten::mul", multiply);
  table.add("aten::sub", binary([](const Expr& a, const Expr& b) { return a - b; }));
  table.add("aten::div", binary(true_div));
  table.add("aten::floordiv", binary(floor_div));
  table.add("aten::remainder", binary(mod));
  table.add("aten::fmod", binary([](const Expr& a, const Expr& b) { return to_real(a - trunc_div(a, b) * b); }));
  table.add("aten::divmod", [](Call& call) {
    return SourceValue::tuple({floor_div(operand(call), operand(call, 1)), mod(operand(call), operand(call, 1))});
  });
  table.add("aten::pow", raise);
  table.add("aten::neg", unary([](const Expr& a) { return -a; }));
  table.add("prim::abs", unary(abs_of));
  table.add("aten::fabs", unary([](const Expr& a) { return abs_of(to_real(a)); }));
  table.add("prim::min", extremum(min_of));
  table.add("prim::max", extremum(max_of));
  table.add("aten::sum", fold(0, [](const Expr& a, const Expr& b) { return a + b; }));
  table.add("aten::gcd", [](Call& call) { return std::gcd(fixed_integer(call, 0), fixed_integer(call, 1)); });
  table.add("aten::__lshift__", binary([](const Expr& a, const Expr& b) { return a * power(2, b); }));
  table.add("aten::__rshift__", binary([](const Expr& a, const Expr& b) { return floor_div(a, power(2, b)); }));
  table.add("aten::__round_to_zero_floordiv", binary(trunc_div));
  table.add("aten::__range_length", range_length);
  table.add("aten::__derive_index", [](Call& call) { return operand(call, 1) + operand(call) * operand(call, 2); });
}

void add_logic(MappingTable& table) {
  const auto both = [](const Expr& a, const Expr& b) { return a && b; };
  const auto either = [](const Expr& a, const Expr& b) { return a || b; };
  table.add("aten::eq", are_equal);
  table.add("aten::ne", [](Call& call) { return !are_equal(call); });
  table.add("aten::lt", comparison(lt));
  table.add("aten::le", comparison(le));
  table.add("aten::gt", comparison(gt));
  table.add("aten::ge", comparison(ge));
  table.add("aten::__not__", unary([](const Expr& a) { return !a; }));
  table.add("aten::__and__", bitwise(both, [](int64_t a, int64_t b) { return a & b; }));
  table.add("aten::__or__", bitwise(either, [](int64_t a, int64_t b) { return a | b; }));
  table.add("aten::__xor__", bitwise(ne, [](int64_t a, int64_t b) { return a ^ b; }));
  table.add("aten::all", fold(true, both));
  table.add("aten::any", fold(false, either));
  table.add("aten::isnan", unary([](const Expr& a) { return ne(a, a); }));
  table.add("aten::isinf", unary(is_infinite));
  table.add("aten::isfinite", unary([](const Expr& a) { return eq(a, a) && !is_infinite(a); }));
}

void add_functions(MappingTable& table) {
  table.add("aten::floor", rounding_to_int(RealFunction::Floor));
  table.add("aten::ceil", rounding_to_int(RealFunction::Ceil));
  table.add("aten::round", real_function(RealFunction::Round));
  table.add("aten::sqrt", real_function(RealFunction::Sqrt));
  table.add("aten::exp", real_function(RealFunction::Exp));
  table.add("aten::log", logarithm);
  table.add("aten::log10", real_function(RealFunction::Log10));
  table.add("aten::sin", real_function(RealFunction::Sin));
  table.add("aten::cos", real_function(RealFunction::Cos));
  table.add("aten::tanh", real_function(RealFunction::Tanh));
  table.add("aten::radians", unary([](const Expr& a) { return a * (std::numbers::pi / 180); }));
  table.add("aten::degrees", unary([](const Expr& a) { return a * (180 / std::numbers::pi); }));
  const std::pair<std::string_view, double (*)(double)> fixed_functions[] = {
      {"tan", std::tan},   {"asin", std::asin},   {"acos", std::acos},   {"atan", std::atan},     {"sinh", std::sinh},
      {"cosh", std::cosh}, {"asinh", std::asinh}, {"acosh", std::acosh}, {"atanh", std::atanh},   {"erf", std::erf},
      {"erfc", std::erfc}, {"expm1", std::expm1}, {"log1p", std::log1p}, {"lgamma", std::lgamma},
  };
  for (const auto& [name, function] : fixed_functions)
    table.add(format_text("aten::{}", name), fixed_function(function));
  table.add("aten::atan2", fixed_binary_function(std::atan2));
  table.add("aten::copysign", fixed_binary_function(std::copysign));
  table.add("aten::gamma", [](Call& call) { return std::tgamma(fixed_real(call)); });
}

}  // namespace

void add_number_builtins(MappingTable& table) {
  add_arithmetic(table);
  add_logic(table);
  add_functions(table);
  table.add("aten::Int", [](Call& call) { return parsed_or_converted(call, to_int); });
  table.add("aten::Float", [](Call& call) { return parsed_or_converted(call, to_real); });
  table.add("aten::Bool", unary([](const Expr& a) { return a.type() == Type::Bool ? a : compare_choices(ne, a, 0); }));
  table.add("aten::Complex", [](Call& call) {
    return std::complex(fixed_real(call), call.arguments().size() == 2 ? fixed_real(call, 1) : 0.0);
  });
}

}  // namespace lockstep

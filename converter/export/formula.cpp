#include "converter/export/formula.h"

#include <cctype>
#include <charconv>
#include <map>
#include <vector>

#include "core/error.h"
#include "mappings/layout.h"

namespace lockstep::exported {
namespace {

constexpr int kDeepestNesting = 200;

using Unary = Expr (*)(const Expr&);
using Binary = Expr (*)(const Expr&, const Expr&);

Expr sum(const Expr& a, const Expr& b) { return a + b; }
Expr difference(const Expr& a, const Expr& b) { return a - b; }
Expr times(const Expr& a, const Expr& b) { return a * b; }
Expr both(const Expr& a, const Expr& b) { return a && b; }
Expr either(const Expr& a, const Expr& b) { return a || b; }

struct Infix {
  std::string_view token;
  int precedence;
  Binary apply;
};

constexpr int kComparison = 3;
constexpr int kPower = 6;

/// A token comes before any that it starts with.
constexpr Infix kInfixes[] = {
    {"or", 1, either},       {"and", 2, both},        {"==", kComparison, eq}, {"!=", kComparison, ne},
    {"<=", kComparison, le}, {">=", kComparison, ge}, {"<", kComparison, lt},  {">", kComparison, gt},
    {"+", 4, sum},           {"-", 4, difference},    {"**", kPower, power},   {"*", 5, times},
    {"//", 5, floor_div},    {"/", 5, true_div},      {"%", 5, mod},
};

const std::map<std::string_view, Unary>& unary_functions() {
  const Unary floor = [](const Expr& a) { return to_int(apply(RealFunction::Floor, a)); };
  const Unary ceil = [](const Expr& a) { return to_int(apply(RealFunction::Ceil, a)); };
  const Unary root = [](const Expr& a) { return apply(RealFunction::Sqrt, a); };
  static const std::map<std::string_view, Unary> kFunctions = {
      {"Integer", to_int},
      {"int", to_int},
      {"math.trunc", to_int},
      {"TruncToInt", to_int},
      {"float", to_real},
      {"torch.sym_float", to_real},
      {"ToFloat", to_real},
      {"abs", abs_of},
      {"math.floor", floor},
      {"FloorToInt", floor},
      {"math.ceil", ceil},
      {"CeilToInt", ceil},
      {"math.sqrt", root},
      {"torch._sym_sqrt", root},
      {"round", [](const Expr& a) { return to_int(apply(RealFunction::Round, a)); }},
  };
  return kFunctions;
}

/// Each is folded over any number of arguments.
const std::map<std::string_view, Binary>& binary_functions() {
  static const std::map<std::string_view, Binary> kFunctions = {
      {"Add", sum},
      {"Mul", times},
      {"Pow", power},
      {"FloorDiv", floor_div},
      {"Mod", mod},
      {"PythonMod", mod},
      {"Max", max_of},
      {"max", max_of},
      {"torch.sym_max", max_of},
      {"Min", min_of},
      {"min", min_of},
      {"torch.sym_min", min_of},
  };
  return kFunctions;
}

class Parser {
 public:
  Parser(std::string_view text, const FormulaNames& names) : rest_(text), names_(names) {}

  Expr parse() {
    const Expr formula = expression(0, 0);
    skip_spaces();
    require(rest_.empty());
    return formula;
  }

 private:
  void require(bool holds) const {
    if (!holds) throw Error::unsupported("a formula is not understood at '{}'", rest_);
  }

  template <typename T>
  T known(const std::optional<T>& found) const {
    require(found.has_value());
    return *found;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool next_is(std::string_view token) {
    skip_spaces();
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!next_is(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string take(size_t length) {
    require(length <= rest_.size());
    const std::string taken(rest_.substr(0, length));
    rest_.remove_prefix(length);
    return taken;
  }

  std::string word(bool dotted) {
    skip_spaces();
    size_t length = 0;
    const auto belongs = [&](char c) {
      return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || (dotted && c == '.');
    };
    while (length < rest_.size() && belongs(rest_[length])) ++length;
    require(length > 0);
    return take(length);
  }

  std::string quoted() {
    require(accept("'"));
    const std::string text = take(rest_.find('\''));
    take(1);
    return text;
  }

  Expr number() {
    const char* const end = rest_.data() + rest_.size();
    int64_t integer = 0;
    double real = 0;
    const auto as_integer = std::from_chars(rest_.data(), end, integer);
    const auto as_real = std::from_chars(rest_.data(), end, real);
    require(as_real.ec == std::errc());
    take(as_real.ptr - rest_.data());
    return as_integer.ec == std::errc() && as_integer.ptr == as_real.ptr ? Expr(integer) : Expr(real);
  }

  Expr expression(int precedence, int depth) {
    require(depth < kDeepestNesting);
    Expr left = operand(depth);
    std::optional<Expr> compared;
    while (const Infix* infix = next_infix(precedence)) {
      accept(infix->token);
      const Expr right = expression(infix->precedence - (infix->precedence == kPower ? 1 : 0), ++depth);
      // In Python, a < b < c compares b twice.
      const bool compares = infix->precedence == kComparison;
      left = compares && compared ? left && infix->apply(*compared, right) : infix->apply(left, right);
      compared = compares ? std::optional(right) : std::nullopt;
    }
    return left;
  }

  const Infix* next_infix(int above) {
    for (const Infix& infix : kInfixes) {
      if (next_is(infix.token)) return infix.precedence > above ? &infix : nullptr;
    }
    return nullptr;
  }

  Expr operand(int depth) {
    if (accept("-")) return -expression(kPower - 1, depth + 1);
    if (accept("(")) {
      const Expr inner = expression(0, depth + 1);
      require(accept(")"));
      return inner;
    }
    if (!rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_.front())) != 0) return number();
    const std::string name = word(true);
    if (name == "not") return !expression(kComparison - 1, depth + 1);
    if (name == "True" || name == "False") return name == "True";
    if (name == "L") return input_fact();
    if (!accept("(")) return known(names_.symbol(name));
    if (name != "Symbol") return call(name, depth);
    const std::string symbol = quoted();
    take(rest_.find(')'));
    take(1);
    return known(names_.symbol(symbol));
  }

  Expr call(const std::string& name, int depth) {
    Expr result = expression(0, depth + 1);
    if (unary_functions().contains(name)) {
      result = unary_functions().at(name)(result);
    } else {
      require(binary_functions().contains(name));
      while (accept(",")) result = binary_functions().at(name)(result, expression(0, ++depth));
    }
    require(accept(")"));
    return result;
  }

  /// The rest of `L['x'][0].size()[1]`. Inputs are always contiguous.
  Expr input_fact() {
    std::vector<std::string> steps;
    while (true) {
      if (accept("[")) {
        steps.push_back(next_is("'") ? quoted() : word(false));
        require(accept("]"));
        continue;
      }
      require(accept("."));
      const std::string name = word(false);
      if (accept("()")) return fact(name, known(names_.input(join(steps, "."))));
      steps.push_back(name);
    }
  }

  Expr fact(const std::string& name, const Shape& shape) {
    if (name == "storage_offset") return 0;
    require((name == "size" || name == "stride") && accept("["));
    const int64_t axis = normalize_axis(number().integer(), std::ssize(shape));
    require(accept("]"));
    return name == "size" ? shape[axis] : dense_layout(shape).strides[axis];
  }

  std::string_view rest_;
  const FormulaNames& names_;
};

}  // namespace

std::optional<Expr> parse_formula(std::string_view text, const FormulaNames& names) {
  try {
    return Parser(text, names).parse();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace lockstep::exported

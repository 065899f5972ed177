#include "mappings/elements.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "ops/build.h"
#include "ops/structure/ops.h"
#include "runtime/execution/interpreter.h"

namespace lockstep {
namespace {

using Elements = std::vector<Expr>;

/// Larger tensors are data, not sizes.
constexpr int64_t kMostSymbolicElements = 256;
constexpr int kDeepestChain = 256;

Elements elements_in(const Tensor& tensor) {
  if (is_floating(tensor.dtype())) {
    const std::vector<double> reals = tensor.reals();
    return {reals.begin(), reals.end()};
  }
  Elements elements;
  for (const int64_t number : tensor.integers()) {
    elements.push_back(tensor.dtype() == DType::Bool ? Expr(number != 0) : Expr(number));
  }
  return elements;
}

Tensor tensor_of(const Elements& elements, const TensorType& type) {
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for (const Expr& element : elements) {
    is_floating(type.dtype) ? reals.push_back(element.real()) : integers.push_back(element.integer());
  }
  return is_floating(type.dtype) ? Tensor::from_reals(type.dtype, to_dims(type.shape), reals)
                                 : Tensor::from_integers(type.dtype, to_dims(type.shape), integers);
}

/// `number` as an element of that dtype; nothing where an expression cannot round or wrap as the dtype does.
std::optional<Expr> as_element(const Expr& number, DType dtype) {
  if (dtype == DType::Bool) return to_bool(number);
  if (dtype == DType::F64) return to_real(number);
  if (dtype == DType::F32) return apply(RealFunction::Float32, number);
  if (dtype == DType::I64) return to_int(number);
  if (number.is_constant()) {
    const Tensor wide = tensor_of({number}, {number.type() == Expr::Type::Real ? DType::F64 : DType::I64, {}});
    return elements_in(wide.to(dtype)).front();
  }
  if (dtype != DType::I32) return std::nullopt;
  constexpr int64_t kHalfRange = int64_t{1} << 31;
  const Expr whole = to_int(number);
  // A size that passes 32 bits would break the source model too, so only numbers from data are wrapped.
  return whole.example() ? whole : mod(whole + kHalfRange, 2 * kHalfRange) - kHalfRange;
}

Expr quotient(const Expr& a, const Expr& b) { return a.type() == Expr::Type::Real ? true_div(a, b) : trunc_div(a, b); }

Expr rounded(RealFunction function, const Expr& a) { return a.type() == Expr::Type::Real ? apply(function, a) : a; }

using Formula = Expr (*)(const Elements&);

const std::map<std::string_view, Formula>& formulas() {
  using E = const Elements&;
  static const std::map<std::string_view, Formula> kFormulas = {
      {"cast", [](E x) { return x[0]; }},
      {"add", [](E x) { return x[0] + x[1]; }},
      {"sub", [](E x) { return x[0] - x[1]; }},
      {"mul", [](E x) { return x[0] * x[1]; }},
      {"div", [](E x) { return quotient(x[0], x[1]); }},
      {"floor_divide", [](E x) { return floor_div(x[0], x[1]); }},
      {"remainder", [](E x) { return mod(x[0], x[1]); }},
      {"fmod", [](E x) { return x[0] - trunc_div(x[0], x[1]) * x[1]; }},
      {"pow", [](E x) { return power(x[0], x[1]); }},
      {"neg", [](E x) { return -x[0]; }},
      {"abs", [](E x) { return abs_of(x[0]); }},
      {"reciprocal", [](E x) { return true_div(1, x[0]); }},
      {"maximum", [](E x) { return max_of(x[0], x[1]); }},
      {"minimum", [](E x) { return min_of(x[0], x[1]); }},
      {"clamp", [](E x) { return min_of(max_of(x[0], x[1]), x[2]); }},
      {"relu", [](E x) { return max_of(x[0], 0); }},
      {"floor", [](E x) { return rounded(RealFunction::Floor, x[0]); }},
      {"ceil", [](E x) { return rounded(RealFunction::Ceil, x[0]); }},
      {"round", [](E x) { return rounded(RealFunction::Round, x[0]); }},
      {"trunc", [](E x) { return trunc_div(x[0], 1); }},
      {"sqrt", [](E x) { return apply(RealFunction::Sqrt, x[0]); }},
      {"equal", [](E x) { return eq(x[0], x[1]); }},
      {"not_equal", [](E x) { return ne(x[0], x[1]); }},
      {"less", [](E x) { return lt(x[0], x[1]); }},
      {"less_equal", [](E x) { return le(x[0], x[1]); }},
      {"greater", [](E x) { return gt(x[0], x[1]); }},
      {"greater_equal", [](E x) { return ge(x[0], x[1]); }},
      {"logical_and", [](E x) { return x[0] && x[1]; }},
      {"logical_or", [](E x) { return x[0] || x[1]; }},
      {"logical_xor", [](E x) { return ne(to_bool(x[0]), to_bool(x[1])); }},
      {"logical_not", [](E x) { return !x[0]; }},
      {"where", [](E x) { return choose(x[0], x[1], x[2]); }},
  };
  return kFormulas;
}

/// How many leading inputs an op only moves elements of; the others are indices. Zero for any other op.
size_t moved_input_count(const Node& node) {
  for (const std::string_view name :
       {"reshape", "detach", "redirect", "broadcast", "permute", "slice", "take", "gather"}) {
    if (node.is(name)) return 1;
  }
  return node.is("concat") || node.is("splice") || node.is("pad") ? node.inputs().size() : 0;
}

bool all_constant(const std::vector<Expr>& numbers) { return is_constant(numbers); }

/// Runs a node's op on other tensors.
Tensor run_on(const Node& node, const std::vector<Tensor>& tensors, int output = 0) {
  Graph scratch;
  Values inputs;
  for (const Tensor& tensor : tensors) inputs.push_back(tensor ? scratch.constant(tensor) : Value());
  return evaluate_constant(scratch.add(node.op(), inputs, node.attributes()).output(output));
}

Tensor positions(const Dims& dims, int64_t first) {
  return Tensor::from_integers(DType::I64, dims, axis_range(first, first + element_count(dims)));
}

Elements picked(const Elements& pool, const Tensor& places) {
  Elements elements;
  for (const int64_t place : places.integers()) elements.push_back(pool[place]);
  return elements;
}

class ElementFinder {
 public:
  const std::optional<Elements>& find(Value x, int depth = 0) {
    if (const auto seen = found_.find(x.id()); seen != found_.end()) return seen->second;
    return found_[x.id()] = compute(x, depth);
  }

 private:
  std::optional<Elements> compute(Value x, int depth) {
    if (is_complex(x.dtype()) || !is_constant(x.shape())) return std::nullopt;
    if (x.constant()) return elements_in(x.constant());
    const Node* node = x.producer();
    if (node == nullptr || node->op().control || node->op().family == "random" || depth > kDeepestChain) {
      return std::nullopt;
    }
    if (node->is("literal")) return converted(ops::LiteralAttributes::of(*node).values, x.dtype());
    if (!is_small(*node)) {
      const Tensor constant = evaluate_constant(x);
      return constant ? std::optional(elements_in(constant)) : std::nullopt;
    }
    std::vector<Elements> inputs;
    for (const Value input : node->inputs()) {
      if (input && !find(input, depth + 1)) return std::nullopt;
      inputs.push_back(input ? *find(input) : Elements());
    }
    if (std::all_of(inputs.begin(), inputs.end(), all_constant)) return evaluated(*node, inputs, x.output_index());
    if (moved_input_count(*node) > 0) return moved(*node, inputs);
    if (const auto formula = formulas().find(node->op().name); formula != formulas().end()) {
      return converted(mapped(*node, inputs, formula->second), x.dtype());
    }
    return reduced(*node, inputs.front());
  }

  static bool is_small(const Node& node) {
    const auto small = [](Value value) {
      return !value || (is_constant(value.shape()) && element_count(value.dims()) <= kMostSymbolicElements &&
                        !is_complex(value.dtype()));
    };
    const auto fixed = [](const Attribute& attribute) { return all_constant(attribute.items); };
    return std::all_of(node.inputs().begin(), node.inputs().end(), small) && small(node.output()) &&
           std::all_of(node.attributes().begin(), node.attributes().end(), fixed);
  }

  static std::optional<Elements> converted(Elements numbers, DType dtype) {
    for (Expr& number : numbers) {
      const std::optional<Expr> element = as_element(number, dtype);
      if (!element) return std::nullopt;
      number = *element;
    }
    return numbers;
  }

  static Elements evaluated(const Node& node, const std::vector<Elements>& inputs, int output) {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < inputs.size(); ++i) {
      tensors.push_back(node.input(i) ? tensor_of(inputs[i], node.input(i).type()) : Tensor());
    }
    return elements_in(run_on(node, tensors, output));
  }

  /// Runs the op on the elements' positions, to see where each goes.
  static std::optional<Elements> moved(const Node& node, const std::vector<Elements>& inputs) {
    Elements pool;
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i < moved_input_count(node)) {
        tensors.push_back(positions(node.input(i).dims(), static_cast<int64_t>(pool.size())));
        pool.insert(pool.end(), inputs[i].begin(), inputs[i].end());
      } else if (all_constant(inputs[i])) {
        tensors.push_back(tensor_of(inputs[i], node.input(i).type()));
      } else {
        return std::nullopt;
      }
    }
    return picked(pool, run_on(node, tensors));
  }

  static Elements mapped(const Node& node, const std::vector<Elements>& inputs, Formula formula) {
    std::vector<Elements> operands(element_count(node.output().dims()));
    for (size_t i = 0; i < inputs.size(); ++i) {
      Graph scratch;
      const Value places = scratch.constant(positions(node.input(i).dims(), 0));
      const Elements spread = picked(inputs[i], evaluate_constant(ops::broadcast_to(places, node.output().shape())));
      for (size_t place = 0; place < operands.size(); ++place) operands[place].push_back(spread[place]);
    }
    Elements results;
    for (const Elements& row : operands) results.push_back(formula(row));
    return results;
  }

  /// Reductions of whole integer or bool tensors, such as the product of a shape.
  static std::optional<Elements> reduced(const Node& node, const Elements& input) {
    static const std::map<std::string_view, std::string_view> kSteps = {
        {"sum", "add"}, {"prod", "mul"}, {"max", "maximum"}, {"min", "minimum"}};
    const auto step = kSteps.find(node.op().name);
    if (step == kSteps.end() || !product(node.output().shape()).is(1)) return std::nullopt;
    if (is_floating(node.output().dtype()) && input.size() > 2) return std::nullopt;
    Expr total = input.front();
    for (size_t i = 1; i < input.size(); ++i) total = formulas().at(step->second)({total, input[i]});
    return converted({total}, node.output().dtype());
  }

  std::map<int, std::optional<Elements>> found_;
};

Elements read_elements(Value x, Expr (*read)(Value)) {
  if (is_complex(x.dtype())) throw Error::unsupported("complex tensors cannot be turned into numbers");
  if (std::optional<Elements> known = known_elements(x)) return *std::move(known);
  const int64_t count = ops::fix_size(x.graph(), product(x.shape()), "it turns a tensor into a list of numbers");
  const Value flat = ops::reshaped(x, {count});
  Elements elements;
  for (int64_t i = 0; i < count; ++i) {
    elements.push_back(read(count == 1 ? x : ops::selected(flat, 0, i)));
  }
  return elements;
}

}  // namespace

std::optional<std::vector<Expr>> known_elements(Value x) { return ElementFinder().find(x); }

std::vector<Expr> elements_of(Value x) { return read_elements(x, ops::read_number); }

std::vector<Expr> sizes_of(Value x) {
  return read_elements(x, [](Value element) { return ops::read_size(ops::to_dtype(element, DType::I64), "size"); });
}

Expr element_of(Value x) {
  ops::check_that(x.graph(), eq(product(x.shape()), 1),
                  format_text("only a tensor with one element can be used as a number, and this is {}", x));
  return elements_of(ops::reshaped(x, {})).front();
}

}  // namespace lockstep

#include "runtime/execution/run_checks.h"

#include <algorithm>

#include "core/sizes/expr_node.h"
#include "ops/structure/ops.h"

namespace lockstep {
namespace {

/// "batch = 3, seq = 7"
std::string values_in(const Expr& expr, const Bindings& bindings) {
  std::vector<std::string> values;
  for (const Expr& symbol : symbols_in(expr))
    values.push_back(format_text("{} = {}", symbol, bindings.substitute(symbol)));
  std::sort(values.begin(), values.end());
  return printable(join(values, ", "));
}

struct Argument {
  std::string_view kind;
  std::string_view name;
  const TensorType& type;
  const Tensor& tensor;

  std::string description() const { return format_text("the {} '{}'", kind, printable(name)); }

  Error misfit(std::string_view problem) const {
    return Error::bad_input("{} is {}, but the model takes {}: {}", description(), tensor, printable(to_string(type)),
                            problem);
  }

  void bind_sizes(Bindings& bindings) const {
    if (!tensor) throw Error::bad_input("{} is missing", description());
    if (tensor.dtype() != type.dtype) throw misfit("the dtype differs");
    if (tensor.rank() != type.rank()) throw misfit("the rank differs");
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      const std::string* symbol = type.shape[axis].symbol_name();
      if (symbol != nullptr && bindings.find(*symbol) == nullptr) bindings.set(*symbol, tensor.dim(axis));
    }
  }

  void check_sizes(const Bindings& bindings) const {
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      const Expr& size = type.shape[axis];
      if (bindings.substitute(size).is(tensor.dim(axis))) continue;
      if (!size.is_constant()) {
        throw misfit(format_text("the size of axis {} does not agree with {}", axis, values_in(size, bindings)));
      }
      throw misfit(format_text("the size of axis {} was fixed at conversion", axis))
          .add_line("To let a size vary, convert with a name for it, as in f32[batch=2,3].");
    }
  }
};

void check_counts(const Model& model, const std::vector<Tensor>& inputs, const std::vector<Tensor>& state) {
  if (inputs.size() != model.inputs.size()) {
    std::vector<std::string> names;
    for (const ModelInput& input : model.inputs) names.push_back(printable(input.name));
    throw Error::bad_input("the model takes {} ({}), but got {}", count_of(std::ssize(names), "input"),
                           join(names, ", "), inputs.size());
  }
  if (!state.empty() && state.size() != model.state.size()) {
    throw Error::bad_input("the model has {}, but got {}", count_of(std::ssize(model.state), "state tensor"),
                           state.size());
  }
}

}  // namespace

std::vector<Tensor> bind_arguments(const Model& model, const std::vector<Tensor>& inputs,
                                   const std::vector<Tensor>& state, Bindings& bindings) {
  check_counts(model, inputs, state);
  std::vector<Tensor> tensors = inputs;
  for (size_t i = 0; i < model.state.size(); ++i) tensors.push_back(state.empty() ? model.state[i].initial : state[i]);

  std::vector<Argument> arguments;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const bool is_input = i < inputs.size();
    const std::string& name = is_input ? model.inputs[i].name : model.state[i - inputs.size()].name;
    arguments.push_back({is_input ? "input" : "state", name, model.graph->main().parameters.at(i).type(), tensors[i]});
  }
  for (const Argument& argument : arguments) argument.bind_sizes(bindings);
  for (const Argument& argument : arguments) argument.check_sizes(bindings);
  return tensors;
}

RunResult split_results(const Model& model, const std::vector<Tensor>& results) {
  const auto state = results.begin() + std::ssize(model.outputs);
  const auto written = results.end() - std::ssize(model.written);
  return {{results.begin(), state}, {state, written}, {written, results.end()}};
}

SizeBinders::SizeBinders(const Graph& graph) { scan(graph.main(), {}); }

void SizeBinders::note(const Values& values, std::set<std::string>& defined) {
  for (const Value value : values) {
    for (int64_t axis = 0; axis < value.rank(); ++axis) {
      const std::string* symbol = value.size(axis).symbol_name();
      if (symbol != nullptr && defined.insert(*symbol).second) binders_.emplace(value.id(), axis);
    }
  }
}

void SizeBinders::scan(const Block& block, std::set<std::string> defined) {
  note(block.parameters, defined);
  for (const Node* node : block.nodes) {
    if (node->is("bind")) defined.insert(*ops::BindAttributes::of(*node).symbol.symbol_name());
    for (const Block* body : node->bodies()) scan(*body, defined);
    if (!node->bodies().empty()) note(node->outputs(), defined);
  }
}

void SizeBinders::bind(Value value, const Dims& dims, Bindings& bindings) const {
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    if (binders_.contains({value.id(), axis})) bindings.set(*value.size(axis).symbol_name(), dims.at(axis));
  }
  if (!identical(bindings.substitute(value.shape()), to_shape(dims))) {
    throw Error::broken_guard("a variable of a loop or a branch has the shape {}, but the conversion relies on {}",
                              dims, bindings.substitute(value.shape()));
  }
}

void bind_number(const Node& node, const Tensor& tensor, Bindings& bindings) {
  if (tensor.count() != 1) throw Error::bad_input("a number is read from {}, which does not have one element", tensor);
  const Expr symbol = ops::BindAttributes::of(node).symbol;
  const Expr number = symbol.type() == Expr::Type::Real  ? Expr(tensor.reals()[0])
                      : symbol.type() == Expr::Type::Int ? Expr(tensor.integers()[0])
                                                         : Expr(is_true(tensor));
  const Interval allowed = interval_of(symbol);
  if (symbol.type() == Expr::Type::Int && (number.integer() < allowed.low || number.integer() > allowed.high)) {
    throw Error::bad_input("a size that is read from the data is {}, which is out of range", number);
  }
  bindings.set(*symbol.symbol_name(), number);
}

void check_condition(const Node& node, const Bindings& bindings) {
  const auto [condition, message, guard] = ops::CheckAttributes::of(node);
  if (bindings.substitute(condition).truth()) return;
  const std::string values = values_in(condition, bindings);
  if (!guard) throw Error::bad_input(values.empty() ? "{}" : "{} (here {})", printable(message), values);
  throw Error::broken_guard("this run breaks a guard: the model was converted for {}, but here {}",
                            printable(to_string(condition)), values)
      .add_line(format_text("The conversion relies on this because {}.", printable(message)))
      .add_line("Convert it again with an example at these sizes.");
}

void check_elements(const Node& node, const Tensor& holds) {
  const uint8_t* first = holds.data<uint8_t>();
  if (std::count(first, first + holds.count(), 0) > 0) {
    throw Error::bad_input("{}", printable(ops::CheckElementsAttributes::of(node).message));
  }
}

bool is_true(const Tensor& condition) {
  if (condition.count() != 1) throw Error::bad_input("a condition must have one element, but is {}", condition);
  return condition.reals()[0] != 0;
}

void check_round(int64_t round) {
  if (round >= kMostLoopRounds) throw Error::bad_input("a loop has passed the limit of {} iterations", kMostLoopRounds);
}

}  // namespace lockstep

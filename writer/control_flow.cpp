// The part of the lowering that deals in blocks, symbols and checks.

#include <algorithm>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/reduction/ops.h"
#include "ops/structure/ops.h"
#include "writer/lowering.h"

namespace lockstep::writer {
namespace {

TensorType token_type() { return {DType::I64, {1}}; }

Value passed_token(Graph& graph) { return ops::vector_of(graph, {1}); }

TensorTypes types_of(const Values& values) {
  TensorTypes types;
  for (const Value value : values) types.push_back(value.type());
  return types;
}

}  // namespace

const Block& Lowering::run() {
  const Block& source = graph_.main();
  Block& main = open_scope({});
  main.parameters = source.parameters;
  // Runtimes check the fixed sizes of the inputs, but not how the others depend on each other.
  Expr sizes_agree = true;
  for (const Value parameter : source.parameters) sizes_agree = sizes_agree && bind_sizes(parameter.shape(), parameter);
  built([&] {
    ops::check(graph_, {.condition = sizes_agree, .message = "the inputs' sizes must be as their names say"});
    return Values();
  });
  lower(source);
  const Value token = joint_token();
  main.results = built([&] {
    Values results = source.results;
    for (Value& result : results) result = token ? after(token, result) : result;
    return results;
  });
  return main;
}

Block& Lowering::open_scope(Value reached) {
  return *scopes_.emplace_back(Scope{.block = &graph_.new_block(), .reached = reached}).block;
}

Value Lowering::new_parameter(const TensorType& type) {
  const Graph::BlockScope scope(graph_, *scopes_.back().block);
  return graph_.parameter(type);
}

const Value* Lowering::find_symbol(const std::string& name) const {
  for (const Scope& scope : scopes_) {
    if (const auto found = scope.symbols.find(name); found != scope.symbols.end()) return &found->second;
  }
  return nullptr;
}

Value Lowering::symbol(const std::string& name) const {
  const Value* value = find_symbol(name);
  if (value == nullptr) throw Error::internal("the size {} is used where nothing has given it a value", name);
  return *value;
}

Expr Lowering::bind_sizes(const Shape& sizes, Value value) {
  const auto define = [&](const Expr& symbol, int64_t axis) {
    const Value size =
        built([&] {
          if (value.constant()) return Values{ops::vector_of(graph_, {value.size(axis)})};
          return add(Operator("Shape", {{"start", axis}, {"end", axis + 1}}), {value}, {{DType::I64, {1}}});
        }).front();
    scopes_.back().symbols[*symbol.symbol_name()] = size;
  };
  const bool is_input = scopes_.size() == 1 && value.producer() == nullptr && !value.constant();
  Expr others_agree = true;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    const Expr& size = sizes[axis];
    if (size.symbol_name() != nullptr && find_symbol(*size.symbol_name()) == nullptr) {
      define(size, axis);
    } else if (is_input && !size.is_constant()) {
      const Expr actual = graph_.fresh_size("given");
      define(actual, axis);
      others_agree = others_agree && eq(actual, size);
    }
  }
  return others_agree;
}

void Lowering::lower_bind(const Node& node) {
  const Expr symbol = ops::BindAttributes::of(node).symbol;
  const DType dtype = symbol.type() == Expr::Type::Real  ? DType::F64
                      : symbol.type() == Expr::Type::Int ? DType::I64
                                                         : DType::Bool;
  const Value number = built([&] { return Values{ops::reshaped(ops::to_dtype(node.input(), dtype), {1})}; }).front();
  scopes_.back().symbols[*symbol.symbol_name()] = number;
}

Value Lowering::token(Value failures, const std::string& message) {
  Operator reshape("Reshape");
  reshape.label = message;
  reshape.control = true;
  const TensorType requested = {DType::I64, {graph_.fresh_size("check")}};
  const Value passed = add(std::move(reshape), {passed_token(graph_), failures + 1}, {requested}).front();
  // No reader of the file can tell that size, and it would spread to the outputs.
  return ops::sum(passed, {.axes = {0}, .keep_dims = true});
}

/// A runtime would meet a failure that is certain as it folds constants, and refuse to load the file. So the check
/// is made to depend on the condition of its block.
Values Lowering::lower_known_check(const Node& node, const Tensor& size) {
  if (size.integers().front() == 1) return {resolved(node.input())};
  const std::string& message = Operator::of(node)->label;
  const Value reached = scopes_.back().reached;
  if (!reached) throw Error::bad_input("the model fails on all inputs: {}", message);
  return built([&] { return Values{token(ops::reshaped(ops::to_dtype(reached, DType::I64), {1}), message)}; });
}

void Lowering::keep(Value token) { scopes_.back().tokens.push_back(token); }

Value Lowering::joint_token() {
  Values tokens = resolved(scopes_.back().tokens);
  std::erase_if(tokens, [](Value token) { return static_cast<bool>(token.constant()); });
  if (tokens.empty()) return {};
  return built([&] {
           Value joint = tokens.front();
           for (size_t i = 1; i < tokens.size(); ++i) joint = joint * tokens[i];
           return Values{joint};
         })
      .front();
}

Value after(Value token, Value x) { return x * ops::to_dtype(ops::reshaped(token, {}), x.dtype()); }

Values Lowering::lower_if(const Node& node, Value condition) {
  if (condition.constant()) {
    const Block& taken = *node.bodies().at(condition.constant().reals().front() != 0 ? 0 : 1);
    lower(taken);
    const Values results = resolved(taken.results);
    for (size_t i = 0; i < results.size(); ++i) bind_sizes(node.output(i).shape(), results[i]);
    return results;
  }
  const Values reached = built([&] { return Values{condition, ops::logical_not(condition)}; });
  std::vector<Block*> branches;
  Values tokens;
  for (const Block* body : node.bodies()) {
    branches.push_back(&open_scope(reached[branches.size()]));
    lower(*body);
    branches.back()->results = resolved(body->results);
    tokens.push_back(joint_token());
    scopes_.pop_back();
  }
  TensorTypes types = types_of(node.outputs());
  const bool has_checks = tokens[0] || tokens[1];
  if (has_checks) {
    types.push_back(token_type());
    for (size_t i = 0; i < tokens.size(); ++i) {
      branches[i]->results.push_back(tokens[i] ? tokens[i] : resolved(passed_token(graph_)));
    }
  }
  const Values outputs = built([&] { return add(Operator("If"), {condition}, types, {branches[0], branches[1]}); });
  if (has_checks) keep(outputs.back());
  return outputs;
}

Values Lowering::lower_while(const Node& node, const Values& inputs) {
  const Block& source = *node.bodies().front();
  Block& body = open_scope({});
  new_parameter({DType::I64, {}});
  scopes_.back().reached = new_parameter({DType::Bool, {}});
  Expr keeps_sizes = true;
  for (size_t i = 0; i < source.parameters.size(); ++i) {
    const Value parameter = source.parameters[i];
    for (int64_t axis = 0; axis < parameter.rank(); ++axis) {
      const std::string* name = parameter.size(axis).symbol_name();
      if (name != nullptr && find_symbol(*name) == nullptr) continue;
      keeps_sizes = keeps_sizes && eq(source.results[i + 1].size(axis), parameter.size(axis));
    }
    resolve(parameter, new_parameter(parameter.type()));
    bind_sizes(parameter.shape(), resolved(parameter));
  }
  lower(source);
  body.results = built([&] {
    ops::check(graph_, {keeps_sizes, "a variable of a loop must keep its sizes", true});
    Values results = source.results;
    results.front() = ops::reshaped(results.front(), {});
    return results;
  });

  Values start = inputs;
  TensorTypes types = types_of(node.outputs());
  const Value token = joint_token();
  if (token) {
    const Value earlier = new_parameter(token_type());
    body.results.push_back(built([&] { return Values{earlier * token}; }).front());
    start.push_back(passed_token(graph_));
    types.push_back(token_type());
  }
  scopes_.pop_back();
  const Values outputs = built([&] {
    start.front() = ops::reshaped(start.front(), {});
    start.insert(start.begin(), Value());
    return add(Operator("Loop"), start, types, {&body});
  });
  if (token) keep(outputs.back());
  return outputs;
}

}  // namespace lockstep::writer

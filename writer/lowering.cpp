#include "writer/lowering.h"

#include <algorithm>

#include "core/graph/at_origin.h"
#include "ops/build.h"
#include "runtime/execution/interpreter.h"
#include "runtime/planning/simplify.h"
#include "writer/table.h"

namespace lockstep::writer {
namespace {

/// Unnamed constants up to this size are merged where their bytes are equal.
constexpr int64_t kSmallBytes = 256;
/// By how much folding may make the file grow, beyond twice the size of the operands.
constexpr int64_t kMostGrowthBytes = 256 << 10;

int64_t bytes_of(const Values& values) {
  int64_t bytes = 0;
  for (const Value value : values) bytes += value ? value.byte_size() : 0;
  return bytes;
}

bool is_foldable(const Node& node, const Values& inputs) {
  const auto is_known = [](Value input) { return !input || input.constant(); };
  const auto is_fixed = [](const Attribute& attribute) { return is_constant(attribute.items); };
  const auto has_fixed_sizes = [](Value output) { return is_constant(output.shape()); };
  // A runtime finds its integer kernels by the `dequantize` of a weight.
  if (node.op().control || node.is("dequantize") || !std::ranges::all_of(inputs, is_known)) return false;
  if (!std::ranges::all_of(node.attributes(), is_fixed) || !std::ranges::all_of(node.outputs(), has_fixed_sizes)) {
    return false;
  }
  // A weight that is stored narrow stays so, and the runtime widens it as it loads.
  const bool casts_weight = node.is("cast") && !inputs[0].name().empty();
  if (casts_weight && bytes_of(node.outputs()) > bytes_of(inputs) + kSmallBytes) return false;
  return node.is("literal") || bytes_of(node.outputs()) <= 2 * bytes_of(inputs) + kMostGrowthBytes;
}

/// A weight keeps its name while it is only laid out anew or cast. What is computed from one is named after it.
std::string folded_name(const Node& node, const Values& inputs) {
  constexpr std::string_view kMark = "/folded";
  const auto weight = std::ranges::find_if(inputs, [](Value input) { return input && !input.name().empty(); });
  if (weight == inputs.end()) return {};
  const bool is_same = node.op().view || node.is("permute") || node.is("cast");
  return is_same || weight->name().ends_with(kMark) ? weight->name() : weight->name() + std::string(kMark);
}

bool is_empty(Value value) {
  return std::ranges::any_of(value.shape(), [](const Expr& size) { return size.is(0); });
}

/// Runtimes differ most on empty tensors, so they get to compute none that is known to be.
bool gives_nothing(const Node& node) {
  return !node.outputs().empty() && !node.is("broadcast") && std::ranges::all_of(node.outputs(), is_empty);
}

Values empty_outputs(const Node& node) {
  Values outputs;
  for (const Value output : node.outputs()) {
    outputs.push_back(is_constant(output.shape()) ? node.graph().constant(Tensor(output.dtype(), output.dims()))
                                                  : ops::zeros_like(output));
  }
  return outputs;
}

}  // namespace

Lowering::Lowering(Graph& graph, int64_t opset)
    : graph_(graph), opset_(opset), uses_(graph), own_values_(graph.value_count()), host_(make_cpu_device({})) {}

Value Lowering::resolved(Value value) {
  while (value && value.id() < std::ssize(resolved_) && resolved_[value.id()]) value = resolved_[value.id()];
  if (!value || !value.constant()) return value;
  const Value shared = interned(value);
  resolve(value, shared);
  return shared;
}

Values Lowering::resolved(const Values& values) {
  Values targets;
  for (const Value value : values) targets.push_back(resolved(value));
  return targets;
}

Value Lowering::interned(Value constant) {
  const Tensor& tensor = constant.constant();
  std::string key = to_string(tensor) + constant.name() + '\0';
  if (tensor.byte_size() > kSmallBytes) {
    key += std::to_string(reinterpret_cast<uintptr_t>(tensor.data()));
  } else if (tensor.count() > 0) {
    key.append(tensor.data<char>(), tensor.byte_size());
  }
  return constants_.emplace(key, constant).first->second;
}

void Lowering::resolve(Value value, Value target) {
  if (value.id() >= std::ssize(resolved_)) resolved_.resize(graph_.value_count());
  if (value != target && !resolved_[value.id()]) resolved_[value.id()] = target;
}

void Lowering::replace(Value later, Value replacement) { resolve(later, replacement); }

const Uses* Lowering::uses_around(const Node& node) const {
  return !node.outputs().empty() && node.output().id() < own_values_ ? &uses_ : nullptr;
}

Values Lowering::add(Operator op, const Values& inputs, const TensorTypes& outputs, std::vector<const Block*> bodies) {
  return graph_.add_control(operators_.emplace_back(std::move(op)), inputs, std::move(bodies), outputs).outputs();
}

Values Lowering::refuse(const Node& node, const TensorTypes& outputs, const std::string& reason) {
  Operator op(node.op().name);
  op.refusal = reason;
  return add(std::move(op), node.inputs(), outputs);
}

void Lowering::lower(const Block& block) {
  for (const Node* node : block.nodes) lower(*node);
}

void Lowering::lower(const Node& node) {
  const Graph::OriginScope origin(graph_, node.origin());
  at_origin_of(node, [&] {
    const Values inputs = resolved(node.inputs());
    const Values outputs = Operator::of(node) != nullptr ? place(node, inputs) : lower_native(node, inputs);
    for (size_t i = 0; i < node.outputs().size(); ++i) resolve(node.output(i), outputs.at(i));
  });
}

Values Lowering::lower_native(const Node& node, const Values& inputs) {
  if (node.is("if")) return lower_if(node, inputs.front());
  if (node.is("while")) return lower_while(node, inputs);
  if (node.is("random")) return apply_rule(node);
  if (node.is("bind")) {
    lower_bind(node);
    return {};
  }
  const std::string key = recipe_of(node, inputs);
  for (const Scope& scope : scopes_) {
    if (const auto known = scope.computed.find(key); known != scope.computed.end()) return known->second;
  }
  Values outputs = is_foldable(node, inputs) ? fold(node, inputs) : Values();
  if (outputs.empty()) outputs = apply_rule(node);
  return scopes_.back().computed[key] = outputs;
}

Values Lowering::apply_rule(const Node& node) {
  return built([&] {
    if (gives_nothing(node)) return empty_outputs(node);
    try {
      const Rule* rule = rule_table().find(node.op().name);
      if (rule == nullptr) throw Error::unsupported("ONNX has nothing like the op {}", node.op().name);
      return (*rule)(Call(*this, node)).values;
    } catch (const Error& error) {
      if (error.code() != ExitCode::Unsupported || node.outputs().empty()) throw;
      TensorTypes types;
      for (const Value output : node.outputs()) types.push_back(output.type());
      return refuse(node, types, error.what());
    }
  });
}

Values Lowering::built(const std::function<Values()>& build) {
  Block& draft = graph_.new_block();
  {
    const Graph::BlockScope scope(graph_, draft);
    draft.results = build();
  }
  lower(draft);
  return resolved(draft.results);
}

Values Lowering::place(const Node& node, const Values& inputs) {
  if (node.op().control && inputs.back().constant()) return lower_known_check(node, inputs.back().constant());
  TensorTypes types;
  for (const Value output : node.outputs()) types.push_back(output.type());
  Values outputs;
  {
    const Graph::BlockScope scope(graph_, *scopes_.back().block);
    outputs = graph_.add_control(node.op(), inputs, node.bodies(), types).outputs();
  }
  for (const Value output : outputs) bind_sizes(output.shape(), output);
  return outputs;
}

Values Lowering::fold(const Node& node, const Values& inputs) {
  std::vector<Tensor> operands;
  for (const Value input : inputs) operands.push_back(input ? input.constant() : Tensor());
  std::vector<Tensor> results;
  try {
    results = run_op(node.op(), operands, node.attributes(), *host_);
  } catch (const Error& error) {
    // It may lie in a branch that no run takes.
    if (error.code() != ExitCode::BadInput) throw;
    return {};
  }
  Values outputs;
  for (const Tensor& result : results) {
    outputs.push_back(resolved(graph_.constant(result, folded_name(node, inputs))));
  }
  return outputs;
}

}  // namespace lockstep::writer

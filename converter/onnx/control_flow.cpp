#include "converter/onnx/control_flow.h"

#include <limits>

namespace lockstep::onnx {
namespace {

Variables part_of(const Variables& variables, size_t first, size_t end) {
  return {variables.begin() + static_cast<ptrdiff_t>(first), variables.begin() + static_cast<ptrdiff_t>(end)};
}

Variables joined(Variables front, const Variables& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// The inputs from `first` on, none of which may be left out.
Variables inputs_from(const ControlNode& control, size_t first) {
  Variables variables;
  for (size_t i = first; i < control.inputs.size(); ++i) {
    const std::optional<VariableId>& input = control.inputs[i];
    if (!input) throw Error::bad_input("{} needs its input {}", control.node.op, i);
    variables.push_back(*input);
  }
  return variables;
}

const GraphRecord& subgraph(const NodeRecord& node, const std::string& name, size_t inputs, size_t outputs) {
  const GraphRecord& graph = *node.attribute(name)->graph;
  if (graph.inputs.size() != inputs || graph.outputs.size() != outputs) {
    throw Error::bad_input("the {} of {} must have {} and {}, but it has {} and {}", name, node.op,
                           count_of(static_cast<int64_t>(inputs), "input"),
                           count_of(static_cast<int64_t>(outputs), "output"), graph.inputs.size(),
                           graph.outputs.size());
  }
  return graph;
}

/// A list attribute with `count` entries; zeros where it is left out.
std::vector<int64_t> settings(const NodeRecord& node, const std::string& name, size_t count) {
  std::vector<int64_t> values;
  const AttributeRecord* attribute = node.attribute(name);
  if (attribute == nullptr) return std::vector<int64_t>(count);
  for (const SourceValue& item : attribute->value.items()) values.push_back(item.number().integer());
  if (values.size() != count) throw Error::bad_input("{} must have {} entries, but it is {}", name, count, values);
  return values;
}

VariableId tensor_constant(ProgramBuilder& builder, DType dtype, const Dims& dims, int64_t value) {
  return builder.constant(SourceValue(StoredTensor{Tensor::from_integers(dtype, dims, {value})}));
}

/// Exporters declare a loop's counter and condition with rank 0 or 1, and the body counts on that.
Dims declared_dims(const ValueRecord& value) { return Dims(value.shape ? value.shape->size() : 0, 1); }

/// What a loop gives for a scan output when it runs no round: as the body declares it, with no rounds in front.
SourceValue empty_stack(const ValueRecord& output) {
  std::vector<int64_t> dims;
  for (const DeclaredSize& size : output.shape.value_or(std::vector<DeclaredSize>()))
    dims.push_back(size.value.value_or(0));
  return SourceValue::tuple({output.element_type, dims});
}

struct Rounds {
  /// An int and a bool.
  VariableId limit = 0;
  VariableId condition = 0;
  Variables carried;
  /// The values that are collected from every round, and the axis along which each is stacked.
  std::vector<ValueRecord> collected;
  std::vector<int64_t> axes;
  Dims counter_dims;
};

/// One round, given its number as a tensor: the next condition, the next carried values, and what it collects.
using Round = std::function<Variables(VariableId counter, const Variables& carried)>;

/// The carried values after the last round, then the stacks. The counter is a tensor so that no size depends on it,
/// and all rounds can share a plan.
Variables emit_loop(const ControlNode& control, const Rounds& rounds, const Round& round) {
  ProgramBuilder& builder = control.builder;
  const size_t carried_count = rounds.carried.size();
  Variables lists;
  for (size_t i = 0; i < rounds.collected.size(); ++i) lists.push_back(builder.list(control.place, {}));

  Instruction loop = builder.begin("prim::Loop", control.place);
  const VariableId zero = tensor_constant(builder, DType::I64, rounds.counter_dims, 0);
  for (const VariableId argument : joined({rounds.limit, rounds.condition, zero}, rounds.carried)) {
    loop.arguments.push_back({"", argument});
  }
  loop.blocks.push_back(builder.block(2 + carried_count, [&](const Variables& parameters) {
    const VariableId counter = parameters[1];
    const Variables results = round(counter, part_of(parameters, 2, parameters.size()));
    for (size_t i = 0; i < lists.size(); ++i) {
      builder.call("aten::append", control.place, {{"self", lists[i]}, {"el", results[1 + carried_count + i]}});
    }
    const VariableId one = tensor_constant(builder, DType::I64, {}, 1);
    const VariableId next = builder.call("onnx::Add", control.place, {{"A", counter}, {"B", one}});
    return joined({results[0], next}, part_of(results, 1, 1 + carried_count));
  }));
  Variables outputs = part_of(builder.append(std::move(loop), 1 + carried_count), 1, 1 + carried_count);

  for (size_t i = 0; i < lists.size(); ++i) {
    outputs.push_back(builder.call("onnx::ConcatFromSequence", control.place,
                                   {{"input_sequence", lists[i]},
                                    {"axis", builder.constant(rounds.axes[i])},
                                    {"new_axis", builder.constant(1)},
                                    {"when_empty", builder.constant(empty_stack(rounds.collected[i]))}}));
  }
  return outputs;
}

VariableId truth_of(const ControlNode& control, VariableId tensor) {
  return control.builder.call("aten::Bool", control.place, {{"a", tensor}});
}

Variables lower_if(const ControlNode& control) {
  ProgramBuilder& builder = control.builder;
  const VariableId condition = truth_of(control, inputs_from(control, 0).front());
  Instruction branch = builder.begin("prim::If", control.place);
  branch.arguments.push_back({"", condition});
  for (const char* name : {"then_branch", "else_branch"}) {
    const GraphRecord& graph = subgraph(control.node, name, 0, control.node.outputs.size());
    branch.blocks.push_back(builder.block(0, [&](const Variables&) { return control.inline_graph(graph, {}); }));
  }
  return builder.append(std::move(branch), control.node.outputs.size());
}

Variables lower_loop(const ControlNode& control) {
  ProgramBuilder& builder = control.builder;
  const auto given = [&](size_t index) { return index < control.inputs.size() ? control.inputs[index] : std::nullopt; };
  const auto limit = given(0);
  const auto condition = given(1);
  const Variables carried = inputs_from(control, 2);
  const size_t output_count = std::max(control.node.outputs.size(), carried.size());
  const GraphRecord& body = subgraph(control.node, "body", 2 + carried.size(), 1 + output_count);
  const Rounds rounds{.limit = limit ? builder.call("aten::Int", control.place, {{"a", *limit}})
                                     : builder.constant(std::numeric_limits<int64_t>::max()),
                      .condition = condition ? truth_of(control, *condition) : builder.constant(true),
                      .carried = carried,
                      .collected = {body.outputs.begin() + 1 + std::ssize(carried), body.outputs.end()},
                      .axes = std::vector<int64_t>(output_count - carried.size()),
                      .counter_dims = declared_dims(body.inputs[0])};
  return emit_loop(control, rounds, [&](VariableId counter, const Variables& values) {
    const VariableId going = tensor_constant(builder, DType::Bool, declared_dims(body.inputs[1]), 1);
    Variables results = control.inline_graph(body, joined({counter, going}, values));
    results[0] = truth_of(control, results[0]);
    return results;
  });
}

struct ScanPlan {
  Variables states;
  Variables scanned;
  std::vector<int64_t> input_axes;
  std::vector<int64_t> input_reversed;
  std::vector<ValueRecord> collected;
  std::vector<int64_t> output_axes;
  std::vector<int64_t> output_reversed;
};

/// `step` takes the states and one slice of each scanned tensor, and gives the next states and what is collected.
Variables emit_scan(const ControlNode& control, const ScanPlan& plan, const ProgramBuilder::BlockBody& step) {
  ProgramBuilder& builder = control.builder;
  const auto flipped = [&](VariableId tensor, int64_t axis) {
    return builder.call("aten::flip", control.place, {{"self", tensor}, {"dims", builder.constant(std::vector{axis})}});
  };
  Variables scanned = plan.scanned;
  for (size_t i = 0; i < scanned.size(); ++i) {
    if (plan.input_reversed[i] != 0) scanned[i] = flipped(scanned[i], plan.input_axes[i]);
  }
  const VariableId length =
      builder.call("onnx::Scan", control.place,
                   {{"scanned", builder.list(control.place, scanned)}, {"axes", builder.constant(plan.input_axes)}});
  const Rounds rounds{length, builder.constant(true), plan.states, plan.collected, plan.output_axes, {}};
  Variables outputs = emit_loop(control, rounds, [&](VariableId counter, Variables arguments) {
    for (size_t i = 0; i < scanned.size(); ++i) {
      arguments.push_back(
          builder.call("onnx::Gather", control.place,
                       {{"data", scanned[i]}, {"indices", counter}, {"axis", builder.constant(plan.input_axes[i])}}));
    }
    return joined({rounds.condition}, step(arguments));
  });
  for (size_t i = 0; i < plan.collected.size(); ++i) {
    VariableId& stack = outputs[plan.states.size() + i];
    if (plan.output_reversed[i] != 0) stack = flipped(stack, plan.output_axes[i]);
  }
  return outputs;
}

Variables lower_scan(const ControlNode& control) {
  const NodeRecord& node = control.node;
  // At opset 8 every tensor has a batch axis in front, and the first input holds the entries' lengths.
  const bool is_batched = control.opset < 9;
  const Variables inputs = inputs_from(control, is_batched ? 1 : 0);
  const int64_t scanned_count = node.attribute("num_scan_inputs")->value.number().integer();
  if (scanned_count < 1 || scanned_count > std::ssize(inputs)) {
    throw Error::bad_input("Scan has {}, so it cannot scan {} of them", count_of(std::ssize(inputs), "input"),
                           scanned_count);
  }
  const size_t state_count = inputs.size() - scanned_count;
  const GraphRecord& body = subgraph(node, "body", inputs.size(), std::max(node.outputs.size(), state_count));
  const size_t collected_count = body.outputs.size() - state_count;
  const auto scan = [&](const Variables& operands) {
    const ScanPlan plan{
        .states = part_of(operands, 0, state_count),
        .scanned = part_of(operands, state_count, operands.size()),
        .input_axes = settings(node, "scan_input_axes", scanned_count),
        .input_reversed = settings(node, is_batched ? "directions" : "scan_input_directions", scanned_count),
        .collected = {body.outputs.end() - static_cast<ptrdiff_t>(collected_count), body.outputs.end()},
        .output_axes = settings(node, "scan_output_axes", collected_count),
        .output_reversed = settings(node, "scan_output_directions", collected_count)};
    return emit_scan(control, plan, [&](const Variables& arguments) { return control.inline_graph(body, arguments); });
  };
  if (!is_batched) return scan(inputs);

  if (control.inputs.front()) {
    throw Error::unsupported(
        "Scan of opset 8 with sequence_lens is not supported. Later opsets have dropped that input");
  }
  const std::vector<int64_t> per_input(inputs.size());
  const std::vector<int64_t> per_output(body.outputs.size());
  return emit_scan(
      control, {{}, inputs, per_input, per_input, std::vector<ValueRecord>(per_output.size()), per_output, per_output},
      scan);
}

}  // namespace

bool is_control_flow(const NodeRecord& node) {
  return node.domain.empty() && (node.op == "If" || node.op == "Loop" || node.op == "Scan");
}

Variables lower_control_flow(const ControlNode& control) {
  if (control.node.op == "If") return lower_if(control);
  return control.node.op == "Loop" ? lower_loop(control) : lower_scan(control);
}

}  // namespace lockstep::onnx

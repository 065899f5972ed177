#include "converter/onnx/lowering.h"

#include <algorithm>
#include <limits>
#include <span>
#include <unordered_map>

#include "converter/onnx/control_flow.h"
#include "converter/onnx/functions.h"
#include "converter/onnx/inputs.h"
#include "converter/onnx/places.h"
#include "converter/onnx/splits.h"
#include "converter/onnx/tensors.h"
#include "mappings/onnx/element_types.h"
#include "mappings/onnx/native.h"
#include "mappings/table.h"

namespace lockstep::onnx {
namespace {

/// What a name stands for.
struct Binding {
  VariableId variable = 0;
  /// Its name in the model's own graphs, by which its type can be looked up; empty for a value inside a function.
  std::string declared_name;
  /// Its element type where Lockstep has no such dtype; else 0.
  int64_t foreign_type = 0;
};
using Bindings = std::vector<std::optional<Binding>>;

/// The model's own graphs, or one call of a function.
struct Frame {
  const Opsets& opsets;
  /// Both are null outside functions.
  const FunctionRecord* function = nullptr;
  const NodeRecord* call = nullptr;
  Origin call_place;
  /// The function is the standard's definition of an operator, which the user knows as one node.
  bool is_standard = false;

  /// A name that is an input of the function, and yet is not bound, is one that the call has left out.
  bool has_input(const std::string& name) const {
    return function != nullptr && std::ranges::count(function->body.inputs, name, &ValueRecord::name) > 0;
  }
};

struct Scope {
  const Frame& frame;
  const Scope* outer = nullptr;
  std::unordered_map<std::string, Binding> values;

  const Binding* find(const std::string& name) const {
    const auto found = values.find(name);
    if (found != values.end()) return &found->second;
    return outer ? outer->find(name) : nullptr;
  }
};

/// The node with the attributes of its function's call in place of references to them.
NodeRecord resolve_references(NodeRecord node, const NodeRecord* call) {
  std::vector<AttributeRecord> resolved;
  for (AttributeRecord& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      resolved.push_back(std::move(attribute));
    } else if (const AttributeRecord* given = call ? call->attribute(attribute.reference) : nullptr) {
      if (given->reference.empty()) resolved.emplace_back(*given).name = attribute.name;
    }
  }
  node.attributes = std::move(resolved);
  return node;
}

void add_default(NodeRecord& node, const AttributeRecord& attribute) {
  if (node.attribute(attribute.name) == nullptr) node.attributes.push_back(attribute);
}

void check_against(const Schema& schema, const NodeRecord& node, int64_t opset) {
  const auto invalid = [&](const std::string& reason) {
    return Error::bad_input("{} of opset {} {}", node.op, opset, reason);
  };
  if (std::ssize(node.inputs) < schema.min_inputs || std::ssize(node.inputs) > schema.max_inputs) {
    throw invalid("cannot take " + count_of(std::ssize(node.inputs), "input"));
  }
  if (node.outputs.empty() || std::ssize(node.outputs) > schema.max_outputs) {
    throw invalid("cannot give " + count_of(std::ssize(node.outputs), "output"));
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Schema::Input& formal = schema.inputs[std::min(i, schema.inputs.size() - 1)];
    if (node.inputs[i].empty() && !formal.optional) throw invalid(format_text("needs its input '{}'", formal.name));
  }
  for (const Schema::Attribute& formal : schema.attributes) {
    const AttributeRecord* given = node.attribute(formal.record.name);
    if (given == nullptr && formal.required) throw invalid(format_text("needs the attribute '{}'", formal.record.name));
    if (given != nullptr && given->type != formal.record.type) {
      throw invalid(
          format_text("takes the attribute '{}' as {}, but it is {}", given->name, formal.record.type, given->type));
    }
  }
}

/// ONNX Runtime's quantizer uses its own domain for types that the model's opset lacks.
bool is_quantizer(const NodeRecord& node, std::string_view op) {
  return node.op == op && (node.domain.empty() || node.domain == "com.microsoft");
}

constexpr std::string_view kBlockGather = "com.microsoft::GatherBlockQuantized";

class Lowering {
 public:
  Lowering(const ModelRecord& model, Standard& standard, ProgramBuilder& builder)
      : model_(model),
        standard_(standard),
        builder_(builder),
        functions_(model),
        tensors_(model.path),
        modules_(model.graph) {}

  std::vector<LoweredNode> run() {
    Program& program = builder_.program();
    program.format = SourceFormat::Onnx;
    program.path = model_.path;
    const Frame frame{model_.opsets};
    Scope scope{frame};
    const std::vector<ValueRecord> inputs = true_inputs(model_.graph);
    program.stated_inputs = stated_inputs(inputs);
    fill_counted_masks(model_.graph, program.stated_inputs);
    for (const ValueRecord& input : inputs) {
      program.main.parameters.push_back(program.add_variable(source_type(input)));
      program.parameters.push_back({input.name, input.optional ? std::optional(SourceValue()) : std::nullopt});
      if (!scope.values.emplace(input.name, Binding{program.main.parameters.back(), input.name}).second) {
        throw Error::bad_input("the ONNX graph has two inputs named '{}'", input.name);
      }
    }
    program.main.results = lower_graph(model_.graph, scope);
    for (const ValueRecord& output : model_.graph.outputs) program.output_names.push_back(output.name);
    return std::move(lowered_);
  }

 private:
  static SourceType source_type(const ValueRecord& input) {
    using Kind = SourceType::Kind;
    SourceType type{input.kind == ValueRecord::Kind::Unknown ? Kind::Any : Kind::Tensor};
    if (input.kind == ValueRecord::Kind::Sequence) type = {Kind::List, {type}};
    return input.optional ? SourceType{Kind::Optional, {type}} : type;
  }

  /// `scope` holds the graph's inputs.
  Variables lower_graph(const GraphRecord& graph, Scope& scope) {
    for (const TensorRecord& tensor : graph.initializers) {
      // Only the main graph's names are sure to be unique.
      scope.values.emplace(tensor.name, constant_of(tensor, &graph == &model_.graph ? tensor.name : ""))
          .first->second.declared_name = tensor.name;
    }
    for (const NodeRecord& node : graph.nodes) lower_node(node, scope);
    Variables results;
    for (const ValueRecord& output : graph.outputs) {
      const Binding* binding = scope.find(output.name);
      if (binding == nullptr) throw Error::bad_input("the ONNX graph's output '{}' is not defined", output.name);
      results.push_back(variable_of(*binding, {"onnx::Constant", "", format_text("output '{}'", output.name)}));
    }
    return results;
  }

  Variables inline_graph(const GraphRecord& graph, const Variables& arguments, const Scope& outer) {
    Scope scope{outer.frame, &outer};
    for (size_t i = 0; i < arguments.size(); ++i) bind(scope, graph.inputs[i].name, {arguments[i]});
    return lower_graph(graph, scope);
  }

  static void bind(Scope& scope, const std::string& name, Binding binding) {
    binding.declared_name = scope.frame.call ? "" : name;
    if (!name.empty()) scope.values[name] = std::move(binding);
  }

  Binding constant_of(const TensorRecord& record, const std::string& name) {
    const auto dtype = find_dtype(record.element_type);
    if (!dtype && !find_packed_integer(record.element_type)) return {builder_.constant({}), "", record.element_type};
    const StoredTensor stored{
        .tensor = tensors_.load(record), .name = name, .trained = !name.empty() && dtype && is_floating(*dtype)};
    return {builder_.constant(SourceValue(stored)), "", dtype ? 0 : record.element_type};
  }

  /// A tensor of a type that Lockstep lacks is refused by the walk, so that it is listed with all else that is
  /// unsupported, and not at all in a dead branch.
  VariableId variable_of(const Binding& binding, const Origin& place) {
    if (binding.foreign_type == 0) return binding.variable;
    return builder_.call("onnx::Constant", place, {{"element_type", builder_.constant(binding.foreign_type)}});
  }

  Origin place_of(const NodeRecord& node, const Frame& frame) {
    if (frame.is_standard) return frame.call_place;
    Origin place{node.qualified_op(), modules_.of(node), source_of(node)};
    if (place.module.empty()) place.module = frame.call_place.module;
    return place;
  }

  void lower_node(const NodeRecord& written, Scope& scope) {
    LoweredNode lowered{&written, place_of(written, scope.frame), scope.frame.call != nullptr};
    try {
      Bindings inputs;
      for (const std::string& name : written.inputs) {
        const Binding* binding = name.empty() ? nullptr : scope.find(name);
        if (binding == nullptr && !name.empty() && !scope.frame.has_input(name)) {
          throw Error::bad_input("{} reads '{}', which is not defined", written.op, name);
        }
        inputs.push_back(binding ? std::optional(*binding) : std::nullopt);
        lowered.inputs.push_back(binding ? std::optional(binding->variable) : std::nullopt);
      }
      NodeRecord node = resolve_references(written, scope.frame.call);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!inputs[i]) node.inputs[i].clear();
      }
      const std::vector<Binding> outputs = lower_operator(node, inputs, lowered.place, scope);
      for (size_t i = 0; i < std::min(outputs.size(), node.outputs.size()); ++i) {
        bind(scope, node.outputs[i], outputs[i]);
        lowered.outputs.push_back(outputs[i].variable);
      }
    } catch (Error& error) {
      error.add_place(to_string(lowered.place));
      throw;
    }
    if (!scope.frame.is_standard) lowered_.push_back(std::move(lowered));
  }

  std::vector<Binding> lower_operator(NodeRecord& node, const Bindings& inputs, const Origin& place,
                                      const Scope& scope) {
    const auto imported = scope.frame.opsets.find(node.domain);
    if (imported == scope.frame.opsets.end() && node.domain.empty()) {
      throw Error::bad_input("{} is a standard operator, but no version of the standard is imported", node.op);
    }
    const int64_t opset = imported == scope.frame.opsets.end() ? 1 : imported->second;
    const Schema* schema = standard_.find_schema(node, opset);
    if (schema == nullptr) {
      if (const FunctionRecord* function = functions_.find(node)) {
        for (const AttributeRecord& attribute : function->defaults) add_default(node, attribute);
        return inline_function({function->opsets, function, &node, place}, inputs, scope);
      }
      if (node.domain.empty() && standard_.find_schema(node, std::numeric_limits<int64_t>::max()) != nullptr) {
        throw Error::bad_input("{} does not exist in opset {}", node.op, opset);
      }
      return emit(node, nullptr, opset, inputs, place, scope);
    }

    check_against(*schema, node, opset);
    if (node.domain.empty() && node.op == "Constant") return {constant_node(node)};
    if (is_control_flow(node)) {
      std::vector<Binding> outputs;
      for (const VariableId variable : lower_control_flow(control_node(node, opset, inputs, place, scope))) {
        outputs.push_back({variable});
      }
      return outputs;
    }
    if (node.qualified_op() == "onnx::SplitToSequence") {
      if (const auto parts = lower_even_split(control_node(node, opset, inputs, place, scope))) return {{*parts}};
    }
    if (mapping_table().find(node.qualified_op()) == nullptr) {
      NodeRecord call = node;
      for (const Schema::Attribute& formal : schema->attributes) {
        if (formal.has_default) add_default(call, formal.record);
      }
      std::vector<std::string> names;
      for (const auto& input : inputs) names.push_back(input ? input->declared_name : "");
      if (auto function = standard_.definition(call, *schema, opset, names)) {
        // A definition outside the default domain may not say which standard operators it means.
        function->opsets.insert(scope.frame.opsets.begin(), scope.frame.opsets.end());
        return inline_function({function->opsets, &*function, &call, place, true}, inputs, scope);
      }
    }
    return emit(node, schema, opset, inputs, place, scope);
  }

  std::vector<Binding> inline_function(const Frame& frame, const Bindings& inputs, const Scope& caller) {
    const FunctionRecord& function = *frame.function;
    const GraphRecord& body = function.body;
    if (inputs.size() > body.inputs.size() || frame.call->outputs.size() > body.outputs.size()) {
      throw Error::bad_input("the function {} takes {} and gives {}, but it is called with {} and {}", function.name,
                             count_of(std::ssize(body.inputs), "input"), count_of(std::ssize(body.outputs), "output"),
                             inputs.size(), frame.call->outputs.size());
    }
    // A standard definition takes in the node's subgraphs, which may read the values around the node.
    const bool has_graphs = std::ranges::any_of(
        frame.call->attributes, [](const AttributeRecord& attribute) { return attribute.graph != nullptr; });
    Scope scope{frame, has_graphs ? &caller : nullptr};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const auto& input = inputs[i]) scope.values[body.inputs[i].name] = *input;
    }
    for (const NodeRecord& node : body.nodes) lower_node(node, scope);

    std::vector<Binding> outputs;
    for (size_t i = 0; i < frame.call->outputs.size(); ++i) {
      const Binding* output = scope.find(body.outputs[i].name);
      if (output == nullptr && !frame.call->outputs[i].empty()) {
        throw Error::bad_input("the output '{}' of the function {} is not defined", body.outputs[i].name,
                               function.name);
      }
      outputs.push_back(output ? *output : Binding{builder_.constant({})});
    }
    return outputs;
  }

  Binding constant_node(const NodeRecord& node) {
    constexpr int64_t kString = 8;
    if (node.attributes.size() != 1) {
      throw Error::bad_input("Constant takes exactly one attribute, but it has {}", node.attributes.size());
    }
    const AttributeRecord& attribute = node.attributes.front();
    if (attribute.tensor) return constant_of(*attribute.tensor, "");
    if (attribute.type.starts_with("STRING")) return {builder_.constant({}), "", kString};
    const bool is_list = attribute.value.is_sequence();
    const SourceValues items = is_list ? attribute.value.items() : SourceValues{attribute.value};
    Tensor tensor(attribute.type.starts_with("INT") ? DType::I64 : DType::F32,
                  is_list ? Dims{std::ssize(items)} : Dims{});
    for (size_t i = 0; i < items.size(); ++i) {
      if (tensor.dtype() == DType::I64) {
        tensor.data<int64_t>()[i] = items[i].number().integer();
      } else {
        tensor.data<float>()[i] = static_cast<float>(items[i].number().real());
      }
    }
    return {builder_.constant(SourceValue(StoredTensor{tensor}))};
  }

  ControlNode control_node(const NodeRecord& node, int64_t opset, const Bindings& inputs, const Origin& place,
                           const Scope& scope) {
    ControlNode control{builder_, node, place, opset};
    for (const auto& input : inputs) {
      control.inputs.push_back(input ? std::optional(variable_of(*input, place)) : std::nullopt);
    }
    control.inline_graph = [this, &scope](const GraphRecord& graph, const Variables& arguments) {
      return inline_graph(graph, arguments, scope);
    };
    return control;
  }

  /// The schema's inputs come first, so that mappings can take them by position. Without a schema they have no names.
  std::vector<SourceArgument> input_arguments(const NodeRecord& node, const Schema* schema, const Bindings& inputs,
                                              const Origin& place) {
    const bool reads_values_alone = node.qualified_op() == "onnx::Cast" || is_quantizer(node, "QuantizeLinear") ||
                                    is_quantizer(node, "DequantizeLinear") || node.qualified_op() == kBlockGather;
    Variables variables;
    for (const auto& input : inputs) {
      if (!input) {
        variables.push_back(builder_.constant({}));
      } else {
        const bool is_widened = reads_values_alone && find_packed_integer(input->foreign_type);
        variables.push_back(is_widened ? input->variable : variable_of(*input, place));
      }
    }
    std::vector<SourceArgument> arguments;
    if (schema == nullptr) {
      for (const VariableId variable : variables) arguments.push_back({"", variable});
      return arguments;
    }
    for (size_t i = 0; i < schema->inputs.size(); ++i) {
      const Schema::Input& formal = schema->inputs[i];
      if (formal.variadic) {
        const Variables rest(variables.begin() + static_cast<ptrdiff_t>(std::min(i, variables.size())),
                             variables.end());
        arguments.push_back({formal.name, builder_.list(place, rest)});
      } else if (i < variables.size() || node.attribute(formal.name) == nullptr) {
        arguments.push_back({formal.name, i < variables.size() ? variables[i] : builder_.constant({})});
      }
    }
    return arguments;
  }

  /// One instruction for the node's mapping.
  std::vector<Binding> emit(NodeRecord& node, const Schema* schema, int64_t opset, const Bindings& inputs,
                            const Origin& place, const Scope& scope) {
    const int64_t packed_type = settle_packed_output(node, inputs);
    // Its table is either bytes that it unpacks, or a type of 4 bits that has been widened and no longer shows it.
    if (node.qualified_op() == kBlockGather && !inputs.empty() && inputs[0] &&
        find_packed_integer(inputs[0]->foreign_type)) {
      node.attributes.push_back({"is_unpacked", "INT", 1});
    }
    std::vector<SourceArgument> arguments = input_arguments(node, schema, inputs, place);
    std::vector<const GraphRecord*> graphs;
    for (const AttributeRecord& attribute : node.attributes) {
      if (attribute.graph) {
        graphs.push_back(attribute.graph.get());
      } else {
        arguments.push_back({attribute.name, attribute.tensor ? variable_of(constant_of(*attribute.tensor, ""), place)
                                                              : builder_.constant(attribute.value)});
      }
    }
    for (const Schema::Attribute& formal :
         schema ? std::span(schema->attributes) : std::span<const Schema::Attribute>()) {
      if (!formal.has_default) continue;
      auto argument = std::ranges::find(arguments, formal.record.name, &SourceArgument::name);
      if (argument == arguments.end()) {
        argument = arguments.insert(argument, {formal.record.name, builder_.constant(formal.record.value)});
      }
      argument->default_value = formal.record.value;
    }

    const bool is_native = node.domain == kNativeDomain && is_callable_native_op(node.op);
    Instruction instruction = builder_.begin(is_native ? std::string(kNativeCall) : node.qualified_op(), place);
    instruction.overload = is_native ? node.op : "";
    instruction.opset = meant_opset(node, opset);
    instruction.arguments = std::move(arguments);
    for (const GraphRecord* graph : graphs) {
      instruction.blocks.push_back(builder_.block(
          graph->inputs.size(), [&](const Variables& parameters) { return inline_graph(*graph, parameters, scope); }));
    }
    // Mappings leave out what the node does not ask for.
    while (node.outputs.size() > 1 && node.outputs.back().empty() && node.op != "Split") node.outputs.pop_back();
    std::vector<Binding> outputs;
    for (const VariableId variable : builder_.append(std::move(instruction), node.outputs.size())) {
      outputs.push_back({variable, "", packed_type});
    }
    return outputs;
  }

  /// PyTorch and ONNX Runtime align corners by the size of the result at every opset, as the standard did up to 18.
  int64_t meant_opset(const NodeRecord& node, int64_t opset) const {
    constexpr int64_t kAlignsByResult = 18;
    const bool is_pytorchs_resize = model_.producer == "pytorch" && node.qualified_op() == "onnx::Resize";
    return is_pytorchs_resize ? std::min(opset, kAlignsByResult) : opset;
  }

  /// The type that a QuantizeLinear node gives, where that has fewer than 8 bits; else 0. A widened zero point no
  /// longer tells the mapping that type, so it goes into the attribute that says the same.
  static int64_t settle_packed_output(NodeRecord& node, const Bindings& inputs) {
    if (!is_quantizer(node, "QuantizeLinear")) return 0;
    const AttributeRecord* stated = node.attribute("output_dtype");
    int64_t type = stated ? stated->value.number().integer() : 0;
    if (const auto& zero = inputs.back(); inputs.size() == 3 && zero && zero->foreign_type != 0) {
      type = zero->foreign_type;
      std::erase_if(node.attributes, [](const AttributeRecord& attribute) { return attribute.name == "output_dtype"; });
      node.attributes.push_back({"output_dtype", "INT", type});
    }
    return find_packed_integer(type) ? type : 0;
  }

  const ModelRecord& model_;
  Standard& standard_;
  ProgramBuilder& builder_;
  LocalFunctions functions_;
  TensorLoader tensors_;
  ModulePaths modules_;
  std::vector<LoweredNode> lowered_;
};

}  // namespace

std::vector<LoweredNode> lower_model(const ModelRecord& model, Standard& standard, ProgramBuilder& builder) {
  return Lowering(model, standard, builder).run();
}

}  // namespace lockstep::onnx

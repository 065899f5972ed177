#include "converter/export/lowering.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "converter/frames.h"

namespace lockstep::exported {
namespace {

using TypeKind = SourceType::Kind;

constexpr int kDeepestNesting = 100;

/// A union of the schema is an object with one key.
std::pair<std::string, const Json&> alternative(const Json& value) {
  if (!value.is_object() || value.size() != 1) throw Error::bad_input("an argument does not have exactly one kind");
  return {value.begin().key(), value.begin().value()};
}

/// The kind of a list's items: "as_tensor" for "as_tensors". Empty for what is no list.
std::string item_kind(const std::string& kind) {
  static const std::map<std::string, std::string> kNested = {
      {"as_nested_tensors", "as_tensors"}, {"as_int_lists", "as_ints"}, {"as_float_lists", "as_floats"}};
  if (kNested.contains(kind)) return kNested.at(kind);
  return kind.ends_with('s') ? kind.substr(0, kind.size() - 1) : "";
}

SourceType type_of_kind(const std::string& kind) {
  if (!item_kind(kind).empty()) return {TypeKind::List, {type_of_kind(item_kind(kind))}};
  if (kind == "as_optional_tensor") return {TypeKind::Optional, {{TypeKind::Tensor}}};
  for (const auto& [ending, type] : {std::pair{"tensor", TypeKind::Tensor},
                                     {"int", TypeKind::Int},
                                     {"float", TypeKind::Float},
                                     {"bool", TypeKind::Bool},
                                     {"string", TypeKind::Text}}) {
    if (kind.ends_with(ending)) return {type};
  }
  return {};
}

double real_of(const Json& value) {
  if (!value.is_string()) return value.get<double>();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return value == "Infinity" ? kInfinity : value == "-Infinity" ? -kInfinity : std::numeric_limits<double>::quiet_NaN();
}

/// The innermost of "L__self__,,Net;L__self__stem,stem,torch.nn.Conv2d", whose entries are key, path and class.
std::string module_of(const std::string& stack) {
  const std::string entry = stack.substr(stack.rfind(';') + 1);
  const size_t last = entry.rfind(',');
  const size_t first = last == std::string::npos || last == 0 ? last : entry.rfind(',', last - 1);
  return first == std::string::npos || first == last ? "" : entry.substr(first + 1, last - first - 1);
}

Variables joined(Variables first, const Variables& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Variables part_of(const Variables& all, size_t first, size_t end) {
  if (end > all.size() || first > end) throw Error::bad_input("a subgraph gives too few results");
  return {all.begin() + static_cast<int64_t>(first), all.begin() + static_cast<int64_t>(end)};
}

const Json& graph_at(const Json& inputs, size_t position) {
  return inputs.at(position).at("arg").at("as_graph").at("graph");
}

}  // namespace

DType dtype_of(const Json& code) {
  const auto number = code.get<int64_t>();
  if (number == 13) return DType::BF16;
  if (number == 28) return DType::U16;
  if (number == 34 || number == 35) return number == 34 ? DType::U32 : DType::U64;
  if (number < 1 || number > 12) throw Error::unsupported("the archive's dtype number {} is not supported", number);
  return dtype_from_torch(number - 1);
}

SourceValue literal_of(const std::string& kind, const Json& value) {
  if (kind == "as_none") return {};
  if (kind == "as_bool") return value.get<bool>();
  if (kind == "as_int") return value.get<int64_t>();
  if (kind == "as_float") return real_of(value);
  if (kind == "as_complex") return std::complex(real_of(value.at("real")), real_of(value.at("imag")));
  if (kind == "as_string") return value.get<std::string>();
  if (kind == "as_device") return SourceValue::device("cpu");
  if (kind == "as_scalar_type") return dtype_of(value);
  // The schema has the strided layout last, and the format that preserves last; PyTorch has them first and second.
  if (kind == "as_layout") return value.get<int64_t>() % 7;
  if (kind == "as_memory_format") return value == 1 ? 0 : value == 4 ? 1 : value.get<int64_t>();
  return SourceValue::object({.class_name = kind});
}

VariableId Lowering::constant(const SourceValue& value) {
  if (!value.is_number()) return program_.add_constant(value);
  const Expr::Type type = value.number().type();
  return program_.add_constant(value, {type == Expr::Type::Bool  ? TypeKind::Bool
                                       : type == Expr::Type::Int ? TypeKind::Int
                                                                 : TypeKind::Float});
}

VariableId Lowering::value_of(const Json& argument, const Names& names) {
  const auto& [kind, value] = alternative(argument);
  if (kind == "as_tensor" || kind == "as_name") {
    const auto name = (kind == "as_name" ? value : value.at("name")).get<std::string>();
    if (!names.contains(name)) throw Error::bad_input("the value {} is used but not defined", name);
    return names.at(name);
  }
  if (kind.starts_with("as_sym_") && item_kind(kind).empty()) {
    const auto& [inner_kind, inner] = alternative(value);
    return inner_kind == "as_name" ? value_of(value, names) : constant(literal_of(inner_kind, inner));
  }
  if (kind == "as_optional_tensor") return value.contains("as_tensor") ? value_of(value, names) : constant({});
  return item_kind(kind).empty() ? constant(literal_of(kind, value)) : list_of(kind, value, names);
}

Variables Lowering::values_of(const Json& argument, const Names& names) {
  const auto& [kind, items] = alternative(argument);
  if (item_kind(kind).empty()) return {value_of(argument, names)};
  Variables variables;
  for (const Json& item : items) variables.push_back(value_of(Json::object({{item_kind(kind), item}}), names));
  return variables;
}

VariableId Lowering::list_of(const std::string& kind, const Json& items, const Names& names) {
  if (kind != "as_ints" && kind != "as_floats" && kind != "as_bools") {
    return emit("prim::ListConstruct", values_of(Json::object({{kind, items}}), names), {type_of_kind(kind)})
        .results[0];
  }
  SourceValues numbers;
  for (const Json& item : items) numbers.push_back(literal_of(item_kind(kind), item));
  return program_.add_constant(SourceValue::list(numbers), type_of_kind(kind));
}

void Lowering::bind(const Json& output, VariableId variable, Names& names) {
  const auto& [kind, value] = alternative(output);
  if (item_kind(kind).empty()) {
    if (kind.starts_with("as_sym_") && value.contains("as_name"))
      program_.variables[variable].type = type_of_kind(kind);
    if (value.contains("name") || value.contains("as_name")) names[value.begin().value().get<std::string>()] = variable;
    if (value.contains("as_tensor")) bind(value, variable, names);
    return;
  }
  const std::vector<SourceType> types(value.size(), type_of_kind(item_kind(kind)));
  const Variables items = emit("prim::ListUnpack", {variable}, types).results;
  for (size_t i = 0; i < items.size(); ++i) bind(Json::object({{item_kind(kind), value.at(i)}}), items[i], names);
}

const OperatorSchema* Lowering::schema_of(const std::string& op, const std::string& overload) {
  const auto [entry, is_new] = schemas_.try_emplace(op + "." + overload);
  if (is_new) entry->second = find_schema_(op, overload);
  return entry->second ? &*entry->second : nullptr;
}

Instruction& Lowering::emit(const std::string& op, const Variables& arguments, const std::vector<SourceType>& results) {
  Instruction& instruction = block_->instructions.emplace_back(Instruction{.op = op});
  origin_.op = op;
  instruction.origin = std::make_shared<const Origin>(origin_);
  ++origin_.instruction;
  for (const VariableId argument : arguments) instruction.arguments.push_back({.variable = argument});
  for (const SourceType& type : results) instruction.results.push_back(program_.add_variable(type));
  return instruction;
}

VariableId Lowering::call(const std::string& op, const std::string& overload, const Variables& arguments) {
  const OperatorSchema* schema = schema_of(op, overload);
  if (schema == nullptr) throw Error::unsupported("this PyTorch lacks {}.{}", op, overload);
  Instruction& instruction = emit(op, {}, schema->results);
  instruction.overload = overload;
  instruction.arguments = schema->arguments;
  for (size_t i = 0; i < instruction.arguments.size(); ++i) {
    SourceArgument& argument = instruction.arguments[i];
    argument.variable = i < arguments.size() ? arguments[i] : constant(argument.default_value.value_or(SourceValue()));
  }
  return instruction.results.empty() ? constant({}) : instruction.results[0];
}

Variables Lowering::lower_operator(const Json& node, const std::string& op, const std::string& overload,
                                   const Names& names) {
  std::vector<SourceArgument> given;
  for (const Json& input : node.at("inputs")) given.push_back({input.at("name"), value_of(input.at("arg"), names)});
  const OperatorSchema* schema = schema_of(op, overload);
  // An operator that LibTorch does not know keeps the arguments that the archive names.
  OperatorSchema stated{given};
  for (const Json& output : node.at("outputs")) stated.results.push_back(type_of_kind(alternative(output).first));
  Instruction& instruction = emit(op, {}, (schema != nullptr ? *schema : stated).results);
  instruction.overload = overload;
  instruction.arguments = (schema != nullptr ? *schema : stated).arguments;
  if (schema == nullptr) return instruction.results;

  instruction.pointwise = schema->pointwise;
  for (SourceArgument& argument : instruction.arguments) {
    const auto found =
        std::find_if(given.begin(), given.end(), [&](const auto& other) { return other.name == argument.name; });
    if (found == given.end() && !argument.default_value)
      throw Error::bad_input("{} lacks its argument {}", op, argument.name);
    argument.variable = found != given.end() ? found->variable : constant(*argument.default_value);
    if (found != given.end()) given.erase(found);
  }
  if (!given.empty()) throw Error::unsupported("{} has no argument {} in this PyTorch", op, given.front().name);
  return instruction.results;
}

std::optional<VariableId> Lowering::lower_arithmetic(const std::string& name, Variables operands, TypeKind result) {
  static const std::map<std::string, std::string> kOperators = {{"add", "aten::add"},
                                                                {"sub", "aten::sub"},
                                                                {"mul", "aten::mul"},
                                                                {"floordiv", "aten::floordiv"},
                                                                {"mod", "aten::remainder"},
                                                                {"truediv", "aten::div"},
                                                                {"pow", "aten::pow"},
                                                                {"neg", "aten::neg"},
                                                                {"eq", "aten::eq"},
                                                                {"ne", "aten::ne"},
                                                                {"lt", "aten::lt"},
                                                                {"le", "aten::le"},
                                                                {"gt", "aten::gt"},
                                                                {"ge", "aten::ge"},
                                                                {"and_", "aten::__and__"},
                                                                {"or_", "aten::__or__"},
                                                                {"lshift", "aten::__lshift__"},
                                                                {"rshift", "aten::__rshift__"},
                                                                {"sym_max", "prim::max"},
                                                                {"sym_min", "prim::min"},
                                                                {"sym_int", "aten::Int"},
                                                                {"trunc", "aten::Int"},
                                                                {"floor", "aten::floor"},
                                                                {"ceil", "aten::ceil"},
                                                                {"sym_float", "aten::Float"},
                                                                {"_sym_sqrt", "aten::sqrt"},
                                                                {"sym_sqrt", "aten::sqrt"},
                                                                {"abs", "prim::abs"}};
  if (operands.empty()) return std::nullopt;
  if (name == "sym_not") return call("aten::__not__", "", operands);
  if (name == "sym_ite" && operands.size() == 3) {
    const auto giving = [](VariableId value) { return [value](const Variables&) { return Variables{value}; }; };
    return emit_control("prim::If", {operands[0]}, {}, {giving(operands[1]), giving(operands[2])}).at(0);
  }
  const bool converts = name == "pos" || name == "sym_int" || name == "trunc" || name == "sym_float";
  if (converts && kind_of(operands[0]) == result) return operands[0];
  if (!kOperators.contains(name)) return std::nullopt;

  // TorchScript has an overload for each type, so the operands are brought to the widest of theirs.
  TypeKind widest = TypeKind::Bool;
  for (const VariableId operand : operands) widest = std::max(widest, kind_of(operand));
  if (widest > TypeKind::Float) return std::nullopt;
  for (VariableId& operand : operands) {
    if (kind_of(operand) == widest) continue;
    operand =
        call(widest == TypeKind::Int ? "aten::Int" : "aten::Float", to_string(SourceType{kind_of(operand)}), {operand});
  }
  const bool is_whole_power = name == "pow" && result == TypeKind::Int;
  return call(kOperators.at(name), is_whole_power ? "int_to_int" : to_string(SourceType{widest}), operands);
}

Variables Lowering::emit_control(const std::string& op, const Variables& arguments,
                                 const std::vector<SourceType>& parameters, const std::vector<Body>& bodies,
                                 size_t extra) {
  SourceBlock* const outer = block_;
  Instruction& instruction = emit(op, arguments, {});
  instruction.blocks.resize(bodies.size());
  for (size_t i = 0; i < bodies.size(); ++i) {
    block_ = &instruction.blocks[i];
    for (const SourceType& type : parameters) block_->parameters.push_back(program_.add_variable(type));
    const Variables results = bodies[i](block_->parameters);
    block_->results = results;
    if (results.size() != instruction.blocks[0].results.size())
      throw Error::bad_input("two branches give different numbers of results");
  }
  block_ = outer;
  for (const VariableId result : part_of(instruction.blocks[0].results, extra, instruction.blocks[0].results.size())) {
    instruction.results.push_back(program_.add_variable(program_.variables[result].type));
  }
  return instruction.results;
}

Variables Lowering::emit_loop(VariableId limit, VariableId condition, const Variables& carried, const Body& body) {
  std::vector<SourceType> parameters = {{TypeKind::Int}};
  for (const VariableId variable : carried) parameters.push_back(program_.variables[variable].type);
  return emit_control("prim::Loop", joined({limit, condition}, carried), parameters, {body}, 1);
}

VariableId Lowering::truth_of(VariableId condition) {
  return kind_of(condition) == TypeKind::Tensor ? call("aten::Bool", "Tensor", {condition}) : condition;
}

Variables Lowering::lower_while(const Json& inputs, const Names& names) {
  const Variables initial = values_of(inputs.at(2).at("arg"), names);
  const Variables shared = values_of(inputs.at(3).at("arg"), names);
  const auto test = [&](const Variables& carried) {
    return truth_of(part_of(inline_graph(graph_at(inputs, 0), joined(carried, shared)), 0, 1).front());
  };
  return emit_loop(constant(INT64_MAX), test(initial), initial, [&](const Variables& parameters) {
    const Variables next = inline_graph(graph_at(inputs, 1), joined(part_of(parameters, 1, parameters.size()), shared));
    return joined({test(next)}, next);
  });
}

/// The body takes the carried values, an item of each sequence and the shared values. It gives the next carried
/// values, and then items that are stacked.
Variables Lowering::lower_scan(const Json& body, const Variables& initial, const Variables& sequences,
                               const Variables& shared) {
  Variables lists;
  for (size_t i = initial.size(); i < body.at("outputs").size(); ++i) {
    lists.push_back(emit("prim::ListConstruct", {}, {type_of_kind("as_tensors")}).results[0]);
  }
  const VariableId count = call("aten::size", "int", {part_of(sequences, 0, 1).front(), constant(0)});
  Variables results = emit_loop(count, constant(true), initial, [&](const Variables& parameters) {
    Variables inputs = part_of(parameters, 1, parameters.size());
    for (const VariableId sequence : sequences)
      inputs.push_back(call("aten::select", "int", {sequence, constant(0), parameters[0]}));
    const Variables outputs = inline_graph(body, joined(inputs, shared));
    for (size_t i = 0; i < lists.size(); ++i) call("aten::append", "t", {lists[i], outputs[initial.size() + i]});
    return joined({constant(true)}, part_of(outputs, 0, initial.size()));
  });
  for (const VariableId list : lists) results.push_back(call("aten::stack", "", {list}));
  return results;
}

std::optional<Variables> Lowering::lower_higher_order(const std::string& name, const Json& inputs, const Names& names) {
  const auto values_at = [&](size_t position) { return values_of(inputs.at(position).at("arg"), names); };
  const auto inline_wrapped = [&](size_t position) {
    Variables operands;
    for (size_t i = position + 1; i < inputs.size(); ++i) operands = joined(operands, values_at(i));
    return inline_graph(graph_at(inputs, position), operands);
  };
  if (name == "cond") {
    const Variables operands = values_at(3);
    const auto arm = [&](size_t position) {
      return [&, position](const Variables&) { return inline_graph(graph_at(inputs, position), operands); };
    };
    return emit_control("prim::If", {truth_of(value_of(inputs.at(0).at("arg"), names))}, {}, {arm(1), arm(2)});
  }
  if (name == "while_loop") return lower_while(inputs, names);
  if (name == "map_impl") return lower_scan(graph_at(inputs, 0), {}, values_at(1), values_at(2));
  if (name == "scan") return lower_scan(graph_at(inputs, 0), values_at(1), values_at(2), values_at(3));
  if (name == "wrap_with_autocast") {
    const bool outer = std::exchange(autocasts_, inputs.at(2).at("arg").at("as_bool").get<bool>());
    const Variables results = inline_wrapped(4);
    autocasts_ = outer;
    return results;
  }
  if (name != "wrap_with_set_grad_enabled") return std::nullopt;
  const VariableId was_enabled = call("aten::is_grad_enabled", "", {});
  call("aten::set_grad_enabled", "", values_at(0));
  const Variables results = inline_wrapped(1);
  call("aten::set_grad_enabled", "", {was_enabled});
  return results;
}

void Lowering::place_at(const Json& node) {
  const Json& metadata = node.at("metadata");
  origin_.module = module_of(metadata.value("nn_module_stack", ""));
  origin_.source = user_frame_of_export(metadata.value("stack_trace", "")).value_or("");
}

void Lowering::lower_nodes(const Json& graph, std::span<const Json* const> nodes, Names& names) {
  while (!nodes.empty()) {
    const Json& node = *nodes.front();
    place_at(node);
    const size_t mapped = lower_vmap(graph, nodes, names);
    nodes = nodes.subspan(std::max<size_t>(mapped, 1));
    if (mapped > 0) continue;
    // The casts stand in for the operands during this node alone.
    Names casts = autocasts_ ? autocast_operands(graph, node, names) : Names();
    for (auto& [name, variable] : casts) std::swap(names.at(name), variable);
    const std::optional<Json> rewritten = with_default_dtype(graph, node, names);
    lower_node(rewritten ? *rewritten : node, names);
    for (const auto& [name, variable] : casts) names.at(name) = variable;
  }
}

void Lowering::lower_node(const Json& node, Names& names) {
  const auto target = node.at("target").get<std::string>();
  const std::string last = target.substr(target.rfind('.') + 1);
  Json outputs = node.at("outputs");

  std::optional<Variables> results;
  std::string op = target;
  std::string overload;
  if (target.starts_with("torch.ops.higher_order.")) {
    op = "higher_order::" + last;
    results = lower_higher_order(last, node.at("inputs"), names);
    if (results && outputs.size() == 1 && outputs[0].contains("as_tensors")) {
      results = emit("prim::ListConstruct", *results, {type_of_kind("as_tensors")}).results;
    }
  } else if (constexpr std::string_view kPrefix = "torch.ops."; target.starts_with(kPrefix)) {
    op = target.substr(kPrefix.size(), target.size() - kPrefix.size() - last.size() - 1);
    if (const size_t dot = op.find('.'); dot != std::string::npos) op.replace(dot, 1, "::");
    overload = last == "default" ? "" : last;
    results = lower_python_operator(op, node.at("inputs"), names);
  } else if (outputs.size() == 1) {
    Variables operands;
    for (const Json& input : node.at("inputs")) operands.push_back(value_of(input.at("arg"), names));
    const TypeKind result = type_of_kind(alternative(outputs[0]).first).kind;
    if (const std::optional<VariableId> number = lower_arithmetic(last, operands, result)) results = Variables{*number};
  }
  if (!results) results = lower_operator(node, op, overload, names);
  for (size_t i = 0; i < std::min(outputs.size(), results->size()); ++i) bind(outputs[i], (*results)[i], names);
}

Variables Lowering::inline_graph(const Json& graph, const Variables& inputs) {
  if (++depth_ > kDeepestNesting) throw Error::bad_input("its subgraphs nest more than {} deep", kDeepestNesting);
  const Json& parameters = graph.at("inputs");
  if (parameters.size() != inputs.size()) {
    throw Error::bad_input("a graph takes {} inputs, but gets {}", parameters.size(), inputs.size());
  }
  const Origin outer = origin_;
  Names names;
  for (size_t i = 0; i < inputs.size(); ++i) bind(parameters.at(i), inputs[i], names);
  Nodes nodes;
  for (const Json& node : graph.at("nodes")) nodes.push_back(&node);
  lower_nodes(graph, nodes, names);
  note_stated_types(graph, names);
  Variables outputs;
  for (const Json& output : graph.at("outputs")) outputs.push_back(value_of(output, names));
  origin_ = {outer.op, outer.module, outer.source, origin_.instruction};
  --depth_;
  return outputs;
}

}  // namespace lockstep::exported

// What an archive states of its values: their types are kept for the walk to check, and they show where an operator
// has taken PyTorch's default dtype, which the archive does not record.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "converter/export/lowering.h"

namespace lockstep::exported {
namespace {

std::optional<StatedType> stated_type(const Json& meta) {
  StatedType type;
  try {
    type.dtype = dtype_of(meta.at("dtype"));
  } catch (const Error&) {
    // Whichever operator makes or takes such a value is refused.
    return std::nullopt;
  }
  for (const Json& size : meta.at("sizes")) {
    const Json& example = size.contains("as_expr") ? size.at("as_expr").at("hint") : size;
    type.dims.push_back(example.contains("as_int") ? example.at("as_int").get<int64_t>() : -1);
  }
  return type;
}

std::vector<std::string> tensor_names(const Json& argument) {
  std::vector<std::string> names;
  if (argument.contains("as_tensor")) names.push_back(argument.at("as_tensor").at("name"));
  for (const Json& item : argument.value("as_tensors", Json::array())) names.push_back(item.at("name"));
  return names;
}

bool is_inexact(DType dtype) { return is_floating(real_dtype(dtype)); }

}  // namespace

void Lowering::note_stated_types(const Json& graph, const Names& names) {
  if (!graph.contains("tensor_values")) return;
  for (const auto& [name, meta] : graph.at("tensor_values").items()) {
    const auto found = names.find(name);
    if (found == names.end()) continue;
    std::optional<StatedType>& stated = program_.variables[found->second].stated;
    if (!stated) stated = stated_type(meta);
  }
}

std::optional<Json> Lowering::with_default_dtype(const Json& graph, const Json& node, Names& names) {
  const auto dtype_named = [&](const std::string& name) -> std::optional<DType> {
    const std::optional<StatedType> type =
        graph.at("tensor_values").contains(name) ? stated_type(graph.at("tensor_values").at(name)) : std::nullopt;
    return type ? std::optional(type->dtype) : std::nullopt;
  };
  constexpr std::string_view kPrefix = "torch.ops.aten.";
  const auto target = node.at("target").get<std::string>();
  const Json& outputs = node.at("outputs");
  // `bincount` gives float64 for integer weights under any default.
  if (!target.starts_with(kPrefix) || target.ends_with(".bincount.default") || outputs.size() != 1 ||
      !outputs[0].contains("as_tensor")) {
    return std::nullopt;
  }
  const std::string result = tensor_names(outputs[0]).front();
  const std::optional<DType> dtype = dtype_named(result);
  if (!dtype || !is_inexact(*dtype) || real_dtype(*dtype) == DType::F32) return std::nullopt;
  for (const Json& input : node.at("inputs")) {
    if (input.at("arg").contains("as_scalar_type")) return std::nullopt;
    for (const std::string& name : tensor_names(input.at("arg"))) {
      if (is_inexact(dtype_named(name).value_or(DType::F32))) return std::nullopt;
    }
  }

  Json explicit_node = node;
  Json& inputs = explicit_node.at("inputs");
  const size_t dot = target.rfind('.');
  const std::string op = "aten::" + target.substr(kPrefix.size(), dot - kPrefix.size());
  const OperatorSchema* schema = schema_of(op, target.ends_with(".default") ? "" : target.substr(dot + 1));
  if (schema != nullptr && std::ranges::count(schema->arguments, "dtype", &SourceArgument::name) > 0) {
    std::erase_if(inputs.get_ref<Json::array_t&>(), [](const Json& input) { return input.at("name") == "dtype"; });
    inputs.push_back(
        {{"name", "dtype"}, {"arg", {{"as_scalar_type", graph.at("tensor_values").at(result).at("dtype")}}}});
    return explicit_node;
  }

  // One operand of that dtype promotes the rest.
  const auto replace = [&](Json& input, VariableId operand) {
    const std::string name = result + " operand";
    names[name] = operand;
    input.at("arg") = {{"as_tensor", {{"name", name}}}};
    return explicit_node;
  };
  const VariableId real = constant(real_dtype(*dtype));
  for (Json& input : inputs) {
    if (input.at("name") == "condition" || !input.at("arg").contains("as_tensor")) continue;
    return replace(input, call("aten::to", "dtype", {value_of(input.at("arg"), names), real}));
  }
  if (target != "torch.ops.aten.where.Scalar") return std::nullopt;
  explicit_node.at("target") = "torch.ops.aten.where.ScalarOther";
  return replace(inputs.at(1), call("aten::scalar_tensor", "", {value_of(inputs.at(1).at("arg"), names), real}));
}

}  // namespace lockstep::exported

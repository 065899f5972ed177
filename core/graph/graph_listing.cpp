#include "core/graph/graph.h"
#include "core/graph/named_attributes.h"

namespace lockstep {
namespace {

std::string reference(Value value) {
  if (!value) return "none";
  if (!value.name().empty()) return "@" + printable(value.name());
  const Tensor& constant = value.constant();
  if (!constant) return format_text("%{}", value.id());
  return constant.rank() == 0 && !is_complex(constant.dtype()) ? to_string(constant.reals()[0])
                                                               : format_text("@{}", constant);
}

std::string listed(const Values& values, bool with_types) {
  std::vector<std::string> items;
  for (const Value value : values) items.push_back(reference(value) + (with_types ? ": " + to_string(value) : ""));
  return join(items, ", ");
}

std::string describe(const Node& node) {
  std::string line = node.outputs().empty() ? "" : listed(node.outputs(), true) + " = ";
  line += format_text("{}({})", node.op().name, listed(node.inputs(), false));
  for (size_t i = 0; i < node.attributes().size(); ++i) {
    const AttributeDef& def = node.op().attributes[i];
    const std::string value = to_string(def, node.attributes()[i]);
    if (def.required || value != to_string(def, def.default_value)) line += format_text(" {}={}", def.name, value);
  }
  const std::string place = to_string(*node.origin());
  return printable(place.empty() ? line : line + "  # " + place);
}

void list_block(const Block& block, const std::string& indent, std::string& text) {
  text += format_text("{}block({}):\n", indent, printable(listed(block.parameters, true)));
  for (const Node* node : block.nodes) {
    text += format_text("{}  {}\n", indent, describe(*node));
    for (const Block* body : node->bodies()) list_block(*body, indent + "    ", text);
  }
  text += format_text("{}  return {}\n", indent, listed(block.results, false));
}

}  // namespace

std::string to_string(const Graph& graph) {
  std::string text;
  list_block(graph.main(), "", text);
  return text;
}

}  // namespace lockstep

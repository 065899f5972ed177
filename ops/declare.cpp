#include "ops/declare.h"

#include <algorithm>
#include <cstring>

#include "ops/kernel.h"

namespace lockstep::ops {

OpDef declare_op(const char* name, const char* family, const char* doc, Words outputs) {
  return {.name = name, .family = family, .doc = doc, .outputs = {outputs.begin(), outputs.end()}};
}

void declare_input(OpDef& op, const char* name, bool optional, bool variadic) {
  op.inputs.push_back({name, optional, variadic});
}

void declare_attribute(OpDef& op, const char* name, AttributeType type, bool optional, bool required, Words choices,
                       Words older_names, const char* doc) {
  op.attributes.push_back({.name = name,
                           .type = type,
                           .optional = optional,
                           .required = required,
                           .choices = {choices.begin(), choices.end()},
                           .older_names = {older_names.begin(), older_names.end()},
                           .doc = doc});
}

void declare_defaults(OpDef& op, const Attributes& defaults) {
  for (size_t i = 0; i < defaults.size(); ++i) op.attributes[i].default_value = defaults[i];
}

size_t position_of(const OpDef& op, const std::vector<const OpDef*>& ops) {
  const auto found = std::find(ops.begin(), ops.end(), &op);
  if (found == ops.end()) throw Error::internal("{} has no elementwise formula", op.name);
  return found - ops.begin();
}

void copy_bytes(const KernelCall& call) {
  std::memcpy(call.output().data(), call.input().data(), call.output().byte_size());
}

const Node& add_node(const OpDef& op, Values inputs, Attributes attributes) {
  const auto given = std::find_if(inputs.begin(), inputs.end(), [](Value input) { return static_cast<bool>(input); });
  if (given == inputs.end()) throw Error::bad_input("{} needs at least one tensor", op.name);
  Graph& graph = given->graph();
  return graph.add(op, std::move(inputs), std::move(attributes));
}

Values followed_by(Values first, const Values& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

const Attributes& attributes_of(const Node& node, const OpDef& op) {
  if (&node.op() != &op) throw Error::internal("a {} node is being read as {}", node.op().name, op.name);
  return node.attributes();
}

void encode_into(Attribute& to, const Expr& value) { to.items = {value}; }
void encode_into(Attribute& to, const std::string& value) { to.text = value; }
void encode_into(Attribute& to, const std::vector<int64_t>& values) { to.items.assign(values.begin(), values.end()); }
void encode_into(Attribute& to, const std::vector<double>& values) { to.items.assign(values.begin(), values.end()); }
void encode_into(Attribute& to, const std::vector<Expr>& values) { to.items = values; }

void decode(const Attribute& from, bool& value) { value = from.items.at(0).truth(); }
void decode(const Attribute& from, int64_t& value) { value = from.items.at(0).integer(); }
void decode(const Attribute& from, double& value) { value = from.items.at(0).real(); }
void decode(const Attribute& from, Expr& value) { value = from.items.at(0); }
void decode(const Attribute& from, std::string& value) { value = from.text; }
void decode(const Attribute& from, std::vector<int64_t>& values) { values = to_dims(from.items); }
void decode(const Attribute& from, std::vector<Expr>& values) { values = from.items; }

void decode(const Attribute& from, std::vector<double>& values) {
  values.clear();
  for (const Expr& item : from.items) values.push_back(item.real());
}

}  // namespace lockstep::ops

#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/graph/graph.h"

// What the code generated from ops.yaml calls. Little of it is inline, so that those files compile quickly.
namespace lockstep::ops {

using Words = std::initializer_list<const char*>;

OpDef declare_op(const char* name, const char* family, const char* doc, Words outputs);
void declare_input(OpDef& op, const char* name, bool optional, bool variadic);
void declare_attribute(OpDef& op, const char* name, AttributeType type, bool optional, bool required, Words choices,
                       Words older_names, const char* doc);
void declare_defaults(OpDef& op, const Attributes& defaults);

/// Every op of the ops.yaml files.
std::vector<const OpDef*> declared_ops();
size_t position_of(const OpDef& op, const std::vector<const OpDef*>& ops);

/// The plain kernel of every view.
void copy_bytes(const KernelCall& call);

/// Adds to the graph of the first operand.
const Node& add_node(const OpDef& op, Values inputs, Attributes attributes);
Values followed_by(Values first, const Values& rest);

/// Throws where `node` is of another op.
const Attributes& attributes_of(const Node& node, const OpDef& op);

void encode_into(Attribute& to, const Expr& value);
void encode_into(Attribute& to, const std::string& value);
void encode_into(Attribute& to, const std::vector<int64_t>& values);
void encode_into(Attribute& to, const std::vector<double>& values);
void encode_into(Attribute& to, const std::vector<Expr>& values);

template <typename Enum>
  requires std::is_enum_v<Enum>
void encode_into(Attribute& to, Enum value) {
  encode_into(to, Expr(static_cast<int>(value)));
}

template <typename T>
void encode_into(Attribute& to, const std::optional<T>& value) {
  if (value) encode_into(to, *value);
}

void decode(const Attribute& from, bool& value);
void decode(const Attribute& from, int64_t& value);
void decode(const Attribute& from, double& value);
void decode(const Attribute& from, Expr& value);
void decode(const Attribute& from, std::string& value);
void decode(const Attribute& from, std::vector<int64_t>& values);
void decode(const Attribute& from, std::vector<double>& values);
void decode(const Attribute& from, std::vector<Expr>& values);

template <typename Enum>
  requires std::is_enum_v<Enum>
void decode(const Attribute& from, Enum& value) {
  value = static_cast<Enum>(from.items.at(0).integer());
}

template <typename T>
void decode(const Attribute& from, std::optional<T>& value) {
  if (!from.items.empty()) decode(from, value.emplace());
}

}  // namespace lockstep::ops

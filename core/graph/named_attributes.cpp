#include "core/graph/named_attributes.h"

#include <algorithm>

#include "core/error.h"

namespace lockstep {
namespace {

using Type = AttributeType;

bool is_list(Type type) {
  return type == Type::Ints || type == Type::Floats || type == Type::Sizes || type == Type::Numbers;
}
bool is_spelled(Type type) { return type == Type::DType || type == Type::Choice; }
bool may_be_symbolic(Type type) { return type >= Type::Size && type <= Type::Numbers; }

std::string spelling(const AttributeDef& def, const Attribute& attribute) {
  if (attribute.items.empty()) return "";
  const int64_t index = attribute.items.front().integer();
  return def.type == Type::DType ? to_string(static_cast<DType>(index)) : def.choices.at(index);
}

Expr read_spelling(const AttributeDef& def, const std::string& text) {
  if (def.type == Type::DType) {
    if (const std::optional<DType> dtype = parse_dtype(text)) return static_cast<int>(*dtype);
    throw Error::bad_input("is '{}', which is no dtype", printable(text));
  }
  const auto found = std::find(def.choices.begin(), def.choices.end(), text);
  if (found == def.choices.end()) {
    throw Error::bad_input("is '{}', but must be one of {}", printable(text), join(def.choices, ", "));
  }
  return found - def.choices.begin();
}

Expr checked_item(Type type, const Expr& item) {
  if (!item.is_constant() && !may_be_symbolic(type)) throw Error::bad_input("must be fixed, but is {}", item);
  if (type == Type::Number || type == Type::Numbers) return item;
  if (type == Type::Float || type == Type::Floats) return to_real(item);
  if (item.type() == Expr::Type::Real) throw Error::bad_input("takes integers, but got {}", item);
  return type == Type::Bool ? to_bool(item) : to_int(item);
}

Attribute checked(const AttributeDef& def, const Attribute& given) {
  if (def.optional && given.items.empty() && given.text.empty()) return {};
  if (def.type == Type::Text || is_spelled(def.type)) {
    if (!given.items.empty()) throw Error::bad_input("takes a text, but got {}", given.items);
    return def.type == Type::Text ? given : Attribute{.items = {read_spelling(def, given.text)}};
  }
  if (!given.text.empty()) throw Error::bad_input("takes numbers, but got '{}'", printable(given.text));
  if (!is_list(def.type) && given.items.size() != 1) throw Error::bad_input("takes one value, but got {}", given.items);
  Attribute result;
  for (const Expr& item : given.items) result.items.push_back(checked_item(def.type, item));
  return result;
}

size_t position_of(const OpDef& op, const std::string& name) {
  std::vector<std::string> known;
  for (const AttributeDef& def : op.attributes) {
    if (def.name == name || std::count(def.older_names.begin(), def.older_names.end(), name) > 0) return known.size();
    known.push_back(def.name);
  }
  throw Error::bad_input("{} has no attribute '{}'; it has {}", op.name, printable(name),
                         known.empty() ? "none" : join(known, ", "));
}

}  // namespace

Attributes resolve_attributes(const OpDef& op, const NamedAttributes& named) {
  Attributes attributes(op.attributes.size());
  std::vector<bool> given(op.attributes.size());
  for (const auto& [name, attribute] : named) {
    const size_t position = position_of(op, name);
    const AttributeDef& def = op.attributes[position];
    if (given[position]) throw Error::bad_input("{} got its attribute '{}' twice", op.name, def.name);
    given[position] = true;
    try {
      attributes[position] = checked(def, attribute);
    } catch (const Error& error) {
      throw Error::bad_input("the attribute '{}' of {} {}", name, op.name, error.what());
    }
  }
  for (size_t i = 0; i < attributes.size(); ++i) {
    if (given[i]) continue;
    if (op.attributes[i].required)
      throw Error::bad_input("{} needs its attribute '{}'", op.name, op.attributes[i].name);
    attributes[i] = op.attributes[i].default_value;
  }
  return attributes;
}

NamedAttributes name_attributes(const OpDef& op, const Attributes& attributes) {
  NamedAttributes named;
  for (size_t i = 0; i < attributes.size(); ++i) {
    const AttributeDef& def = op.attributes[i];
    const Attribute& value = attributes[i];
    if (!def.required && identical(value.items, def.default_value.items) && value.text == def.default_value.text)
      continue;
    named.emplace_back(def.name, is_spelled(def.type) ? Attribute{.text = spelling(def, value)} : value);
  }
  return named;
}

std::string to_string(const AttributeDef& def, const Attribute& attribute) {
  if (def.type == Type::Text) return "\"" + printable(attribute.text) + "\"";
  if (is_list(def.type)) return to_string(attribute.items);
  if (attribute.items.empty()) return "none";
  return is_spelled(def.type) ? spelling(def, attribute) : to_string(attribute.items.front());
}

}  // namespace lockstep

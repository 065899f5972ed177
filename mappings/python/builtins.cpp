#include "mappings/python/builtins.h"

#include "ops/build.h"

namespace lockstep {

const MappingTable& python_builtins() {
  static const MappingTable kBuiltins = [] {
    MappingTable table;
    add_number_builtins(table);
    add_container_builtins(table);
    add_text_builtins(table);
    return table;
  }();
  return kBuiltins;
}

Expr equality(const SourceValue& a, const SourceValue& b) {
  if (a.is_number() && b.is_number()) return eq(a.number(), b.number());
  if (a.is_tensor() && b.is_tensor() && a.identity() != b.identity()) {
    throw Error::unsupported("comparing containers of tensors is not supported");
  }
  if (a.kind() == SourceValue::Kind::Dict && b.kind() == a.kind() && a.identity() != b.identity()) {
    throw Error::unsupported("comparing dicts is not supported");
  }
  // Strings and optionals that only a run decides are objects too.
  if (a.kind() == SourceValue::Kind::Object || b.kind() == SourceValue::Kind::Object) {
    throw Error::unsupported("comparing {} with {} is not supported", a, b);
  }
  if (!a.is_sequence() || !b.is_sequence()) return same_value(a, b);
  Expr equal = a.items().size() == b.items().size();
  for (size_t i = 0; i < a.items().size() && !provably(!equal); ++i)
    equal = equal && equality(a.items()[i], b.items()[i]);
  return equal;
}

int64_t fixed_integer(Call& call, size_t position) {
  return ops::fix_size(call.graph(), to_int(call.argument_at(position).number()),
                       format_text("{} picks or counts Python's items with it", call.op()));
}

std::string python_text(const SourceValue& value) { return value.is_text() ? value.text() : to_string(value); }

}  // namespace lockstep

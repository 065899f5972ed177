#include "converter/walk/columns.h"

#include <algorithm>
#include <map>

#include "converter/walk/rows.h"
#include "converter/walk/snapshot.h"
#include "mappings/python/builtins.h"

namespace lockstep::walk {
namespace {

using Kind = SourceValue::Kind;

constexpr const char* kColumns = "?columns";

/// What an operator's results for the columns make together.
enum class Gives : uint8_t { Count, Item, NewList, SameList };

const SourceValues& columns_in(const SourceValue& list) {
  return list.items().front().object().attributes[0].second.items();
}

Call call_on_column(Call& call, size_t place) {
  std::vector<Call::Argument> arguments;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    const SourceValue& value = call.argument_at(i);
    arguments.push_back({call.arguments()[i].name, value.kind() == Kind::List    ? column_of(value, place)
                                                   : value.kind() == Kind::Tuple ? value.items().at(place)
                                                                                 : value});
  }
  return {call.graph(), call.op(), std::move(arguments), {}};
}

}  // namespace

bool is_held_as_columns(const SourceValue& value) {
  if (value.kind() != Kind::List || value.items().size() != 1) return false;
  const SourceValue& item = value.items().front();
  return item.kind() == Kind::Object && item.object().class_name == kColumns;
}

SourceValue list_of_columns(const SourceValues& columns) {
  return SourceValue::list(
      {SourceValue::object({.class_name = kColumns, .attributes = {{"columns", SourceValue::tuple(columns)}}})});
}

bool has_columns(const SourceValue& list) {
  if (list.kind() != Kind::List || list.items().empty()) return false;
  const auto is_tuple = [&](const SourceValue& item) {
    return item.kind() == Kind::Tuple && !item.items().empty() && item.items().size() == list.items()[0].items().size();
  };
  return is_held_as_columns(list) || std::ranges::all_of(list.items(), is_tuple);
}

size_t count_columns(const SourceValue& list) {
  return (is_held_as_columns(list) ? columns_in(list) : list.items().front().items()).size();
}

SourceValue column_of(const SourceValue& list, size_t place) {
  if (is_held_as_columns(list)) return SourceValue::list(columns_in(list).at(place).items());
  SourceValues column;
  for (const SourceValue& item : list.items()) column.push_back(item.items().at(place));
  return SourceValue::list(column);
}

SourceValue apply_to_columns(Call& call) {
  static const std::map<std::string_view, Gives> kOperators = {
      {"aten::len", Gives::Count},       {"aten::__getitem__", Gives::Item},   {"aten::pop", Gives::Item},
      {"aten::Delete", Gives::Item},     {"aten::slice", Gives::NewList},      {"aten::add", Gives::NewList},
      {"aten::list", Gives::NewList},    {"aten::copy", Gives::NewList},       {"aten::append", Gives::SameList},
      {"aten::extend", Gives::SameList}, {"aten::add_", Gives::SameList},      {"aten::insert", Gives::SameList},
      {"aten::clear", Gives::SameList},  {"aten::_set_item", Gives::SameList}, {"aten::reverse", Gives::SameList}};
  const auto found = kOperators.find(call.op());
  const SourceValue& list = call.argument_at(0);
  if (found == kOperators.end() || list.kind() != Kind::List)
    throw Error::unsupported("it is not supported on a list of tuples whose length depends on the run");

  SourceValues columns;
  SourceValues results;
  bool changed = false;
  for (size_t place = 0; place < count_columns(has_columns(list) ? list : call.argument_at(1)); ++place) {
    Call part = call_on_column(call, place);
    results.push_back(needs_rows(part) ? apply_to_rows(part) : (*python_builtins().find(call.op()))(part));
    changed |= !has_same_parts(columns.emplace_back(part.argument_at(0)), column_of(list, place));
  }
  if (changed) list.items() = list_of_columns(columns).items();
  switch (found->second) {
    case Gives::Count: return results.front();
    case Gives::Item: return SourceValue::tuple(results);
    case Gives::NewList: return list_of_columns(results);
    case Gives::SameList: break;
  }
  return list;
}

}  // namespace lockstep::walk

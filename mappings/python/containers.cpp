#include <algorithm>

#include "mappings/python/builtins.h"
#include "mappings/source_tensor.h"
#include "ops/build.h"

namespace lockstep {
namespace {

using Kind = SourceValue::Kind;

const SourceValue& container(Call& call) { return call.argument_at(0); }
bool is_dict(Call& call) { return container(call).kind() == Kind::Dict; }

/// A string's characters, or a sequence's items.
SourceValues items_of(const SourceValue& value) {
  if (!value.is_text()) return value.items();
  SourceValues characters;
  for (const char character : value.text()) characters.emplace_back(std::string(1, character));
  return characters;
}

size_t place_in(size_t size, int64_t index) {
  const auto count = static_cast<int64_t>(size);
  if (index < -count || index >= count) throw Error::bad_input("index {} is out of range for {} items", index, size);
  return index < 0 ? index + count : index;
}

bool is_equal(Call& call, const SourceValue& a, const SourceValue& b) {
  if (a.is_tensor()) return a.identity() == b.identity();
  const Expr equal = equality(a, b);
  if (!equal.example()) throw Error::unsupported("looking up {}, which depends on data, is not supported", b);
  return ops::decide(call.graph(), equal, "the model looks an item up by it");
}

SourceEntries::iterator entry_of(Call& call, const SourceValue& key) {
  SourceEntries& entries = container(call).entries();
  return std::find_if(entries.begin(), entries.end(),
                      [&](const auto& entry) { return is_equal(call, entry.first, key); });
}

/// The value under the second argument, or null.
SourceValue* lookup(Call& call) {
  const auto entry = entry_of(call, call.argument_at(1));
  return entry == container(call).entries().end() ? nullptr : &entry->second;
}

void set_entry(Call& call, const SourceValue& key, const SourceValue& value) {
  SourceEntries& entries = container(call).entries();
  const auto entry = entry_of(call, key);
  (entry == entries.end() ? entries.emplace_back(key, value) : *entry).second = value;
}

SourceValue fallback(Call& call) { return call.arguments().size() > 2 ? call.argument_at(2) : SourceValue(); }

Error missing_key(Call& call) { return Error::bad_input("the dict has no key {}", call.argument_at(1)); }

/// An index that only a run knows can still pick among numbers.
SourceValue pick(Call& call, const SourceValues& items, const Expr& index) {
  const int64_t count = std::ssize(items);
  ops::check_that(call.graph(), le(-count, index) && lt(index, count),
                  format_text("index {} is out of range for {} items", index, count));
  const Expr place = mod(index, count);
  if (items.front().is_number()) {
    Expr chosen = items.back().number();
    for (int64_t i = count - 1; i-- > 0;) chosen = choose(eq(place, i), items[i].number(), chosen);
    return chosen;
  }
  return items[ops::fix_size(call.graph(), place, "the model picks an item of a list with it")];
}

SourceValue get_item(Call& call) {
  if (is_dict(call)) {
    if (const SourceValue* value = lookup(call)) return *value;
    throw missing_key(call);
  }
  if (container(call).is_text()) {
    const std::string& text = container(call).text();
    return text.substr(place_in(text.size(), fixed_integer(call, 1)), 1);
  }
  const SourceValues& items = container(call).items();
  const Expr& index = call.argument_at(1).number();
  return index.is_constant() || items.empty() ? items[place_in(items.size(), fixed_integer(call, 1))]
                                              : pick(call, items, index);
}

SourceValue set_item(Call& call) {
  if (is_dict(call)) {
    set_entry(call, call.argument_at(1), call.argument_at(2));
  } else {
    SourceValues& items = container(call).items();
    items[place_in(items.size(), fixed_integer(call, 1))] = call.argument_at(2);
  }
  return container(call);
}

SourceValue pop(Call& call) {
  if (!is_dict(call)) {
    SourceValues& items = container(call).items();
    const auto place = items.begin() + static_cast<int64_t>(place_in(items.size(), fixed_integer(call, 1)));
    SourceValue item = *place;
    items.erase(place);
    return item;
  }
  SourceValue value = fallback(call);
  if (const SourceValue* found = lookup(call)) {
    value = *found;
    container(call).entries().erase(entry_of(call, call.argument_at(1)));
  } else if (call.arguments().size() == 2) {
    throw missing_key(call);
  }
  return value;
}

size_t length(Call& call) {
  if (is_dict(call)) return container(call).entries().size();
  return container(call).is_text() ? container(call).text().size() : container(call).items().size();
}

Expr contains(Call& call) {
  const SourceValue& wanted = call.argument_at(1);
  if (is_dict(call)) return lookup(call) != nullptr;
  if (container(call).is_text()) return container(call).text().find(wanted.text()) != std::string::npos;
  Expr found = false;
  for (const SourceValue& item : container(call).items()) found = found || equality(item, wanted);
  return found;
}

SourceValue slice(Call& call) {
  const SourceValues items = items_of(container(call));
  const int64_t count = std::ssize(items);
  const int64_t step = call.argument_at(3).is_none() ? 1 : fixed_integer(call, 3);
  if (step == 0) throw Error::bad_input("the step of a slice must not be zero");
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = count + low;
  const auto bound = [&](size_t position, int64_t otherwise) {
    if (call.argument_at(position).is_none()) return otherwise;
    const int64_t index = fixed_integer(call, position);
    // Older files spell a missing bound as the largest int, whichever way the slice runs.
    if (index == INT64_MAX && (position == 2 || step < 0)) return otherwise;
    return std::clamp(index < 0 ? index + count : index, low, high);
  };
  const int64_t start = bound(1, step > 0 ? low : high);
  const int64_t taken = ceil_div(bound(2, step > 0 ? high : low) - start, step).integer();
  SourceValues part;
  for (int64_t i = 0; i < taken; ++i) part.push_back(items[start + i * step]);
  if (!container(call).is_text()) return SourceValue::list(part);
  std::string text;
  for (const SourceValue& character : part) text += character.text();
  return text;
}

SourceValues::iterator find_item(Call& call) {
  SourceValues& items = container(call).items();
  const SourceValue& wanted = call.argument_at(1);
  const auto found = std::find_if(items.begin(), items.end(), [&](const SourceValue& item) {
    if (item.is_tensor()) throw Error::unsupported("searching a list of tensors is not supported");
    return is_equal(call, item, wanted);
  });
  if (found == items.end()) throw Error::bad_input("{} is not in the list", wanted);
  return found;
}

SourceValues sorted(Call& call) {
  SourceValues items = container(call).items();
  const bool reverse = call.arguments().size() > 1 && fixed_integer(call, 1) != 0;
  std::stable_sort(items.begin(), items.end(), [&](const SourceValue& x, const SourceValue& y) {
    const SourceValue& a = reverse ? y : x;
    const SourceValue& b = reverse ? x : y;
    if (a.is_text()) return a.text() < b.text();
    if (!a.is_number() || !lt(a.number(), b.number()).example())
      throw Error::unsupported("cannot sort {} at conversion", a);
    return ops::decide(call.graph(), lt(a.number(), b.number()), "the model sorts a list by it");
  });
  return items;
}

SourceValue make_dict(Call& call) {
  if (call.arguments().empty()) return SourceValue::dict({});
  if (is_dict(call)) return SourceValue::dict(container(call).entries());
  SourceEntries entries;
  for (const SourceValue& pair : container(call).items()) {
    const auto is_key = [&](const auto& entry) { return is_equal(call, entry.first, pair.items().at(0)); };
    const auto entry = std::find_if(entries.begin(), entries.end(), is_key);
    (entry == entries.end() ? entries.emplace_back(pair.items().at(0), SourceValue()) : *entry).second =
        pair.items().at(1);
  }
  return SourceValue::dict(entries);
}

Mapping listing(SourceValue (*item)(const SourceValue& key, const SourceValue& value)) {
  return [item](Call& call) {
    SourceValues items;
    for (const auto& [key, value] : container(call).entries()) items.push_back(item(key, value));
    return SourceValue::list(items);
  };
}

/// Changes the container and gives it back.
Mapping changing(void (*change)(Call&)) {
  return [change](Call& call) {
    change(call);
    return container(call);
  };
}

bool is_same_object(Call& call) {
  const SourceValue& a = call.argument_at(0);
  const SourceValue& b = call.argument_at(1);
  if (a.is_number() && b.is_number()) return is_equal(call, a, b);
  if (a.is_tensor() && b.is_tensor() && a.tensor()->storage()->may_be(*b.tensor()->storage()))
    throw Error::unsupported("whether these two tensors are one depends on the run");
  return a.kind() == b.kind() && a.identity() == b.identity();
}

void add_lists(MappingTable& table) {
  table.add("aten::append", changing([](Call& call) { container(call).items().push_back(call.argument_at(1)); }));
  table.add("aten::extend", changing([](Call& call) {
              for (const SourceValue& item : items_of(call.argument_at(1))) container(call).items().push_back(item);
            }));
  table.add("aten::insert", changing([](Call& call) {
              SourceValues& items = container(call).items();
              const int64_t count = std::ssize(items);
              const int64_t index = std::clamp(fixed_integer(call, 1), -count, count);
              items.insert(items.begin() + (index < 0 ? index + count : index), call.argument_at(2));
            }));
  table.add("aten::remove", changing([](Call& call) { container(call).items().erase(find_item(call)); }));
  table.add("aten::reverse",
            changing([](Call& call) { std::reverse(container(call).items().begin(), container(call).items().end()); }));
  table.add("aten::sort", changing([](Call& call) { container(call).items() = sorted(call); }));
  table.add("aten::sorted", [](Call& call) { return SourceValue::list(sorted(call)); });
  table.add("aten::list", [](Call& call) { return SourceValue::list(items_of(container(call))); });
  table.add("aten::Size", container);
  table.add("aten::slice", slice);
  table.add("aten::index", [](Call& call) { return find_item(call) - container(call).items().begin(); });
  table.add("aten::count", [](Call& call) {
    Expr count = 0;
    for (const SourceValue& item : container(call).items()) count = count + equality(item, call.argument_at(1));
    call.argument_at(1);
    return count;
  });
  table.add("aten::list_with_default", [](Call& call) {
    call.argument_at(1);
    return container(call);
  });
}

void add_dicts(MappingTable& table) {
  using Item = const SourceValue&;
  table.add("aten::dict", make_dict);
  table.add("aten::keys", listing([](Item key, Item) { return key; }));
  table.add("aten::values", listing([](Item, Item value) { return value; }));
  table.add("aten::items", listing([](Item key, Item value) { return SourceValue::tuple({key, value}); }));
  table.add("aten::get", [](Call& call) {
    const SourceValue otherwise = fallback(call);
    return lookup(call) != nullptr ? *lookup(call) : otherwise;
  });
  table.add("aten::setdefault", [](Call& call) {
    if (const SourceValue otherwise = fallback(call); lookup(call) == nullptr)
      set_entry(call, call.argument_at(1), otherwise);
    return *lookup(call);
  });
  table.add("aten::update", changing([](Call& call) {
              for (const auto& [key, value] : SourceEntries(call.argument_at(1).entries())) set_entry(call, key, value);
            }));
}

}  // namespace

void add_container_builtins(MappingTable& table) {
  add_lists(table);
  add_dicts(table);
  table.add({"aten::__getitem__", "prim::TupleIndex", "aten::select"}, get_item);
  table.add("aten::_set_item", set_item);
  table.add({"aten::pop", "aten::Delete"}, pop);
  table.add("aten::len", length);
  table.add("aten::__contains__", contains);
  table.add("aten::clear", changing([](Call& call) {
              is_dict(call) ? container(call).entries().clear() : container(call).items().clear();
            }));
  table.add("aten::copy",
            [](Call& call) { return is_dict(call) ? make_dict(call) : SourceValue::list(container(call).items()); });
  table.add("aten::__is__", is_same_object);
  table.add("aten::__isnot__", [](Call& call) { return !is_same_object(call); });
  table.add({"aten::_unwrap_optional", "prim::unchecked_unwrap_optional"}, [](Call& call) {
    if (container(call).is_none()) throw Error::bad_input("the model unwraps an optional value that is None");
    return container(call);
  });
  table.add("prim::EnumValue", [](Call& call) { return container(call).items().at(1); });
  table.add("prim::EnumName", [](Call& call) { return container(call).items().at(0); });
}

}  // namespace lockstep

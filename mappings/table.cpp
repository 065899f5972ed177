#include "mappings/table.h"

#include <algorithm>

namespace lockstep {

void MappingTable::add(std::string_view name, Mapping mapping) {
  if (!mappings_.insert_or_assign(std::string(name), std::move(mapping)).second) replaced_.emplace_back(name);
}

void MappingTable::add(std::initializer_list<std::string_view> names, const Mapping& mapping) {
  for (const std::string_view name : names) add(name, mapping);
}

void MappingTable::declare(Trait trait, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) traits_.emplace(trait, name);
}

bool MappingTable::has(Trait trait, std::string_view op) const {
  return traits_.contains({trait, functional_name(op)});
}

const Mapping* MappingTable::find(std::string_view op, std::string_view overload) const {
  for (const std::string& name : {std::string(op), functional_name(op)}) {
    auto found = overload.empty() ? mappings_.end() : mappings_.find(name + "." + std::string(overload));
    if (found == mappings_.end()) found = mappings_.find(name);
    if (found != mappings_.end()) return &found->second;
  }
  return nullptr;
}

std::vector<std::string> MappingTable::names() const {
  std::vector<std::string> names;
  for (const auto& [name, mapping] : mappings_) names.push_back(name.substr(0, name.find('.', name.find("::"))));
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

MappingTable& mapping_table() {
  static MappingTable table;
  return table;
}

std::string functional_name(std::string_view op) {
  for (const std::string_view stem : {"and__", "or__", "xor__", "lshift__", "rshift__"}) {
    if (op.starts_with("aten::__i") && op.substr(9) == stem) return "aten::__" + std::string(stem);
  }
  if (op.ends_with('_') && !op.ends_with("__")) op.remove_suffix(1);
  return std::string(op);
}

}  // namespace lockstep

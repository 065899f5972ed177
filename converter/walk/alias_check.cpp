#include "converter/walk/alias_check.h"

#include "converter/walk/markers.h"

namespace lockstep::walk {

void AliasCheck::add(const SourceValues& joined, const SourceValues& brought, const Snapshot& before) {
  Copies copies;
  add(joined, brought, before, copies);
}

void AliasCheck::add(const SourceValues& joined, const SourceValues& brought, const Snapshot& before, Copies& copies) {
  for (size_t i = 0; i < std::min(joined.size(), brought.size()); ++i) {
    const SourceValue copy = as_maybe(joined[i]).value;
    const SourceValue original = as_maybe(brought[i]).value;
    if (copy.kind() <= SourceValue::Kind::Tensor || is_marker(copy) || is_marker(original)) continue;
    if (copy.identity() == original.identity()) continue;
    if (copy.kind() != SourceValue::Kind::Tuple) {
      if (before.existed(original)) pair(copy, original);
      SourceValues& earlier = copies[original.identity()];
      for (const SourceValue& other : earlier) pair(copy, other);
      earlier.push_back(copy);
    }
    add(parts_of(copy), parts_of(original), before, copies);
  }
}

void AliasCheck::pair(const SourceValue& a, const SourceValue& b) {
  aliases_.emplace(a.identity(), Alias{b, with_parts(b, parts_of(b))});
  aliases_.emplace(b.identity(), Alias{a, with_parts(a, parts_of(a))});
}

void AliasCheck::require_current(const SourceValues& values) const {
  if (aliases_.empty()) return;
  for (const SourceValue& value : values) {
    const auto [first, end] = aliases_.equal_range(value.identity());
    for (auto entry = first; entry != end; ++entry) {
      if (has_same_parts(entry->second.container, entry->second.as_joined)) continue;
      throw Error::unsupported(
          "this uses a container after a change to another, and the run decides whether they are one");
    }
  }
}

}  // namespace lockstep::walk

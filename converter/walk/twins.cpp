#include "converter/walk/twins.h"

#include "converter/walk/markers.h"

namespace lockstep::walk {

void Twins::add(const SourceValues& joined, const SourceValues& brought, const Snapshot& before) {
  for (size_t i = 0; i < std::min(joined.size(), brought.size()); ++i) {
    const SourceValue copy = as_maybe(joined[i]).value;
    const SourceValue original = as_maybe(brought[i]).value;
    if (copy.kind() <= SourceValue::Kind::Tensor || is_marker(copy) || is_marker(original)) continue;
    if (copy.identity() == original.identity()) continue;
    if (copy.kind() == SourceValue::Kind::Tuple) {
      add(copy.items(), original.items(), before);
    } else if (before.existed(original)) {
      twins_.emplace(copy.identity(), Twin{original, with_parts(original, parts_of(original))});
      twins_.emplace(original.identity(), Twin{copy, with_parts(copy, parts_of(copy))});
    }
  }
}

void Twins::require_current(const SourceValues& values) const {
  if (twins_.empty()) return;
  for (const SourceValue& value : values) {
    const auto [first, end] = twins_.equal_range(value.identity());
    for (auto entry = first; entry != end; ++entry) {
      if (has_same_parts(entry->second.container, entry->second.as_joined)) continue;
      throw Error::unsupported(
          "this uses a container after a change to another, and the run decides whether they are one");
    }
  }
}

}  // namespace lockstep::walk

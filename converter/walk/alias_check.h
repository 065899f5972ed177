#pragma once

#include <unordered_map>

#include "converter/walk/snapshot.h"

namespace lockstep::walk {

/// Where paths bring different lists, dicts or objects, the walk goes on with a new one, though in a run it is one
/// of those. That is right until one of the two is changed and the other used after.
class AliasCheck {
 public:
  /// Pairs each joined value with the one that a path has brought, where that existed before, and with the
  /// others that the path has brought the same one for.
  void add(const SourceValues& joined, const SourceValues& brought, const Snapshot& before);

  /// Throws unsupported where the twin of one of the values has changed.
  void require_current(const SourceValues& values) const;

 private:
  struct Alias {
    SourceValue container;
    SourceValue as_joined;
  };

  using Copies = std::unordered_map<const void*, SourceValues>;

  void add(const SourceValues& joined, const SourceValues& brought, const Snapshot& before, Copies& copies);
  void pair(const SourceValue& a, const SourceValue& b);

  // Both of a pair are kept alive here, so no other container can take their addresses.
  std::unordered_multimap<const void*, Alias> aliases_;
};

}  // namespace lockstep::walk

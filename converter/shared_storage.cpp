#include "converter/shared_storage.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "converter/walk/snapshot.h"

namespace lockstep {
namespace {

class StorageUsers {
 public:
  void add(const SourceValue& value) {
    if (value.kind() < SourceValue::Kind::Stored || !seen_.insert(value.identity()).second) return;
    if (value.kind() == SourceValue::Kind::Stored && !value.stored().storage.empty())
      by_storage[value.stored().storage].push_back(value);
    for (const SourceValue& part : walk::parts_of(value)) add(part);
  }

  std::map<std::string, SourceValues> by_storage;

 private:
  std::unordered_set<const void*> seen_;
};

std::vector<SourceValues> grouped(const SourceValues& tensors) {
  std::vector<SourceValues> groups;
  for (const SourceValue& tensor : tensors) {
    const StridedArray place = place_in_storage(tensor.stored());
    const auto overlaps = [&](const SourceValue& other) { return overlap(place, place_in_storage(other.stored())); };
    const auto joined = std::ranges::partition(
        groups, [&](const SourceValues& group) { return std::ranges::none_of(group, overlaps); });
    SourceValues merged = {tensor};
    for (const SourceValues& group : joined) merged.insert(merged.end(), group.begin(), group.end());
    groups.erase(joined.begin(), joined.end());
    groups.push_back(std::move(merged));
  }
  return groups;
}

}  // namespace

StridedArray place_in_storage(const StoredTensor& stored) {
  const Dims& dims = stored.tensor.dims();
  return {stored.storage_offset, size_of(stored.tensor.dtype()), dims,
          stored.strides.empty() ? dense_strides(dims) : stored.strides};
}

std::vector<SourceValues> overlapping_constants(const Program& program) {
  StorageUsers users;
  for (const Variable& variable : program.variables) {
    if (variable.constant) users.add(*variable.constant);
  }
  std::vector<SourceValues> groups;
  for (const auto& [storage, tensors] : users.by_storage) {
    for (SourceValues& group : grouped(tensors)) {
      if (group.size() > 1) groups.push_back(std::move(group));
    }
  }
  return groups;
}

}  // namespace lockstep

#include "parity/trials/path.h"

#include <algorithm>

#include "core/hash.h"

namespace lockstep::parity {
namespace {

uint64_t hash_of(const std::string& text) { return hash_bytes(text.data(), text.size()); }

}  // namespace

void Path::add(const Intermediate& intermediate, const Dims& dims) {
  const Origin& origin = intermediate.origin;
  const size_t position = count_++;
  instructions_ = hash_combine(instructions_, origin.instruction);
  last_.reset();
  if (intermediate.is_cast) return;
  const uint64_t line = hash_combine(hash_of(origin.module), hash_of(origin.source));
  last_ = hash_combine(hash_combine(line, hash_of(origin.op)), intermediate.result);
  visits_[*last_].push_back({position, hash_bytes(dims.data(), dims.size() * sizeof(int64_t))});
}

std::optional<size_t> Path::position_of_last(const Path& other) const {
  const auto ours = other.last_ ? visits_.find(*other.last_) : visits_.end();
  if (ours == visits_.end()) return std::nullopt;
  const std::vector<Visit>& theirs = other.visits_.at(ours->first);
  if (ours->second.size() < theirs.size()) return std::nullopt;
  const Visit& visit = ours->second[theirs.size() - 1];
  return visit.dims == theirs.back().dims ? std::optional(visit.position) : std::nullopt;
}

bool Path::parts_from(const Path& other) const {
  const auto has_other_sizes = [&](const auto& ours) {
    const auto theirs = other.visits_.find(ours.first);
    return theirs != other.visits_.end() && theirs->second.size() == ours.second.size() &&
           !std::ranges::equal(ours.second, theirs->second, {}, &Visit::dims, &Visit::dims);
  };
  return decisions_ != other.decisions_ || std::ranges::any_of(visits_, has_other_sizes);
}

}  // namespace lockstep::parity

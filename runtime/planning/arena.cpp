#include "runtime/planning/arena.h"

#include <iterator>

#include "core/error.h"

namespace lockstep {
namespace {

int64_t aligned(int64_t bytes) {
  return (bytes + ArenaLayout::kAlignment - 1) / ArenaLayout::kAlignment * ArenaLayout::kAlignment;
}

}  // namespace

int64_t ArenaLayout::reserve(int64_t bytes) {
  bytes = aligned(bytes);
  if (bytes == 0) return 0;
  if (const auto best = gaps_by_size_.lower_bound({bytes, 0}); best != gaps_by_size_.end()) {
    const auto [gap_bytes, offset] = *best;
    remove_gap(offset);
    if (gap_bytes > bytes) add_gap(offset + bytes, gap_bytes - bytes);
    return offset;
  }
  int64_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    remove_gap(offset);
  }
  if (__builtin_add_overflow(offset, bytes, &size_)) throw Error::bad_input("the sizes are too large for any memory");
  return offset;
}

void ArenaLayout::release(int64_t offset, int64_t bytes) {
  bytes = aligned(bytes);
  if (bytes == 0) return;
  if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
    bytes += next->second;
    remove_gap(next->first);
  }
  if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
    const auto [previous_offset, previous_bytes] = *std::prev(next);
    if (previous_offset + previous_bytes == offset) {
      remove_gap(previous_offset);
      offset = previous_offset;
      bytes += previous_bytes;
    }
  }
  add_gap(offset, bytes);
}

void ArenaLayout::add_gap(int64_t offset, int64_t bytes) {
  gaps_.emplace(offset, bytes);
  gaps_by_size_.emplace(bytes, offset);
}

void ArenaLayout::remove_gap(int64_t offset) {
  gaps_by_size_.erase({gaps_.at(offset), offset});
  gaps_.erase(offset);
}

}  // namespace lockstep

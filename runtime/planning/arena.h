#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace lockstep {

/// Hands out offsets in one buffer, in program order, reusing what has been given back.
class ArenaLayout {
 public:
  static constexpr int64_t kAlignment = 256;

  int64_t reserve(int64_t bytes);
  /// Takes back what `reserve` gave for these bytes.
  void release(int64_t offset, int64_t bytes);
  /// The size that the buffer must have.
  int64_t size() const { return size_; }

 private:
  void add_gap(int64_t offset, int64_t bytes);
  void remove_gap(int64_t offset);

  int64_t size_ = 0;
  /// From offset to bytes. No two touch.
  std::map<int64_t, int64_t> gaps_;
  /// The same as (bytes, offset).
  std::set<std::pair<int64_t, int64_t>> gaps_by_size_;
};

}  // namespace lockstep

#pragma once

#include <memory>
#include <vector>

#include "runtime/planning/plan.h"

namespace lockstep {

/// What a call has overwritten in memory that it was lent, so that it can be put back where the call fails.
class UndoLog {
 public:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    /// An `overwrite` of that plan, and its operands with the old elements as the updates.
    const Node* node;
    Tensor x;
    Tensor index;
    Tensor old;
  };

  explicit UndoLog(Device& device) : device_(device) {}

  void add(Entry entry) { entries_.push_back(std::move(entry)); }
  /// Copies what the entries have in an arena, before that is used again. A call of one piece never needs to.
  void secure();
  /// Takes the writes back, the latest first.
  void undo();

 private:
  Device& device_;
  std::vector<Entry> entries_;
  size_t secured_ = 0;
};

}  // namespace lockstep

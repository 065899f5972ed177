#include "runtime/execution/undo_log.h"

#include "runtime/execution/resident.h"

namespace lockstep {

void UndoLog::secure() {
  const ResidentMover mover(device_, device_);
  for (; secured_ < entries_.size(); ++secured_) {
    Entry& entry = entries_[secured_];
    for (Tensor* tensor : {&entry.index, &entry.old}) *tensor = mover.copy_of({*tensor}).tensor;
  }
}

void UndoLog::undo() {
  for (; !entries_.empty(); entries_.pop_back()) {
    const Entry& entry = entries_.back();
    try {
      device_.enter([&] {
        run_in_memory_of(device_, *entry.node, {entry.x, entry.index, entry.old}, entry.x);
        device_.synchronize();
      });
    } catch (const Error& error) {
      // An index that was out of range is so again. It wrote nothing then, and writes nothing now.
      if (error.code() != ExitCode::BadInput) throw;
    }
  }
}

}  // namespace lockstep

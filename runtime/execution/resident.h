#pragma once

#include <optional>

#include "ops/device.h"

namespace lockstep {

/// A tensor between two pieces of a run, or between two calls. It crosses to the other side only when something there
/// needs it.
struct Resident {
  /// Whether a run may change the elements. It does so only while it holds the last reference to them.
  enum class Access : uint8_t {
    ReadOnly,
    /// The caller's memory. A run that fails undoes its changes.
    Written,
    /// What the runtime keeps from one call to the next. The same holds.
    Kept,
    Own,
  };

  /// With its spare room.
  Tensor tensor;
  bool on_host = true;
  Access access = Access::ReadOnly;
  /// Where there is spare room: the axis, and how much of it is filled.
  std::optional<int64_t> axis;
  int64_t length = 0;

  /// Without the spare room.
  Dims dims() const;
  bool is_lent() const { return access == Access::Written || access == Access::Kept; }
  bool is_last_reference() const;
};
using Residents = std::vector<Resident>;

/// Moves, copies and resizes residents. Each gives its argument itself where there is nothing to do.
class ResidentMover {
 public:
  ResidentMover(Device& device, Device& host) : device_(device), host_(host) {}

  Resident to_device(Resident resident) const;
  /// Both without spare room.
  Resident trimmed(Resident resident) const;
  Resident to_host(Resident resident) const;
  /// With these sizes: its own, or more room along `axis`.
  Resident resized(Resident resident, const Dims& dims, std::optional<int64_t> axis) const;
  /// Always a copy, on the same side.
  Resident copy_of(Resident resident) const;
  /// Gives each row the elements of its source, which must not change. Other references keep the old elements.
  void copy_rows(Resident& resident, const std::vector<int64_t>& sources) const;
  /// A host tensor as a copy to keep between calls. Integers are mostly read on the host, and stay there.
  Resident adopt(const Tensor& tensor) const;

 private:
  Device& side_of(const Resident& resident) const { return resident.on_host ? host_ : device_; }

  Device& device_;
  Device& host_;
};

/// Runs one node on tensors that are in the device's memory already.
void run_in_memory_of(Device& device, const Node& node, const std::vector<Tensor>& inputs, const Tensor& output);

}  // namespace lockstep

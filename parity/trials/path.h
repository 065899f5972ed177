#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "parity/engines/engine.h"

namespace lockstep::parity {

/// The places and sizes of a run's intermediates. In another dtype a live module makes other casts, and PyTorch
/// composes some operators of others. So two runs are lined up by how often an operator has been met at its line.
class Path {
 public:
  void add(const Intermediate& intermediate, const Dims& dims);
  void end(const EngineResult& result) { decisions_ = result.decisions; }
  bool operator==(const Path&) const = default;

  /// The position on this path of what `other` was last given. A cast has none.
  std::optional<size_t> position_of_last(const Path& other) const;
  /// Whether the other run has taken other decisions or sizes, as a number that is read from a tensor can make it.
  bool parts_from(const Path& other) const;

 private:
  struct Visit {
    size_t position = 0;
    uint64_t dims = 0;
    bool operator==(const Visit&) const = default;
  };

  /// By a hash of the operator, its line and which result it is.
  std::unordered_map<uint64_t, std::vector<Visit>> visits_;
  std::optional<uint64_t> last_;
  /// A hash of all instructions in their order.
  uint64_t instructions_ = 0;
  uint64_t decisions_ = 0;
  size_t count_ = 0;
};

}  // namespace lockstep::parity

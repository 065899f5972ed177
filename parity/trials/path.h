#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "parity/engines/engine.h"

namespace lockstep::parity {

/// The places of a run's intermediates, in their order.
class Path {
 public:
  void add(const Intermediate& intermediate) { places_.push_back(place_of(intermediate)); }
  bool operator==(const Path&) const = default;

  /// Finds the intermediates of a run in another dtype along a path. Their own positions will not do: a live module
  /// makes a cast only where the dtypes differ, so either run may have casts that the other lacks.
  class Follower {
   public:
    explicit Follower(const Path& path) : path_(path) {}
    /// Nothing for such a cast, and nothing any more once the run has left the path in another way.
    std::optional<size_t> position_of(const Intermediate& intermediate);

   private:
    const Path& path_;
    size_t next_ = 0;
  };

 private:
  struct Place {
    int64_t instruction = 0;
    /// Of the operator, the module and which result it is.
    size_t hash = 0;
    bool is_cast = false;
    bool operator==(const Place&) const = default;
  };

  static Place place_of(const Intermediate& intermediate);

  std::vector<Place> places_;
};

}  // namespace lockstep::parity

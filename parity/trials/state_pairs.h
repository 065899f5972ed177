#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "parity/trials/sides.h"

namespace lockstep::parity {

/// Pairs the state that either side changes with the other's, by name or else by type and order.
class StatePairs {
 public:
  struct Pair {
    std::string reference;
    std::string other;
  };

  /// State that one side changes, and that has no counterpart.
  struct Unpaired {
    std::string name;
    bool is_references = true;
    /// The opposite side's graph shows that it keeps nothing in its place.
    bool is_lost = false;
  };

  explicit StatePairs(const Sides& sides) : sides_(sides) {}

  /// Takes note of what a call of both sides has changed.
  void update(const Instance& reference, const NamedTensors& reference_state, const Instance& other,
              const NamedTensors& other_state);
  /// Adds to `state` what only the other side has changed.
  void complete(const Instance& instance, bool is_other, NamedTensors& state) const;

  const std::vector<Pair>& pairs() const { return pairs_; }
  /// The first that was met.
  const std::optional<Unpaired>& unpaired() const { return unpaired_; }

 private:
  /// Pairs by name, and gives the rest.
  NamedTensors without_namesakes(const NamedTensors& changed, std::string Pair::* own, const Instance& opposite);
  /// A conversion keeps a list or an optional as tensors that the source has no names for.
  bool is_held_in_another_form(const std::string& name) const;

  const Sides& sides_;
  std::vector<Pair> pairs_;
  std::optional<Unpaired> unpaired_;
};

}  // namespace lockstep::parity

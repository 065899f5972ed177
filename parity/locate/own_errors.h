#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "parity/locate/pairing.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {

/// What each paired op adds by itself, measured with the host fed all the guest's values.
class OwnErrors {
 public:
  struct Entry {
    Distance own;
    double accumulated = 0;
    /// The relative error that rounding in the host's dtype explains, and `own` over that.
    double allowed = 0;
    double severity = 0;
    /// How a lossy port comes to it.
    Cause cause = Cause::Precision;
    std::string detail;
  };

  /// `pairing` must outlive it.
  OwnErrors(const Pairing& pairing, const Policy& policy);

  /// Null where the value has no counterpart.
  const Entry* find(size_t position) const;
  /// The narrowest dtype of a guest's value that the host has in a wider one.
  std::optional<DType> narrowed_to() const;
  /// The first op that is clearly wrong, or else the most wrong; nothing where rounding explains all.
  std::optional<size_t> first_fault() const;

  /// Where a value is computed on both sides. Of ops that the guest has merged, it names the one that the guest does.
  Divergence place_of(size_t position) const;
  /// In a port that `is_lossy`, an op that differs is not at fault for that.
  std::vector<Layer> list_layers(std::optional<size_t> blamed, bool is_lossy) const;

 private:
  const Pairing& pairing_;
  const Policy& policy_;
  std::map<size_t, Entry> entries_;
};

}  // namespace lockstep::parity

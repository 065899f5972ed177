#pragma once

#include <string>
#include <vector>

#include "parity/trials/sides.h"
#include "parity/trials/trial.h"

namespace lockstep::parity {

/// Which of the reference's outputs have changed from one trial to another.
class Variation {
 public:
  explicit Variation(const Sides& sides) : sides_(sides) {}

  void note(const Trial& trial);
  /// Whether an output that should follow the inputs has yet to change.
  bool is_awaited() const;
  /// Those outputs. A single trial shows it only of one whose elements are all alike.
  std::vector<std::string> unchanged() const;

 private:
  struct Output {
    std::string name;
    /// Its first value with any elements and the fewest NaN; dropped once it has changed.
    Tensor first;
    bool is_settled = false;
  };

  /// Whether the graphs show that an output's elements do not follow from those of the inputs.
  bool is_fixed(size_t output, const Trial& trial) const;

  const Sides& sides_;
  std::vector<Output> outputs_;
  size_t trials_ = 0;
};

}  // namespace lockstep::parity

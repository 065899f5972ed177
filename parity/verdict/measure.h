#pragma once

#include <functional>
#include <vector>

#include "parity/verdict/statistics.h"
#include "parity/verdict/yardstick.h"

namespace lockstep::parity {

struct Compared {
  Tensor reference;
  Tensor other;
  /// See `Spread::Other`.
  double noise_floor = 0;
  /// The deviation at which a float64 run of the other side last found no fault in this tensor; may be null.
  double* cleared = nullptr;
};

/// That of `torch.testing.assert_close`, with the absolute part scaled down for values that are all below 1.
Tolerance default_tolerance(DType dtype, double largest_reference);

/// What two tensors show by themselves. Their figures are added to `total` where that is given.
Sample sample_of(const Compared& compared, size_t trial, const Policy& policy, StatisticsSum* total = nullptr);

/// The other side's tensors from a float64 run; none where it cannot make one.
using Float64Run = std::function<std::vector<Tensor>()>;

/// Measures each sample that needs it against the reference's rounding, making no more runs than that takes.
void measure_rounding(std::vector<Sample>& samples, const std::vector<Compared>& compared, Yardstick& yardstick,
                      const Float64Run& other_in_float64, const Policy& policy);

/// `policy` without the user's rule.
Policy own_rules(Policy policy);

}  // namespace lockstep::parity

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "parity/verdict/evidence.h"
#include "parity/verdict/noise.h"
#include "parity/verdict/policy.h"

namespace lockstep::parity {

/// How far each element of one tensor moves among runs of the reference, and a difference measured in that.
class Spread {
 public:
  /// Where the runs come from, which decides how far they are trusted.
  struct Source {
    /// The reference ran op by op, with noise in each.
    bool is_inside = true;
    /// They are runs of the other side's graph, since the reference is a recording.
    bool is_borrowed = false;
    /// The float64 run is the reference's own, and not that of its graph as Lockstep reads it.
    bool owns_float64 = true;
  };

  /// `quiet` is from a run without noise, and `float64` may be no tensor. Both have the sizes of `reference`.
  Spread(const Tensor& reference, const Tensor& quiet, const Tensor& float64, Source source);

  /// Passes over a run that has other sizes.
  void add(Noise kind, const Tensor& run);
  int runs(Noise kind) const { return (kind == Noise::Strict ? strict_ : lenient_).runs; }

  struct Other {
    Tensor values;
    /// No tensor where it has not run so.
    Tensor float64;
    Tolerance tolerance;
    /// An error below this is rounding wherever the reference's values hold nothing else.
    double noise_floor = 0;
  };
  /// Nothing where no run moved any element, which shows nothing of the rounding.
  std::optional<Rounding> measure(const Other& other, const Policy& policy) const;

 private:
  using Values = std::vector<double>;
  struct Sums {
    Values squares;
    int runs = 0;
  };

  Values scales(const Sums& sums, const Policy& policy) const;
  /// `errors` over `scales`.
  Deviation deviation(const Values& errors, const Values& scales, const Policy& policy) const;
  Sums lenient_with(const Rounding& rounding, const Policy& policy) const;
  /// The larger of the two scales, and more where the error is within the tolerance.
  Values with_slack(Values strict, const Values& lenient, const Values& errors, const Tolerance& tolerance,
                    const Policy& policy) const;
  int64_t count_misplaced(const Values& other, const Policy& policy) const;
  Float64Difference difference_in_float64(const Values& other, const Values& wide, const Values& scales,
                                          const Policy& policy) const;

  DType dtype_;
  Dims dims_;
  Source source_;
  Values reference_;
  Values quiet_;
  /// Empty where there is none.
  Values float64_;
  Sums strict_;
  Sums lenient_;
  /// For each element, a bit for each kind of number that a noisy run has given it.
  std::vector<uint8_t> kinds_;
};

}  // namespace lockstep::parity

#include "parity/verdict/ties.h"

#include <algorithm>
#include <cmath>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {

bool differ_by_ties(const Intermediate& intermediate, const Tensor& reference, const Tensor& other,
                    const std::vector<int64_t>& on_steps, const Policy& policy) {
  if (!intermediate.is_requantized) return same_up_to_ties(intermediate.sorted, reference, other);
  if (reference.dtype() != other.dtype() || reference.dims() != other.dims()) return false;
  const std::vector<int64_t> ours = reference.integers();
  const std::vector<int64_t> theirs = other.integers();
  int64_t moved = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (std::abs(ours[i] - theirs[i]) > 1) return false;
    moved += ours[i] != theirs[i] ? 1 : 0;
  }
  moved -= std::ranges::count_if(on_steps, [&](int64_t i) { return ours.at(i) != theirs.at(i); });
  // One code among very few could as well be a wrong rounding rule.
  const int64_t by_chance = reference.count() >= policy.few_values ? 1 : 0;
  return static_cast<double>(moved - by_chance) <= policy.stepped_share * static_cast<double>(reference.count());
}

}  // namespace lockstep::parity

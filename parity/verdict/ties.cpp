#include "parity/verdict/ties.h"

#include <cmath>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {

bool differ_by_ties(const Intermediate& intermediate, const Tensor& reference, const Tensor& other,
                    const NearSteps& near_steps, const Trials& trials) {
  if (!intermediate.is_requantized) return same_up_to_ties(intermediate.sorted, reference, other);
  if (reference.dtype() != other.dtype() || reference.dims() != other.dims()) return false;
  const std::vector<int64_t> ours = reference.integers();
  const std::vector<int64_t> theirs = other.integers();
  const Policy& policy = trials.policy();
  int64_t moved = 0;
  for (int64_t i = 0; i < std::ssize(ours); ++i) {
    if (ours[i] == theirs[i]) continue;
    if (std::abs(ours[i] - theirs[i]) > 1 || (near_steps && !near_steps->contains(i))) return false;
    const bool is_on_step = near_steps && trials.sides().is_one_model && near_steps->at(i) < policy.on_step;
    moved += is_on_step ? 0 : 1;
  }
  // One code among very few could as well be a wrong rounding rule.
  const int64_t by_chance = reference.count() >= policy.few_values ? 1 : 0;
  return static_cast<double>(moved - by_chance) <= policy.stepped_share * static_cast<double>(reference.count());
}

}  // namespace lockstep::parity

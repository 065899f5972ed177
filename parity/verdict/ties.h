#pragma once

#include <vector>

#include "parity/engines/engine.h"
#include "parity/verdict/policy.h"

namespace lockstep::parity {

/// Whether two integer results of an op on equal operands are both right: they order equal values differently, or a few
/// values that lie on a step have fallen to either side. Any number may, of those that are known to lie `on_steps`.
bool differ_by_ties(const Intermediate& intermediate, const Tensor& reference, const Tensor& other,
                    const std::vector<int64_t>& on_steps, const Policy& policy);

}  // namespace lockstep::parity

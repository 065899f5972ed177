#pragma once

#include "parity/engines/engine.h"
#include "parity/verdict/policy.h"

namespace lockstep::parity {

/// Whether two integer results of an op on equal operands are both right: they order equal values differently, or a few
/// values that lie on a step have fallen to either side.
bool differ_by_ties(const Intermediate& intermediate, const Tensor& reference, const Tensor& other,
                    const Policy& policy);

}  // namespace lockstep::parity

#pragma once

#include "parity/engines/engine.h"
#include "parity/trials/trials.h"

namespace lockstep::parity {

/// Whether two integer results of an op on equal operands are both right: they order equal values differently, or a few
/// values that lie on a step have fallen to either side. Any number may where both sides are one model, and the `other`
/// shows that a last bit decides them.
bool differ_by_ties(const Intermediate& intermediate, const Tensor& reference, const Tensor& other,
                    const NearSteps& near_steps, const Trials& trials);

}  // namespace lockstep::parity

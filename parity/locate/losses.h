#pragma once

#include <optional>

#include "parity/locate/own_errors.h"

namespace lockstep::parity {

/// The narrowest dtype that the other side computes in and the reference does not, going by their graphs and outputs.
std::optional<DType> narrowed_to(const Sides& sides, const Trial& trial);

/// Ranks the ops of a port by their share of the outputs' error in one trial. The pairing's host is the reference.
/// There are no losses where the outputs are equal.
///
/// Fed the port's values up to some op, the reference is the port with all later ops kept wide. So an op's loss is how
/// far the outputs move when it joins those before it, and bisection finds the ops that move them most.
Ranking rank_losses(const Pairing& pairing, const OwnErrors& errors, const Trials& trials, const Trial& trial);

}  // namespace lockstep::parity

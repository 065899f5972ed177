#pragma once

#include <functional>
#include <set>
#include <vector>

#include "parity/trials/inputs.h"
#include "parity/trials/trials.h"

namespace lockstep::parity {

/// Seeks sizes on both sides of each condition that the graphs put on them, as near the example as there are any.
/// `attempt` runs a trial, which adds to `tried`; false where the search is to end.
void search_sizes(const Trials& trials, const SizeChoice& example, const std::set<SizeChoice>& tried,
                  const std::function<bool(const SizeChoice&)>& attempt);

}  // namespace lockstep::parity

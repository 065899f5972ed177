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

/// Sizes with one axis long, the longest first. Two models may part there by a window or a table of positions, which
/// they put into tensors and not into conditions on sizes.
std::vector<SizeChoice> long_sizes(const Trials& trials, const SizeChoice& example, const std::string& name);

/// A rough measure of a call's work: its weights times its inputs' elements.
double products_at(const Sides& sides, const SizeChoice& sizes);

}  // namespace lockstep::parity

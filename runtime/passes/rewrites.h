#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/passes/pattern.h"
#include "runtime/passes/registration.h"

namespace lockstep::passes {

/// A pattern, and what computes the same:
///
///   {x * sigmoid(x), [=](const Match& m) { return ops::silu(m[x]); }}
struct Rewrite {
  Pattern pattern;
  /// Builds the replacement from the matched values. It declines by giving no value, and the search goes on. So it does
  /// where the replacement has another type, or needs an op that the device does not declare for the dtype.
  std::function<Value(const Match&)> replace;
};
using Rewrites = std::vector<Rewrite>;

/// The pass that goes through the nodes in order, and applies to each the first rewrite that fits. Patterns meet the
/// graph as rewritten so far, so one can build on what another has made. A node with an empty tensor is left alone.
Pass rewriting_pass(std::string name, std::string doc, Rewrites (*rewrites_for)(const Device&));

}  // namespace lockstep::passes

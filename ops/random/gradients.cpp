#include "ops/random/rules.h"

namespace lockstep::ops {

/// Discrete draws are piecewise constant in their operands. The others vary smoothly, so zeros would be wrong.
Gradients random_gradient(const GradientCall& /*call*/, const RandomAttributes& attributes) {
  using enum RandomAttributes::Distribution;
  if (attributes.distribution == Gamma || attributes.distribution == Dirichlet) {
    throw Error::unsupported("a gamma or Dirichlet draw has no gradient rule for its concentration");
  }
  return {};
}

}  // namespace lockstep::ops

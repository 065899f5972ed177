#pragma once

#include <memory>
#include <vector>

#include "runtime/execution/session.h"

namespace lockstep {

/// One call of a model as a model of its own: the branches that it took, its loops written out, and its sizes fixed.
struct UnrolledCall {
  Model model;
  /// Gives the call's random draws again, once.
  std::unique_ptr<Draws> draws;
};

/// Interprets the call on `device` to see which way it goes.
UnrolledCall unroll_call(const Model& model, const std::vector<Tensor>& inputs, const std::vector<Tensor>& state,
                         const std::shared_ptr<Device>& device, Draws* draws);

}  // namespace lockstep

#pragma once

#include <memory>
#include <vector>

#include "core/graph/model.h"
#include "ops/device.h"

namespace lockstep {

/// Holds the gradients of an f64 model, as `device` computes them, to central differences of its plain run along
/// random directions; then does the same for the gradients' own gradients. Throws where they differ by more than
/// 1e-7 of their size.
void check_gradients(const Model& model, const std::vector<Tensor>& inputs, const std::shared_ptr<Device>& device);

}  // namespace lockstep

#pragma once

#include <span>
#include <vector>

#include "ops/device.h"
#include "runtime/random/draws.h"

// One node with concrete sizes, run at once on host tensors.
namespace lockstep {

/// A node that writes nothing is not run, unless it is there for its effect.
bool has_work(const Node& node);

/// New host tensors for the node's outputs.
std::vector<Tensor> make_outputs(const Node& node);

/// The bytes of `tensor` under the type of `view`, the output of a view op.
Tensor viewed_as(const Tensor& tensor, Value view);

/// Runs `random` or `check_elements`, which the host always executes.
void run_effect(const Node& node, std::span<const Tensor> inputs, std::span<const Tensor> outputs, Draws& draws);

/// Runs any other node on `device`, or with its plain kernel where the device has none. Call it inside
/// `Device::enter`.
std::vector<Tensor> run_node(const Node& node, const std::vector<Tensor>& inputs, Device& device);

}  // namespace lockstep

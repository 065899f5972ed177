#pragma once

#include <functional>
#include <vector>

#include "runtime/execution/session.h"

namespace lockstep {

struct InterpreterOptions {
  /// The plain CPU kernels where null.
  std::shared_ptr<Device> device;
  /// Seed 0 of the CPU stream where null.
  Draws* draws = nullptr;
  /// Called after each node of the stored graph, each time that it runs, with its tensors on the host. It
  /// may put other tensors of the same types in the outputs' place, which later nodes then read.
  std::function<void(const Node& node, const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs)> on_node;
  /// Called each time that an `if` chooses a branch, or a `while` whether to go on.
  std::function<void(const Node& node, bool condition)> on_branch;
};

/// Runs the stored graph node by node, with nothing fused or planned, dropping each tensor after its last use.
RunResult interpret(const Model& model, const std::vector<Tensor>& inputs, const std::vector<Tensor>& state = {},
                    const InterpreterOptions& options = {});

/// Runs one op on host tensors. Its attributes must be constants.
std::vector<Tensor> run_op(const OpDef& op, const std::vector<Tensor>& inputs, const Attributes& attributes,
                           Device& device);

/// The elements of a value that depends on constants alone; no tensor for any other.
Tensor evaluate_constant(Value value);

}  // namespace lockstep

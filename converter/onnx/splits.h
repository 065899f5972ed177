#pragma once

#include <optional>

#include "converter/onnx/control_flow.h"

namespace lockstep::onnx {

/// `SplitToSequence` into parts of one known length, as the walk's own splits, whose lists need no fixed length.
/// Nothing for the node's other forms, which its mapping takes.
std::optional<VariableId> lower_even_split(const ControlNode& split);

}  // namespace lockstep::onnx

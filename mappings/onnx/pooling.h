#pragma once

#include "mappings/call.h"

namespace lockstep::onnx {

/// AveragePool of `x` under the node's attributes.
Value average_pooled(Call& call, Value x);

}  // namespace lockstep::onnx

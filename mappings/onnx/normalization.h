#pragma once

#include <vector>

#include "core/graph/graph.h"

namespace lockstep::onnx {

struct Moments {
  Value mean;
  Value variance;
};

/// With the axes kept.
Moments moments_of(Value x, const std::vector<int64_t>& axes);

}  // namespace lockstep::onnx

#pragma once

#include <functional>

#include "core/graph/graph.h"

// Functions that ONNX lacks, as piecewise polynomials that are fitted when the file is written.
namespace lockstep::writer {

using RealMap = std::function<double(double)>;

/// `function` of `x`, to the precision of its dtype. It must be smooth from `low` to `high`, and is not called at
/// either. Just outside them the result is extrapolated, and far outside it means nothing.
Value tabulated(Value x, double low, double high, const RealMap& function);

/// The same from `low` up to and with infinity, for a function that is smooth in 1 / x there.
Value tabulated_from(Value x, double low, const RealMap& function);

}  // namespace lockstep::writer

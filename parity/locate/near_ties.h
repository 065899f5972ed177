#pragma once

#include <optional>
#include <vector>

#include "parity/locate/layer_scan.h"
#include "parity/verdict/comparison.h"

// An op that decides, such as `argmax`, turns a difference of one rounding into a large one, and so does the gradient
// at a kink. To tell that from a fault, the reference runs again and is handed the other side's values wherever it
// decides. It is a near tie if those values were right to rounding, and the results then agree.
namespace lockstep::parity {

/// The positions of the decisions that fell the other way, where they explain a trial's mismatch. The list may be empty
/// for gradients, since a kink leaves no trace in the values.
std::optional<std::vector<size_t>> explain_by_near_ties(Examination& examination, const LayerScan& scan);

/// Whether the gradients of one intermediate's square agree, near ties apart.
bool gradients_agree_from(Examination& examination, const LayerScan& scan, size_t position);

}  // namespace lockstep::parity

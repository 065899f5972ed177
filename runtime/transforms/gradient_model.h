#pragma once

#include <string>
#include <vector>

#include "runtime/transforms/differentiate.h"

namespace lockstep {

/// The names of what `options` differentiates by, in order: floating inputs, then parameters.
std::vector<std::string> differentiated_names(const Model& model, const GradientOptions& options);

/// A model whose outputs are those of `model`, then the gradients. Where `weighted`, it takes one more input
/// for each floating output, its cotangent; otherwise those are all ones. Throws unsupported where a gradient
/// would pass through a loop or a branch: `GradientSession` unrolls those first.
Model with_gradients(const Model& model, const GradientOptions& options, bool weighted);

/// The same for a model derived from `original`, which may have lost some of its parameters.
Model with_gradients(const Model& model, const Model& original, const GradientOptions& options, bool weighted);

}  // namespace lockstep

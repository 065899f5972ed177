#pragma once

#include "core/graph/model.h"

// Transforms of a whole model. Each gives a new one.
namespace lockstep {

class Rewriter;

/// `model` on the graph `target` that `rewriter` makes, with the probes that survive.
Model rewritten(const Model& model, Rewriter& rewriter, std::shared_ptr<Graph> target);

/// Without the nodes, constants and probes that no output, state, written input, check or random draw needs.
Model pruned(const Model& model);

/// With every floating tensor narrower than `dtype` (f32 or f64) widened to it, inputs and outputs too.
/// Random draws are made in their own dtype and widened after, so that they stay the same draws.
Model widened(const Model& model, DType dtype);

}  // namespace lockstep

#pragma once

#include "core/graph/model.h"

namespace lockstep {

/// A model apart from its tensors, as a `.lks` file holds it.
struct StoredModel {
  /// Refers to tensors by name. The same model gives the same text.
  std::string json;
  /// Weights under their source names, and made-up names for other constants. Tied weights appear once.
  NamedTensors tensors;
};

StoredModel store_model(const Model& model);

/// Rebuilds the graph through the shape rules, so whatever the text says, the result is well formed.
/// Throws bad input otherwise, and names a plug-in that the model needs and that is not loaded.
Model restore_model(const StoredModel& stored);

}  // namespace lockstep

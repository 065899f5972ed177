#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/graph/model.h"

// A model that is one step of a generation says so by its names. Each input `past.X` takes what the last call gave as
// the output `present.X`. The inputs that have such a past are the new tokens, and `logits_to_keep` lists those of
// their positions that get logits. All other inputs are the source, such as an encoder's, which no step changes.
namespace lockstep {

inline constexpr const char* kKeptLogits = "logits_to_keep";

bool is_generation_step(const Model& model);

/// The tensors by name, with an empty past where they have none and, unless they choose, the logits of all positions.
/// For any other model they stay as they are.
NamedTensors with_step_defaults(const Model& model, NamedTensors inputs);

/// A tensor of this type for `batch` rows that have no tokens yet.
Tensor empty_past(const TensorType& type, int64_t batch);

/// A step without what is the same in every call.
struct SplitStep {
  /// From the source to all that depends on it alone. It has no inputs and outputs where there is no source.
  Model start;
  /// It takes the new tokens and gives the logits. Its state is the past, followed by the outputs of `start`.
  Model step;
};

SplitStep split_step(const Model& model);

}  // namespace lockstep

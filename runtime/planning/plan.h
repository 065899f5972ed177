#pragma once

#include <memory>
#include <vector>

#include "ops/device.h"

namespace lockstep {

/// The devices of a session, and what its plans share.
struct PlanContext {
  Device& device;
  /// Folds constants, and runs what `device` cannot. It is `device` itself where that is the host.
  Device& host;
  WeightCache& weights;
};

/// A piece of a graph at one set of sizes: kernels chosen, and every tensor given its place.
struct Plan {
  /// Where a value's bytes are. A view has the place of what it views.
  struct Place {
    enum class Kind : uint8_t {
      Constant,
      Arena,
      /// Made for each run: on the host, the piece's inputs and outputs stay out of the arena, so that
      /// nothing is copied. Other devices want the same addresses in every run, so there it is only the large inputs
      /// that are overwritten or that outlast the run.
      External,
    };
    Kind kind = Kind::Arena;
    /// The value that owns the bytes.
    Value root;
    /// In the arena, or else in the root.
    int64_t offset = 0;
    /// A constant in the device's memory; null where every kernel that reads it has packed it.
    std::shared_ptr<const Tensor> on_device;
  };

  struct Step {
    const Node* node = nullptr;
    /// None for `random` and `check_elements`.
    Kernel kernel;
    /// Run by the host, between copies where the device is another.
    bool on_host = false;
    int64_t scratch_offset = 0;
    /// For an `overwrite` of a parameter in place: the elements that it replaces. They and its index last to the end.
    Value replaced;
  };

  std::unique_ptr<Graph> graph;
  /// By value.
  std::vector<Place> places;
  std::vector<Step> steps;
  int64_t arena_bytes = 0;
  /// By parameter: whether a run changes the tensor that it is given.
  std::vector<bool> overwrites;
};

/// Chooses kernels and places for a straight graph with concrete sizes. `lasting` says, by parameter, which are given
/// again and again, and so are best read where they lie.
Plan schedule(std::unique_ptr<Graph> graph, const std::vector<bool>& lasting, const PlanContext& context);

}  // namespace lockstep

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model.h"
#include "parity/engines/engine.h"

namespace lockstep::parity {

class NativeEngine;

/// One of the two things that are compared.
struct Side {
  Engine* engine = nullptr;
  /// Its file; empty for a model that was converted in memory.
  std::string path;
  std::vector<ModelInput> inputs;
  /// Conditions on the symbols of `inputs`, outside which it declares that it does not run.
  std::vector<Expr> size_conditions;
  /// Which of the reference's inputs each of `inputs` is.
  std::vector<size_t> positions;

  /// Its own among the reference's inputs.
  std::vector<Tensor> pick(const std::vector<Tensor>& all) const;
  /// Whether these, the reference's inputs, have types and sizes that it declares to take.
  bool takes(const std::vector<Tensor>& all) const;
};

struct Sides {
  Side reference;
  Side other;
  /// The other side's engine, where that is Lockstep's.
  NativeEngine* native = nullptr;
  /// The other side was converted from the reference, so both have the same instructions.
  bool own_conversion = false;
  /// The reference is a recording, which has no draws to replay.
  bool recorded = false;
  bool traced = false;
  /// A call may depend on those before it.
  bool stateful = true;
  /// The buffers and attributes to compare after each call.
  std::vector<std::string> state_names;
};

/// Fills in both sides' `positions`: by name where the other side's names are all the reference's, else in order.
/// Throws bad input where they take different inputs.
void pair_inputs(Sides& sides);

/// For each of the reference's outputs, the position of its counterpart: by name where both have the same names,
/// else in order. Nothing where their numbers differ.
std::optional<std::vector<size_t>> pair_outputs(const NamedTensors& reference, const NamedTensors& other);

}  // namespace lockstep::parity

#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "parity/engines/engine.h"

namespace lockstep::parity {

/// An engine, and how it takes the reference's inputs.
struct Side {
  Engine* engine = nullptr;
  /// Which of the reference's inputs each of its own is.
  std::vector<size_t> positions;
  /// The dtype of each that it declares otherwise than the reference.
  std::vector<std::optional<DType>> casts;

  const Subject& subject() const { return engine->subject(); }
  Engine::Abilities can() const { return engine->abilities(); }
  /// The same side on another engine that takes the same inputs.
  Side on(Engine& other) const { return {&other, positions, casts}; }

  /// Its own among the reference's inputs.
  std::vector<Tensor> pick(const std::vector<Tensor>& all) const;
  /// Whether these, the reference's inputs, have types and sizes that it declares to take.
  bool takes(const std::vector<Tensor>& all) const;
};

struct Sides {
  /// Inputs pair by name where the other side's names are all the reference's, and else in order. Throws bad input
  /// where they differ in more than the width of their floats.
  Sides(Engine& reference_engine, Engine& other_engine);

  /// The other side was converted from the reference, so both have the same instructions.
  bool is_own_conversion() const { return other.subject().source == reference.engine; }
  /// What runs the capture, where the other side was converted from one of the reference; else null.
  Engine* capture() const;
  bool both_can(bool Engine::Abilities::* ability) const { return reference.can().*ability && other.can().*ability; }
  /// The sides whose graphs are known, without one that repeats the other's.
  std::vector<const Side*> with_graphs() const;

  Side reference;
  Side other;
  /// The two are one model, so a branch that no trial takes holds no difference between them.
  bool is_one_model = false;
};

/// For each of the reference's outputs, the position of its counterpart: by name where both have the same names,
/// else in order. Nothing where their numbers differ.
std::optional<std::vector<size_t>> pair_outputs(const NamedTensors& reference, const NamedTensors& other);

/// No tensor where there is none of that name.
Tensor find_tensor(const NamedTensors& tensors, const std::string& name);

}  // namespace lockstep::parity

#pragma once

#include <string>
#include <vector>

#include "parity/trials/trials.h"
#include "parity/verdict/evidence.h"

// All that a call does, as a list that both sides' results can be read by.
namespace lockstep::parity {

/// One tensor that the two sides must agree on.
struct Slot {
  Part part = Part::Output;
  /// As the reference and the other side call it.
  std::string name;
  std::string other_name;
  /// Among the reference's outputs or inputs.
  size_t position = 0;
};

class Slots {
 public:
  /// The gradients where the reference's result has some, and else the outputs, the state and the written inputs.
  /// `reference` must outlive this.
  Slots(const Trials& trials, const Stimulus& stimulus, const EngineResult& reference, const EngineResult& other,
        bool gradients);

  const std::vector<Slot>& list() const { return slots_; }
  /// The gradients for which the other side has no parameter of that name.
  const std::vector<std::string>& unpaired() const { return unpaired_; }

  /// One for each slot; no tensor where a result has none.
  std::vector<Tensor> read_reference(const EngineResult& result) const { return read(result, false); }
  std::vector<Tensor> read_other(const EngineResult& result) const { return read(result, true); }

 private:
  void add_gradients(const EngineResult& other);
  void add_effects(const Trials& trials, const EngineResult& other);
  std::vector<Tensor> read(const EngineResult& result, bool is_other) const;
  Tensor read_input(const Slot& slot, const EngineResult& result, const Side& side) const;

  const Sides& sides_;
  const Stimulus& stimulus_;
  const EngineResult& reference_;
  std::vector<Slot> slots_;
  std::vector<std::string> unpaired_;
};

/// "grad." or "grad2."
std::string order_of_gradient(const std::string& name);

}  // namespace lockstep::parity

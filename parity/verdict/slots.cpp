#include "parity/verdict/slots.h"

#include <algorithm>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

/// The other side's name for one of the reference's gradients, whose input it may call otherwise.
std::string gradient_name_on_other_side(const Sides& sides, const std::string& name) {
  const std::string order = order_of_gradient(name);
  const std::vector<ModelInput>& inputs = sides.other.subject().inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (order + sides.reference.subject().inputs[sides.other.positions[i]].name == name) return order + inputs[i].name;
  }
  return name;
}

/// A format without complex numbers holds them as pairs along a last axis.
Tensor in_form_of(const Tensor& reference, const Tensor& other) {
  if (!other || is_complex(reference.dtype()) == is_complex(other.dtype())) return other;
  if (is_complex(other.dtype())) return as_parts(other).dims() == reference.dims() ? as_parts(other) : other;
  if (as_parts(reference).dims() != other.dims() || (other.dtype() != DType::F32 && other.dtype() != DType::F64))
    return other;
  return {other.dtype() == DType::F32 ? DType::C64 : DType::C128, reference.dims(), other.data(), other.owner()};
}

Tensor written_by(const EngineResult& result, const Side& side, size_t position) {
  const auto own = static_cast<size_t>(std::ranges::find(side.positions, position) - side.positions.begin());
  return own < result.written.size() ? result.written[own] : Tensor();
}

}  // namespace

std::string order_of_gradient(const std::string& name) { return name.substr(0, name.find('.') + 1); }

Slots::Slots(const Trials& trials, const Stimulus& stimulus, const EngineResult& reference, const EngineResult& other,
             bool gradients)
    : sides_(trials.sides()), stimulus_(stimulus), reference_(reference) {
  if (gradients) {
    add_gradients(other);
    return;
  }
  for (size_t i = 0; i < reference.outputs.size(); ++i)
    slots_.push_back({Part::Output, reference.outputs[i].name, "", i});
  add_effects(trials, other);
}

void Slots::add_gradients(const EngineResult& other) {
  for (const auto& [name, gradient] : reference_.gradients) {
    const std::string other_name = gradient_name_on_other_side(sides_, name);
    if (find_tensor(other.gradients, other_name) || sides_.other.subject().source != nullptr) {
      slots_.push_back({Part::Gradient, name, other_name});
    } else {
      unpaired_.push_back(name);
    }
  }
}

void Slots::add_effects(const Trials& trials, const EngineResult& other) {
  if (!sides_.both_can(&Engine::Abilities::computes)) return;
  for (const StatePairs::Pair& pair : trials.state().pairs()) {
    if (find_tensor(reference_.state, pair.reference)) slots_.push_back({Part::State, pair.reference, pair.other});
  }
  for (size_t i = 0; i < stimulus_.inputs.size(); ++i) {
    if (written_by(reference_, sides_.reference, i) || written_by(other, sides_.other, i))
      slots_.push_back({Part::WrittenInput, sides_.reference.subject().inputs[i].name, "", i});
  }
}

Tensor Slots::read_input(const Slot& slot, const EngineResult& result, const Side& side) const {
  const Tensor written = written_by(result, side, slot.position);
  const Tensor& given = stimulus_.inputs[slot.position];
  // A widened run leaves wider values, which are compared as the caller's tensor would hold them.
  const bool is_float64_run = written && written.dtype() == DType::F64;
  return !written ? given : is_float64_run ? written : written.to(given.dtype());
}

std::vector<Tensor> Slots::read(const EngineResult& result, bool is_other) const {
  const std::optional<std::vector<size_t>> positions = pair_outputs(reference_.outputs, result.outputs);
  std::vector<Tensor> tensors;
  for (const Slot& slot : slots_) {
    const std::string& name = is_other ? slot.other_name : slot.name;
    Tensor& tensor = tensors.emplace_back();
    if (slot.part == Part::State) {
      tensor = find_tensor(result.state, name);
    } else if (slot.part == Part::WrittenInput) {
      tensor = read_input(slot, result, is_other ? sides_.other : sides_.reference);
    } else if (slot.part == Part::Gradient) {
      tensor = find_tensor(result.gradients, name);
      // The conversion drops a parameter that nothing uses, and so claims that its gradient is zero.
      const Tensor wanted = find_tensor(reference_.gradients, slot.name);
      if (!tensor) tensor = Tensor::zeros(wanted.dtype(), wanted.dims());
    } else if (positions) {
      tensor = result.outputs[(*positions)[slot.position]].tensor;
      if (!sides_.is_one_model) tensor = in_form_of(reference_.outputs[slot.position].tensor, tensor);
    }
  }
  return tensors;
}

}  // namespace lockstep::parity

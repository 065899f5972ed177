#include "parity/trials/state_pairs.h"

#include <algorithm>

#include "parity/verdict/statistics.h"

namespace lockstep::parity {

NamedTensors StatePairs::without_namesakes(const NamedTensors& changed, std::string Pair::* own,
                                           const Instance& opposite) {
  NamedTensors rest;
  for (const NamedTensor& named : changed) {
    if (std::ranges::count(pairs_, named.name, own) > 0) continue;
    if (opposite.state(named.name)) {
      pairs_.push_back({named.name, named.name});
    } else {
      rest.push_back(named);
    }
  }
  return rest;
}

bool StatePairs::is_held_in_another_form(const std::string& name) const {
  const auto holds = [&](const Side& side) {
    return side.subject().graph && std::ranges::any_of(side.subject().graph->state, [&](const StateVariable& variable) {
             const std::string stem = variable.name.substr(0, variable.name.find('#'));
             return name == variable.name || name == stem || name.starts_with(stem + ".");
           });
  };
  return holds(sides_.other) && (sides_.other.subject().source != nullptr || holds(sides_.reference));
}

void StatePairs::update(const Instance& reference, const NamedTensors& reference_state, const Instance& other,
                        const NamedTensors& other_state) {
  // A recording holds no state.
  if (!sides_.both_can(&Engine::Abilities::computes)) return;
  NamedTensors references = without_namesakes(reference_state, &Pair::reference, other);
  NamedTensors others = without_namesakes(other_state, &Pair::other, reference);
  for (NamedTensors* rest : {&references, &others})
    std::erase_if(*rest, [&](const NamedTensor& named) { return is_held_in_another_form(named.name); });

  std::erase_if(references, [&](const NamedTensor& named) {
    const auto like =
        std::ranges::find_if(others, [&](const NamedTensor& peer) { return same_type(named.tensor, peer.tensor); });
    if (like == others.end()) return false;
    pairs_.push_back({named.name, like->name});
    others.erase(like);
    return true;
  });
  if (unpaired_ || (references.empty() && others.empty())) return;
  const bool is_references = !references.empty();
  const bool shows_all_state = (is_references ? sides_.other : sides_.reference).subject().graph != nullptr;
  unpaired_ = {(is_references ? references : others).front().name, is_references,
               shows_all_state && (references.empty() || others.empty())};
}

void StatePairs::complete(const Instance& instance, bool is_other, NamedTensors& state) const {
  for (const Pair& pair : pairs_) {
    const std::string& name = is_other ? pair.other : pair.reference;
    if (!find_tensor(state, name)) state.push_back({name, instance.state(name)});
  }
}

}  // namespace lockstep::parity

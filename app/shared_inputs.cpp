#include "app/shared_inputs.h"

#include <algorithm>
#include <map>

namespace lockstep {
namespace {

/// The one among `others` that is input `position` of `own`: by its name, or else by its position.
const ModelInput* counterpart(const ModelInputs& others, const ModelInputs& own, size_t position) {
  const auto named = std::ranges::find(others, own[position].name, &ModelInput::name);
  if (named != others.end()) return &*named;
  return own.size() == others.size() ? &others[position] : nullptr;
}

}  // namespace

SourceModel bind_beside(const Program& program, const GivenInputs& inputs, const ModelInputs& peer) {
  GivenInputs by_position = inputs;
  by_position.files.clear();
  by_position.specs.clear();
  for (size_t i = 0; i < peer.size(); ++i) {
    TensorType type = peer[i].type;
    // A port may hold its floats in another width.
    const ModelInputs& stated = program.stated_inputs;
    if (stated.size() == peer.size() && is_floating(type.dtype) && is_floating(stated[i].type.dtype))
      type.dtype = stated[i].type.dtype;
    by_position.specs.push_back({.value = TensorSpec{type, peer[i].range}});
  }

  const bool user_first = !inputs.specs.empty() || peer.empty();
  try {
    return {program, user_first ? inputs : by_position};
  } catch (const Error& first) {
    if (first.code() != ExitCode::BadInput || peer.empty()) throw;
    try {
      return {program, user_first ? by_position : inputs};
    } catch (const Error&) {
      throw first;
    }
  }
}

SourceModel bind_reference(Program program, GivenInputs& inputs, const ModelInputs& other) {
  if (inputs.empty() && program.stated_inputs.empty()) return bind_beside(program, inputs, other);
  const bool takes_any_sizes = program.traced || program.stated_inputs.empty();
  SourceModel reference(std::move(program), inputs);
  const auto is_fixed = [](const ModelInput& input) { return is_constant(input.type.shape); };
  if (!takes_any_sizes || !std::ranges::all_of(reference.signature.inputs, is_fixed)) return reference;

  const ModelInputs varied = with_dynamic_axes_of(other, reference.signature.inputs);
  if (std::ranges::all_of(varied, is_fixed)) return reference;
  // Every tensor gets a spec by name. Those by position keep their places, between the plain arguments.
  std::vector<bool> is_described(varied.size(), false);
  size_t next = 0;
  for (InputSpec& spec : inputs.specs) {
    auto* const tensor = std::get_if<TensorSpec>(&spec.value);
    if (tensor == nullptr) continue;
    const auto position =
        spec.name.empty()
            ? next++
            : static_cast<size_t>(std::ranges::find(varied, spec.name, &ModelInput::name) - varied.begin());
    if (position >= varied.size()) continue;
    tensor->type = varied[position].type;
    is_described[position] = true;
  }
  for (size_t i = 0; i < varied.size(); ++i) {
    if (!is_described[i]) inputs.specs.push_back({varied[i].name, TensorSpec{varied[i].type, varied[i].range}});
  }
  return {std::move(reference.program), inputs};
}

ModelInputs with_dynamic_axes_of(const ModelInputs& other, ModelInputs own) {
  std::map<std::string, Expr> symbols;
  for (size_t i = 0; i < own.size(); ++i) {
    TensorType& type = own[i].type;
    const ModelInput* peer = counterpart(other, own, i);
    for (int64_t axis = 0; peer != nullptr && peer->type.rank() == type.rank() && axis < type.rank(); ++axis) {
      const std::string* name = peer->type.shape[axis].symbol_name();
      if (name == nullptr || !type.shape[axis].is_constant()) continue;
      const int64_t size = type.shape[axis].integer();
      const Expr& symbol = symbols.try_emplace(*name, Expr::size_symbol(*name, size)).first->second;
      if (symbol.example().value().is(size)) type.shape[axis] = symbol;
    }
  }
  return own;
}

ModelInputs in_dtypes_of(const ModelInputs& own, ModelInputs inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const ModelInput* input = counterpart(own, inputs, i)) inputs[i].type.dtype = input->type.dtype;
  }
  return inputs;
}

ModelInputs as_specified(ModelInputs inputs, const InputSpecs& specs) {
  ModelInputs specified;
  for (const InputSpec& spec : specs) {
    if (spec.tensor() != nullptr) specified.push_back({spec.name, spec.tensor()->type, spec.tensor()->range});
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const ModelInput* spec = counterpart(specified, inputs, i))
      inputs[i] = {inputs[i].name, spec->type, spec->range};
  }
  return inputs;
}

GivenInputs with_types_of(const ModelInputs& inputs, GivenInputs given) {
  size_t next = 0;
  for (InputSpec& spec : given.specs) {
    if (auto* tensor = std::get_if<TensorSpec>(&spec.value)) tensor->type = inputs.at(next++).type;
  }
  return given;
}

bool are_same_inputs(const ModelInputs& first, const ModelInputs& second) {
  if (first.size() != second.size()) return false;
  for (size_t i = 0; i < first.size(); ++i) {
    const TensorType& type = second[i].type;
    if (counterpart(second, first, i) != &second[i] || type.dtype != first[i].type.dtype ||
        type.rank() != first[i].type.rank()) {
      return false;
    }
  }
  return true;
}

}  // namespace lockstep

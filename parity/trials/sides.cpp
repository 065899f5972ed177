#include "parity/trials/sides.h"

#include <algorithm>
#include <numeric>

#include "parity/trials/graph_facts.h"
#include "parity/trials/inputs.h"

namespace lockstep::parity {
namespace {

std::vector<size_t> in_order(size_t count) {
  std::vector<size_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

/// The position among `all` of each of `wanted`; nothing where one is absent or ambiguous.
template <typename Named>
std::optional<std::vector<size_t>> by_name(const std::vector<Named>& wanted, const std::vector<Named>& all) {
  std::vector<size_t> positions;
  for (const Named& item : wanted) {
    const auto position = static_cast<size_t>(std::ranges::find(all, item.name, &Named::name) - all.begin());
    if (position == all.size() || std::ranges::find(positions, position) != positions.end()) return std::nullopt;
    positions.push_back(position);
  }
  return positions;
}

std::string describe(const Subject& subject) {
  std::vector<std::string> items;
  for (const ModelInput& input : subject.inputs) items.push_back(input.name + "=" + to_string(input.type));
  return format_text("{} takes {}", subject.label, items.empty() ? "no inputs" : join(items, ", "));
}

Side side_beside(const Subject& reference, Engine& engine) {
  const std::vector<ModelInput>& own = engine.subject().inputs;
  // Exporters drop the inputs that a model does not use.
  const std::optional<std::vector<size_t>> named = by_name(own, reference.inputs);
  Side side{&engine, named.value_or(in_order(own.size()))};
  bool fits = named || own.size() == reference.inputs.size();
  for (size_t i = 0; fits && i < own.size(); ++i) {
    const TensorType& given = reference.inputs[side.positions[i]].type;
    const DType dtype = own[i].type.dtype;
    fits = given.rank() == own[i].type.rank() &&
           (given.dtype == dtype || (is_floating(given.dtype) && is_floating(dtype)));
    side.casts.push_back(given.dtype == dtype ? std::nullopt : std::optional(dtype));
  }
  if (fits) return side;
  throw Error::bad_input("the two models take different inputs")
      .add_line(describe(reference))
      .add_line(describe(engine.subject()));
}

}  // namespace

std::vector<Tensor> Side::pick(const std::vector<Tensor>& all) const {
  std::vector<Tensor> picked;
  for (size_t i = 0; i < positions.size(); ++i) {
    const Tensor& tensor = all.at(positions[i]);
    picked.push_back(casts[i] ? tensor.to(*casts[i]) : tensor);
  }
  return picked;
}

bool Side::takes(const std::vector<Tensor>& all) const {
  const std::optional<Bindings> bindings = bind_sizes(subject().inputs, pick(all));
  return bindings && std::ranges::none_of(subject().size_conditions, [&](const Expr& condition) {
           try {
             const Expr holds = bindings->substitute(condition);
             return holds.is_constant() && !holds.truth();
           } catch (const Error&) {
             // It divides by zero at these sizes.
             return true;
           }
         });
}

Sides::Sides(Engine& reference_engine, Engine& other_engine)
    : other(side_beside(reference_engine.subject(), other_engine)) {
  const size_t count = reference_engine.subject().inputs.size();
  reference = {&reference_engine, in_order(count), std::vector<std::optional<DType>>(count)};
  const Model* const first = reference.subject().graph.get();
  const Model* const second = other.subject().graph.get();
  is_one_model = is_own_conversion() || capture() != nullptr ||
                 (first != nullptr && second != nullptr && is_same_model(*first, *second));
}

Engine* Sides::capture() const {
  Engine* const source = other.subject().source;
  return source != nullptr && source->subject().source == reference.engine ? source : nullptr;
}

std::vector<const Side*> Sides::with_graphs() const {
  std::vector<const Side*> sides;
  if (reference.subject().graph) sides.push_back(&reference);
  if (other.subject().graph && (sides.empty() || !is_one_model)) sides.push_back(&other);
  return sides;
}

std::optional<std::vector<size_t>> pair_outputs(const NamedTensors& reference, const NamedTensors& other) {
  if (reference.size() != other.size()) return std::nullopt;
  return by_name(reference, other).value_or(in_order(reference.size()));
}

Tensor find_tensor(const NamedTensors& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? Tensor() : found->tensor;
}

}  // namespace lockstep::parity

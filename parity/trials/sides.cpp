#include "parity/trials/sides.h"

#include <algorithm>
#include <numeric>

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

std::string describe(const std::vector<ModelInput>& inputs) {
  std::vector<std::string> items;
  for (const ModelInput& input : inputs) items.push_back(input.name + "=" + to_string(input.type));
  return items.empty() ? "no inputs" : join(items, ", ");
}

}  // namespace

std::vector<Tensor> Side::pick(const std::vector<Tensor>& all) const {
  std::vector<Tensor> picked;
  for (const size_t position : positions) picked.push_back(all.at(position));
  return picked;
}

bool Side::takes(const std::vector<Tensor>& all) const {
  const std::optional<Bindings> bindings = bind_sizes(inputs, pick(all));
  return bindings && std::ranges::none_of(size_conditions, [&](const Expr& condition) {
           try {
             const Expr holds = bindings->substitute(condition);
             return holds.is_constant() && !holds.truth();
           } catch (const Error&) {
             // It divides by zero at these sizes.
             return true;
           }
         });
}

void pair_inputs(Sides& sides) {
  const std::vector<ModelInput>& reference = sides.reference.inputs;
  const std::vector<ModelInput>& other = sides.other.inputs;
  sides.reference.positions = in_order(reference.size());
  // Exporters drop the inputs that a model does not use.
  const std::optional<std::vector<size_t>> named = by_name(other, reference);
  sides.other.positions = named.value_or(in_order(other.size()));

  bool fit = named || other.size() == reference.size();
  for (size_t i = 0; fit && i < other.size(); ++i) {
    const TensorType& type = reference[sides.other.positions[i]].type;
    fit = type.dtype == other[i].type.dtype && type.rank() == other[i].type.rank();
  }
  if (fit) return;
  throw Error::bad_input("the two models take different inputs")
      .add_line(format_text("{} takes {}", sides.reference.path, describe(reference)))
      .add_line(format_text("{} takes {}", sides.other.path, describe(other)));
}

std::optional<std::vector<size_t>> pair_outputs(const NamedTensors& reference, const NamedTensors& other) {
  if (reference.size() != other.size()) return std::nullopt;
  return by_name(reference, other).value_or(in_order(reference.size()));
}

}  // namespace lockstep::parity

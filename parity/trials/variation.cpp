#include "parity/trials/variation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "parity/trials/graph_facts.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

/// The least and the largest of the elements that are numbers.
std::pair<double, double> extent_of(const Tensor& tensor) {
  std::pair extent(HUGE_VAL, -HUGE_VAL);
  for (const double value : real_values(tensor))
    extent = {std::fmin(extent.first, value), std::fmax(extent.second, value)};
  return extent;
}

int64_t count_nan(const Tensor& tensor) {
  return std::ranges::count_if(real_values(tensor), [](double value) { return std::isnan(value); });
}

/// At other sizes an output that is all bias repeats the same values.
bool differs(const Tensor& a, const Tensor& b) {
  if (a.dims() != b.dims()) return extent_of(a) != extent_of(b);
  // A NaN passes through any weights, and so shows nothing of them.
  return !std::ranges::equal(real_values(a), real_values(b),
                             [](double x, double y) { return x == y || std::isnan(x) || std::isnan(y); });
}

}  // namespace

bool Variation::is_fixed(size_t output, const Trial& trial) const {
  if (trial.inputs.empty()) return true;
  const std::vector<const Side*> sides = sides_.with_graphs();
  return !sides.empty() && std::ranges::all_of(sides, [&](const Side* side) {
    const Model& model = *side->subject().graph;
    if (model.outputs.size() != trial.reference.outputs.size()) return false;
    const size_t own =
        side == &sides_.reference ? output : pair_outputs(trial.reference.outputs, trial.other.outputs).value()[output];
    return !values_that_vary(model)[model.graph->main().results[own].id()];
  });
}

void Variation::note(const Trial& trial) {
  ++trials_;
  for (size_t i = 0; i < trial.reference.outputs.size(); ++i) {
    const auto& [name, tensor] = trial.reference.outputs[i];
    if (i == outputs_.size()) outputs_.push_back({name, {}, is_fixed(i, trial)});
    Output& output = outputs_[i];
    if (output.is_settled || tensor.count() == 0) continue;
    output.is_settled = output.first && differs(output.first, tensor);
    const bool shows_more = !output.first || count_nan(tensor) < count_nan(output.first);
    if (output.is_settled || shows_more) output.first = output.is_settled ? Tensor() : tensor;
  }
}

bool Variation::is_awaited() const { return !std::ranges::all_of(outputs_, &Output::is_settled); }

std::vector<std::string> Variation::unchanged() const {
  std::vector<std::string> names;
  for (const Output& output : outputs_) {
    if (output.is_settled || !output.first) continue;
    const auto [least, largest] = extent_of(output.first);
    if (trials_ > 1 || (output.first.count() > 1 && least == largest)) names.push_back(output.name);
  }
  return names;
}

}  // namespace lockstep::parity

#include "parity/locate/near_ties.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "mappings/table.h"
#include "parity/trials/inputs.h"

namespace lockstep::parity {
namespace {

bool has(Trait trait, const StoredValue& stored) { return mapping_table().has(trait, stored.intermediate.origin.op); }

bool decides(const ValueStore& values, size_t position) {
  const StoredValue& stored = values[position];
  if (is_inexact(stored.dtype)) return has(Trait::Step, stored);
  // One that reads no other intermediate reads the inputs, which are equal on both sides.
  return stored.intermediate.sorted || stored.intermediate.is_requantized ||
         std::ranges::any_of(stored.intermediate.sources,
                             [&](int64_t source) { return is_inexact(values[source].dtype); });
}

bool has_kink(const StoredValue& stored) { return has(Trait::Kink, stored) || has(Trait::Rectifier, stored); }

/// What an op reads; in the place of a value that has no counterpart, what that is computed from.
void add_operands(const LayerScan& scan, size_t position, std::set<size_t>& places) {
  for (std::vector<size_t> open = {position}; !open.empty();) {
    const std::vector<int64_t>& sources = scan.values()[open.back()].intermediate.sources;
    open.pop_back();
    for (const int64_t source : sources) {
      if (places.insert(source).second && !scan.counterpart(source)) open.push_back(source);
    }
  }
}

/// The decisions and what they read, as far as the other side computes them.
std::vector<size_t> places_to_hand_over(const LayerScan& scan, bool gradients) {
  std::set<size_t> places;
  for (size_t position = 0; position < scan.values().size(); ++position) {
    const StoredValue& stored = scan.values()[position];
    if (!decides(scan.values(), position) && !(gradients && has_kink(stored))) continue;
    places.insert(position);
    // Asking for a rectifier's input too would undo the fusion of the two.
    if (!has(Trait::Rectifier, stored)) add_operands(scan, position, places);
  }
  std::erase_if(places, [&](size_t place) { return !scan.counterpart(place) || !scan.counterpart(place)->agrees; });
  return {places.begin(), places.end()};
}

Pin pin_at(const LayerScan& scan, size_t place, Tensor value) {
  return {scan.values()[place].intermediate, std::move(value)};
}

struct OtherRun {
  EngineResult result;
  Pins values;
};

OtherRun run_fused(const LayerScan& scan, const std::vector<size_t>& places, CallOptions options) {
  for (const size_t place : places) options.exposed.push_back(scan.counterpart(place)->intermediate.handle);
  OtherRun run{scan.replay_other().run(scan.trial(), options)};
  for (size_t i = 0; i < places.size(); ++i) run.values[places[i]] = pin_at(scan, places[i], run.result.exposed.at(i));
  return run;
}

/// Runs the other side op by op, and visits what it has in each of `places`.
void follow_other(const LayerScan& scan, const std::vector<size_t>& places,
                  const std::function<void(size_t, const Intermediate&, Tensor&)>& visit) {
  std::multimap<int64_t, size_t> wanted;
  for (const size_t place : places) wanted.emplace(scan.counterpart(place)->position, place);
  int64_t next = 0;
  const Observer observer = [&](const Intermediate& intermediate, Tensor& value) {
    for (auto [found, end] = wanted.equal_range(next++); found != end; ++found) {
      if (same_place(intermediate, scan.counterpart(found->second)->intermediate))
        visit(found->second, intermediate, value);
    }
  };
  scan.replay_other().run(scan.trial(), {.observer = observer});
}

Pins run_op_by_op(const LayerScan& scan, const std::vector<size_t>& places) {
  Pins values;
  follow_other(scan, places, [&](size_t place, const Intermediate& intermediate, const Tensor& value) {
    values[place] = pin_at(scan, place, value.clone());
    values[place].near_steps = intermediate.near_steps;
  });
  return values;
}

/// A plan fuses away what it rounds to codes. Fed the plan's codes, the ops show it.
void find_near_steps(const LayerScan& scan, const std::vector<size_t>& places, Pins& values) {
  const auto is_requantized = [&](size_t place) { return scan.values()[place].intermediate.is_requantized; };
  if (std::ranges::none_of(places, is_requantized)) return;
  follow_other(scan, places, [&](size_t place, const Intermediate& intermediate, Tensor& value) {
    Pin& pin = values.at(place);
    pin.near_steps = intermediate.near_steps;
    if (same_type(pin.value, value)) value = pin.value.clone();
  });
}

/// The values of the plan that users run. It shows none inside a branch or a loop, so the decisions there are taken op
/// by op, without what they read: that has other rounding than the plan's.
Pins values_of_plan(const Examination& examination, const LayerScan& scan, std::vector<size_t> places) {
  const auto is_nested = [&](size_t place) { return scan.counterpart(place)->intermediate.nested; };
  std::vector<size_t> nested;
  // A kink in there could not be handed over this way.
  if (!examination.stage().gradients) {
    std::ranges::copy_if(places, std::back_inserter(nested),
                         [&](size_t place) { return is_nested(place) && decides(scan.values(), place); });
    std::erase_if(places, is_nested);
  }
  Pins values = run_fused(scan, places, examination.options_for(examination.trials().sides().other)).values;
  find_near_steps(scan, places, values);
  if (!nested.empty()) values.merge(run_op_by_op(scan, nested));
  return values;
}

bool has_flipped(const Tensor& own, const Tensor& theirs, bool is_kink) {
  const Distance apart = distance(own, theirs);
  const bool jumps = apart.max > std::sqrt(epsilon_of(own.dtype())) * apart.reference_rms;
  return jumps || (is_kink && distance(own.to(DType::Bool), theirs.to(DType::Bool)).max > 0);
}

std::vector<size_t> flipped_decisions(const LayerScan& scan, const Pins& handed, bool gradients) {
  std::vector<size_t> flipped;
  for (const auto& [place, theirs] : handed) {
    const bool is_kink = gradients && has_kink(scan.values()[place]);
    if (!is_kink && !decides(scan.values(), place)) continue;
    if (has_flipped(scan.values().load(place), theirs.value, is_kink)) flipped.push_back(place);
  }
  return flipped;
}

}  // namespace

std::optional<std::vector<size_t>> explain_by_near_ties(Examination& examination, const LayerScan& scan) {
  const Sides& sides = examination.trials().sides();
  const bool gradients = examination.stage().gradients;
  const std::vector<size_t> places = places_to_hand_over(scan, gradients);
  if (places.empty() || !scan.faults().empty() || !examination.holds_op_by_op()) return std::nullopt;

  // However the values were got, what must agree in the end is the result of the plan that users run.
  const auto attempt = [&](const std::function<Pins()>& get_values) -> std::optional<std::vector<size_t>> {
    try {
      const Pins handed = get_values();
      std::vector<size_t> flipped = flipped_decisions(scan, handed, gradients);
      if (flipped.empty() && !gradients) return std::nullopt;
      if (examination.agrees_when_handed(handed, examination.other(), examination.options_for(sides.reference)))
        return flipped;
    } catch (const Error& error) {
      if (error.code() == ExitCode::Internal) throw;
    }
    return std::nullopt;
  };
  std::optional<std::vector<size_t>> flipped;
  if (sides.other.can().exposes) flipped = attempt([&] { return values_of_plan(examination, scan, places); });
  return flipped ? flipped : attempt([&] { return run_op_by_op(scan, places); });
}

bool gradients_agree_from(Examination& examination, const LayerScan& scan, size_t position) {
  const StoredValue& stored = scan.values()[position];
  const VerifyOptions& options = examination.trials().options();
  const Tensor weights = InputGenerator({}, options.seed).normal_tensor(stored.dtype, stored.dims);
  const auto extras_from = [&](const Intermediate& intermediate, const Dims& dims) {
    return CallOptions{.gradients =
                           GradientRequest{options.gradients.value(), {weights.reshaped(dims)}, intermediate.handle}};
  };
  const Counterpart& counterpart = scan.counterpart(position).value();
  std::vector<size_t> places = places_to_hand_over(scan, true);
  std::erase_if(places, [&](size_t place) { return place > position; });
  const OtherRun other = run_fused(scan, places, extras_from(counterpart.intermediate, counterpart.dims));
  return examination.agrees_when_handed(other.values, other.result, extras_from(stored.intermediate, stored.dims));
}

}  // namespace lockstep::parity

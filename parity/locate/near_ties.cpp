#include "parity/locate/near_ties.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <string_view>
#include <utility>

namespace lockstep::parity {
namespace {

using HandedValues = std::map<size_t, Tensor>;

/// Operators whose floating result jumps, by `plain_op_name`.
constexpr auto kSteps = std::to_array<std::string_view>({"floor",
                                                         "ceil",
                                                         "round",
                                                         "trunc",
                                                         "fix",
                                                         "frac",
                                                         "sign",
                                                         "sgn",
                                                         "heaviside",
                                                         "floordivide",
                                                         "remainder",
                                                         "fmod",
                                                         "mod",
                                                         "threshold",
                                                         "thresholdedrelu",
                                                         "hardshrink",
                                                         "shrink",
                                                         "hardmax",
                                                         "histc",
                                                         "dynamicquantizematmul",
                                                         "fakequantizepertensoraffine",
                                                         "fakequantizeperchannelaffine"});
/// Parts of the names of those whose first or second derivative does.
constexpr auto kKinks =
    std::to_array<std::string_view>({"relu", "elu", "hard", "clamp", "clip", "abs", "max", "min", "shrink", "l1loss",
                                     "huber", "median", "kthvalue", "gridsampler"});

bool is_step(const Origin& origin) { return std::ranges::count(kSteps, plain_op_name(origin)) > 0; }

bool decides(const ValueStore& values, size_t position) {
  const StoredValue& stored = values[position];
  if (is_inexact(stored.dtype)) return is_step(stored.intermediate.origin);
  return stored.intermediate.sorted || std::ranges::any_of(stored.intermediate.sources, [&](int64_t source) {
           return is_inexact(values[source].dtype);
         });
}

bool has_kink(const std::string& name) {
  if (name == "gelu" || name.ends_with("softmax")) return false;
  return std::ranges::any_of(kKinks, [&](std::string_view part) { return name.find(part) != std::string::npos; });
}

/// The decisions and what they read, as far as the other side computes them.
std::vector<size_t> places_to_hand_over(const Survey& survey, bool gradients) {
  std::set<size_t> places;
  for (size_t position = 0; position < survey.values().size(); ++position) {
    const Intermediate& intermediate = survey.values()[position].intermediate;
    const std::string name = plain_op_name(intermediate.origin);
    if (!decides(survey.values(), position) && !(gradients && has_kink(name))) continue;
    places.insert(position);
    // Its gradient goes by its result, and asking for its input too would undo the fusion of the two.
    if (name != "relu") places.insert(intermediate.sources.begin(), intermediate.sources.end());
  }
  std::erase_if(places,
                [&](size_t place) { return !survey.counterpart(place) || !survey.counterpart(place)->agrees(); });
  return {places.begin(), places.end()};
}

struct OtherRun {
  Outcome outcome;
  HandedValues values;
};

OtherRun run_fused(const Comparison& comparison, const Survey& survey, const std::vector<size_t>& places,
                   Extras extras) {
  for (const size_t place : places) extras.exposed.push_back(survey.counterpart(place)->intermediate.handle);
  const Trials& trials = comparison.trials();
  OtherRun run{Runner(trials, trials.sides().other, comparison.stage().widen_to).run(survey.trial(), extras)};
  for (size_t i = 0; i < places.size(); ++i) run.values[places[i]] = run.outcome.exposed.at(i);
  return run;
}

/// Runs the other side op by op, and shows its value for each of `places`, which may be replaced.
Outcome watch_other(const Comparison& comparison, const Survey& survey, const std::vector<size_t>& places,
                    std::optional<DType> widen_to, const std::function<void(size_t place, Tensor& value)>& see) {
  std::map<int64_t, size_t> wanted;
  for (const size_t place : places) wanted[survey.counterpart(place)->position] = place;
  int64_t next = 0;
  const Observer observer = [&](const Intermediate& intermediate, Tensor& value) {
    const auto found = wanted.find(next++);
    if (found != wanted.end() && same_place(intermediate, survey.counterpart(found->second)->intermediate))
      see(found->second, value);
  };
  const Trials& trials = comparison.trials();
  return Runner(trials, trials.sides().other, widen_to).run(survey.trial(), {.observer = observer});
}

HandedValues run_op_by_op(const Comparison& comparison, const Survey& survey, const std::vector<size_t>& places) {
  HandedValues values;
  watch_other(comparison, survey, places, comparison.stage().widen_to,
              [&](size_t place, const Tensor& value) { values[place] = value.clone(); });
  return values;
}

/// The values of the plan that users run. It shows none inside a branch or a loop, so the decisions there are taken op
/// by op, without what they read: that has other rounding than the plan's.
HandedValues values_of_plan(const Comparison& comparison, const Survey& survey, std::vector<size_t> places) {
  const auto is_nested = [&](size_t place) { return survey.counterpart(place)->intermediate.nested; };
  std::vector<size_t> nested;
  // A kink in there could not be handed over this way.
  if (!comparison.stage().gradients) {
    std::ranges::copy_if(places, std::back_inserter(nested),
                         [&](size_t place) { return is_nested(place) && decides(survey.values(), place); });
    std::erase_if(places, is_nested);
  }
  const Extras extras = comparison.extras_for(comparison.trials().sides().other, survey.trial());
  HandedValues values = run_fused(comparison, survey, places, extras).values;
  if (!nested.empty()) values.merge(run_op_by_op(comparison, survey, nested));
  return values;
}

/// A run that is handed the other side's values.
struct HandedRun {
  Outcome outcome;
  /// What it had computed itself in each of those places.
  HandedValues own;
};

HandedRun run_reference(const Comparison& comparison, const Survey& survey, const HandedValues& handed,
                        std::optional<DType> widen_to, Extras extras) {
  HandedRun run;
  size_t next = 0;
  extras.observer = [&](const Intermediate& intermediate, Tensor& value) {
    const auto found = handed.find(next++);
    if (found == handed.end() || !same_place(intermediate, survey.values()[found->first].intermediate)) return;
    if (found->second.count() != value.count()) {
      run.own[found->first] = value.clone();
      return;
    }
    const Tensor theirs = found->second.to(value.dtype()).reshaped(value.dims());
    run.own[found->first] = same_up_to_ties(intermediate.sorted, value, theirs) ? theirs : value.clone();
    value = theirs;
  };
  run.outcome =
      Runner(comparison.trials(), comparison.trials().sides().reference, widen_to).run(survey.trial(), extras);
  return run;
}

/// The other side in float64, made to decide as it did in its own precision.
HandedRun run_other_in_float64(const Comparison& comparison, const Survey& survey, const HandedValues& handed) {
  std::vector<size_t> places;
  for (const auto& [place, value] : handed) places.push_back(place);
  HandedRun run;
  run.outcome = watch_other(comparison, survey, places, DType::F64, [&](size_t place, Tensor& value) {
    const Tensor& given = handed.at(place);
    if (given.count() != value.count()) return;
    run.own[place] = value.clone();
    value = given.to(value.dtype()).reshaped(value.dims());
  });
  return run;
}

bool agrees_when_handed(const Comparison& comparison, const Survey& survey, const HandedValues& handed,
                        const Outcome& other, const Extras& extras) {
  const HandedRun run = run_reference(comparison, survey, handed, comparison.stage().widen_to, extras);
  const auto agrees_by = [&](const std::function<const HandedRun*()>& float64) {
    for (const auto& [place, own] : run.own) {
      const Tensor& theirs = handed.at(place);
      if (theirs.count() != own.count()) return false;
      Rule rule{.float64_is_others = comparison.float64_is_others()};
      rule.float64_run = [&](size_t /*trial*/) {
        const HandedRun* wide = float64();
        const bool has_it = wide != nullptr && wide->own.contains(place) && wide->own.at(place).count() == own.count();
        return has_it ? wide->own.at(place).reshaped(own.dims()) : Tensor();
      };
      if (!passes_alone({own, theirs.reshaped(own.dims())}, rule)) return false;
    }
    return comparison.agree(run.outcome, other, [&] { return float64() != nullptr ? &float64()->outcome : nullptr; });
  };

  const bool is_others = comparison.float64_is_others();
  // Where the reference has no float64 run, what agrees to within the usual rounding needs none.
  if (is_others && agrees_by([] { return nullptr; })) return true;
  if (!comparison.yardstick_side().engine->abilities().widens) return false;
  std::optional<HandedRun> wide;
  return agrees_by([&] {
    if (!wide) {
      wide = is_others ? run_other_in_float64(comparison, survey, handed)
                       : run_reference(comparison, survey, handed, DType::F64, extras);
    }
    return &*wide;
  });
}

bool has_flipped(const Tensor& own, const Tensor& theirs, bool is_kink) {
  const Distance apart = distance(own, theirs);
  const bool jumps = apart.max > std::sqrt(epsilon_of(own.dtype())) * apart.reference_max;
  return jumps || (is_kink && distance(own.to(DType::Bool), theirs.to(DType::Bool)).max > 0);
}

std::vector<size_t> flipped_decisions(const Survey& survey, const HandedValues& handed, bool gradients) {
  std::vector<size_t> flipped;
  for (const auto& [place, theirs] : handed) {
    const bool is_kink = gradients && has_kink(plain_op_name(survey.values()[place].intermediate.origin));
    if (!is_kink && !decides(survey.values(), place)) continue;
    if (has_flipped(survey.values().load(place), theirs, is_kink)) flipped.push_back(place);
  }
  return flipped;
}

}  // namespace

bool float64_decides_otherwise(const Comparison& comparison, size_t trial) {
  const Trials& trials = comparison.trials();
  const auto is_kink = [&](const Intermediate& intermediate) {
    return comparison.stage().gradients && has_kink(plain_op_name(intermediate.origin));
  };
  const auto run = [&](std::optional<DType> widen_to, const Observer& on_decision) {
    const Observer filter = [&](const Intermediate& intermediate, Tensor& value) {
      if (!is_inexact(value.dtype()) || is_step(intermediate.origin) || is_kink(intermediate))
        on_decision(intermediate, value);
    };
    Runner(trials, comparison.yardstick_side(), widen_to).run(trial, {.observer = filter});
  };
  ValueStore decisions;
  run(comparison.stage().widen_to,
      [&](const Intermediate& intermediate, const Tensor& value) { decisions.add(intermediate, value); });
  if (decisions.size() == 0) return false;

  size_t next = 0;
  bool differs = false;
  run(DType::F64, [&](const Intermediate& intermediate, const Tensor& value) {
    differs = differs || next == decisions.size() || has_flipped(decisions.load(next++), value, is_kink(intermediate));
  });
  return differs;
}

std::optional<std::vector<size_t>> explain_by_near_ties(Comparison& comparison, const Survey& survey,
                                                        bool float64_flipped) {
  const Sides& sides = comparison.trials().sides();
  const bool gradients = comparison.stage().gradients;
  const std::vector<size_t> places = places_to_hand_over(survey, gradients);
  if (places.empty() || !survey.faults().empty()) return std::nullopt;

  // However the values were got, what must agree in the end is the result of the plan that users run.
  const auto attempt = [&](const std::function<HandedValues()>& get_values) -> std::optional<std::vector<size_t>> {
    try {
      const HandedValues handed = get_values();
      std::vector<size_t> flipped = flipped_decisions(survey, handed, gradients);
      if (flipped.empty() && !gradients && !float64_flipped) return std::nullopt;
      const Extras extras = comparison.extras_for(sides.reference, survey.trial());
      if (agrees_when_handed(comparison, survey, handed, comparison.other(survey.trial()), extras)) return flipped;
    } catch (const Error& error) {
      if (error.code() == ExitCode::Internal) throw;
    }
    return std::nullopt;
  };
  std::optional<std::vector<size_t>> flipped;
  if (sides.other.engine->abilities().exposes)
    flipped = attempt([&] { return values_of_plan(comparison, survey, places); });
  return flipped ? flipped : attempt([&] { return run_op_by_op(comparison, survey, places); });
}

bool gradients_agree_from(Comparison& comparison, const Survey& survey, size_t position) {
  const StoredValue& stored = survey.values()[position];
  const Trials& trials = comparison.trials();
  const Tensor weights = InputGenerator({}, trials.options().seed).normal_tensor(stored.dtype, stored.dims);
  const auto extras_from = [&](const Intermediate& intermediate, const Dims& dims) {
    return Extras{.gradients = GradientRequest{
                      trials.options().gradients.value(), {weights.reshaped(dims)}, intermediate.handle}};
  };
  const Counterpart& counterpart = survey.counterpart(position).value();
  std::vector<size_t> places = places_to_hand_over(survey, true);
  std::erase_if(places, [&](size_t place) { return place > position; });
  const OtherRun other = run_fused(comparison, survey, places, extras_from(counterpart.intermediate, counterpart.dims));
  return agrees_when_handed(comparison, survey, other.values, other.outcome,
                            extras_from(stored.intermediate, stored.dims));
}

}  // namespace lockstep::parity

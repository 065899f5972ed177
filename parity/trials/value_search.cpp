#include "parity/trials/value_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "core/tensors/element.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

/// The mildest first, so that a target is reached where the model is still in its element.
constexpr std::array kScales = {4.0, 16.0, 64.0, 256.0, 1024.0, 4096.0, 65536.0, 1048576.0};
/// A comparison that is further off than this is no branch, and what it guards shows little.
constexpr double kLargestScale = 4096;
constexpr size_t kMostSingleInputs = 4;
constexpr size_t kMostThresholds = 8;
constexpr int kBisections = 10;
/// An integer may become a size or a count of rounds.
constexpr double kLargestInteger = 1e5;

double within(const std::optional<ValueRange>& range, DType dtype, double value) {
  if (!range) return value;
  const double last =
      is_floating(dtype) ? range->high - (epsilon_of(dtype) * std::max(std::abs(range->high), range->high - range->low))
                         : std::ceil(range->high) - 1;
  return std::max(range->low, std::min(value, last));
}

}  // namespace

ValueSearch::ValueSearch(Targets& targets, const Trials& trials, std::vector<Tensor> start, Ranges ranges)
    : targets_(targets), trials_(trials), start_(std::move(start)), ranges_(std::move(ranges)) {}

std::vector<ValueSearch::Move> ValueSearch::moves(double largest_scale) const {
  std::vector<std::optional<size_t>> choices;
  for (size_t i = 0; i < start_.size(); ++i) {
    if (is_floating(start_[i].dtype())) choices.emplace_back(i);
  }
  if (choices.empty()) return {};
  if (choices.size() == 1 || choices.size() > kMostSingleInputs) choices.clear();
  choices.insert(choices.begin(), std::nullopt);

  std::vector<Move> moves;
  for (const std::optional<size_t> input : choices) {
    for (const double scale : kScales) {
      if (scale > largest_scale) break;
      moves.insert(moves.end(),
                   {{scale, 0, input}, {1 / (scale * scale), 0, input}, {1, scale, input}, {1, -scale, input}});
    }
    moves.insert(moves.end(), {{-1, 0, input}, {0, 0, input}});
  }
  return moves;
}

Variant ValueSearch::moved(const Move& move) const {
  Variant variant{move.shift != 0 ? "shifted by " + brief(move.shift) : "scaled by " + brief(move.scale), start_};
  if (move.input) variant.name = trials_.sides().reference.subject().inputs[*move.input].name + " " + variant.name;
  for (size_t i = 0; i < start_.size(); ++i) {
    const DType dtype = start_[i].dtype();
    if (!is_floating(dtype) || move.input.value_or(i) != i) continue;
    std::vector<double> values = start_[i].reals();
    for (double& value : values) {
      if (std::isfinite(value)) value = within(ranges_[i], dtype, (value * move.scale) + move.shift);
    }
    variant.inputs[i] = Tensor::from_reals(dtype, start_[i].dims(), values);
  }
  return variant;
}

std::optional<Variant> ValueSearch::planted(size_t input, double value, int64_t step) const {
  const Tensor& tensor = start_[input];
  const DType dtype = tensor.dtype();
  if (is_complex(dtype) || within(ranges_[input], dtype, value) != value) return std::nullopt;
  if (!is_floating(dtype)) {
    const IntegerLimits limits = integer_limits(dtype);
    const bool is_safe = ranges_[input] || std::abs(value) <= kLargestInteger;
    if (!is_safe || value < static_cast<double>(limits.lowest) || value > static_cast<double>(limits.largest))
      return std::nullopt;
  }
  Variant variant{
      format_text("{} in {}", with_digits(value, 6), trials_.sides().reference.subject().inputs[input].name), start_};
  const Tensor& changed = variant.inputs[input] = tensor.clone();
  // From the end, where padding lies.
  for (int64_t i = tensor.count() - 1; i >= 0; i -= step)
    convert_elements(DType::F64, &value, dtype, changed.data() + (i * size_of(dtype)), 1);
  return variant;
}

Variant ValueSearch::on_half_steps(size_t input, double step) const {
  const Tensor& tensor = start_[input];
  std::vector<double> values = tensor.reals();
  for (double& value : values) {
    const auto steps = static_cast<float>(std::floor(value / step) + 0.5);
    const auto half = static_cast<float>(steps * step);
    // Otherwise dividing by the step and multiplying by its reciprocal would part, and both are sound.
    const bool is_tie = half / static_cast<float>(step) == steps && half * static_cast<float>(1 / step) == steps;
    if (is_tie && within(ranges_[input], tensor.dtype(), half) == half) value = half;
  }
  Variant variant{
      format_text("half steps of {} in {}", brief(step), trials_.sides().reference.subject().inputs[input].name),
      start_};
  variant.inputs[input] = Tensor::from_reals(tensor.dtype(), tensor.dims(), values);
  return variant;
}

std::vector<Variant> ValueSearch::plantings() const {
  std::vector<Variant> variants;
  const auto offer = [&](size_t input, double value, int64_t step) {
    if (std::optional<Variant> variant = planted(input, value, step)) variants.push_back(std::move(*variant));
  };
  std::set<std::pair<size_t, double>> thresholds = targets_.landmarks();
  for (const Target& target : targets_.list()) {
    if (target.is_reached || !target.threshold || !target.provenance || thresholds.size() >= kMostThresholds) continue;
    thresholds.emplace(target.provenance->input,
                       *target.threshold - static_cast<double>(target.provenance->least_offset));
  }
  for (const int64_t step : {3, 1}) {
    for (const auto& [input, threshold] : thresholds) {
      const double beside = is_floating(start_[input].dtype()) && threshold != 0 ? std::abs(threshold) / 2 : 1;
      for (const double value : {threshold, threshold + beside, threshold - beside}) offer(input, value, step);
    }
  }
  for (size_t i = 0; i < start_.size(); ++i) {
    if (is_inexact(start_[i].dtype())) continue;
    for (const double value : {0, 1}) offer(i, value, 1);
    // A number that the model reads is compared outside the graph's ops, so its thresholds are not known.
    for (const double value : {2, -1, 8, 64, 1024}) {
      if (start_[i].count() == 1) offer(i, value, 1);
    }
  }
  return variants;
}

bool ValueSearch::is_open(const Target& target, bool only_control) const {
  return !target.is_reached && target.is_met && target.depends_on_values && !target.only_raises &&
         (target.is_control() || !only_control);
}

void ValueSearch::reach_targets(bool only_control, const Try& attempt) {
  const auto is_sought = [&](bool control) {
    return std::ranges::any_of(targets_.list(), [&](const Target& target) { return is_open(target, control); });
  };
  const auto goes_on = [&] { return is_sought(only_control) && targets_.has_budget(); };
  if (!goes_on()) return;
  // A model that gives NaN or infinities anyway is not refused for that.
  const bool must_be_sane = targets_.look(start_).is_sane;
  const auto consider = [&](Variant variant, bool control) {
    const Targets::Sight sight = targets_.look(variant.inputs);
    return (must_be_sane && !sight.is_sane) || !targets_.reaches_more(sight, control) || attempt(std::move(variant));
  };

  const double usual = trials_.sides().is_one_model ? trials_.policy().largest_scale_alone : kLargestScale;
  for (Variant& variant : plantings()) {
    if (!goes_on() || !consider(std::move(variant), only_control)) return;
  }
  for (const Move& move : moves(kScales.back())) {
    const bool is_far =
        std::max({std::abs(move.shift), move.scale, move.scale > 0 ? std::sqrt(1 / move.scale) : 0}) > usual;
    if (is_far && !is_sought(true)) continue;
    if (!goes_on() || !consider(moved(move), only_control || is_far)) return;
  }
  for (size_t i = 0; i < start_.size() && is_sought(true) && goes_on(); ++i) {
    for (const double special : {std::nan(""), HUGE_VAL}) {
      if (!is_floating(start_[i].dtype()) || ranges_[i]) continue;
      Variant variant{to_string(special) + " in " + trials_.sides().reference.subject().inputs[i].name, start_};
      variant.inputs[i] = start_[i].clone();
      convert_elements(DType::F64, &special, start_[i].dtype(), variant.inputs[i].data(),
                       std::min<int64_t>(start_[i].count(), 1));
      if (targets_.reaches_more(targets_.look(variant.inputs), true) && !attempt(std::move(variant))) return;
    }
  }
}

void ValueSearch::test_thresholds(const Try& attempt) {
  for (size_t target = 0; target < targets_.list().size() && targets_.has_budget(); ++target) {
    if (!targets_.list()[target].is_disputed) continue;
    const auto count_at = [&](const Move& move) {
      Targets::Sight sight = targets_.look(moved(move).inputs);
      return sight.is_sane ? std::optional(sight.reached[target]) : std::nullopt;
    };
    const std::optional<int64_t> before = count_at({});
    const std::vector<Move> candidates = before ? moves(kScales.back()) : std::vector<Move>();
    const auto crosses = [&](const Move& move) {
      return targets_.has_budget() && count_at(move).value_or(*before) != *before;
    };
    const auto found = std::ranges::find_if(candidates, crosses);
    if (found == candidates.end()) continue;

    Move near{.input = found->input};
    Move far = *found;
    for (int step = 0; step < kBisections; ++step) {
      const double scale =
          near.scale * far.scale > 0 ? std::sqrt(near.scale * far.scale) : (near.scale + far.scale) / 2;
      const Move middle{scale, (near.shift + far.shift) / 2, far.input};
      (crosses(middle) ? far : near) = middle;
    }
    if (!attempt(moved(near)) || !attempt(moved(far))) return;
  }
}

void ValueSearch::test_half_steps(const Try& attempt) const {
  if (trials_.sides().is_one_model) return;
  std::set<std::pair<size_t, double>> steps;
  std::map<size_t, std::set<const Side*>> sides_to_even;
  for (const Side* side : trials_.sides().with_graphs()) {
    for (const auto& [input, step, ties_go_to_even] : rounded_inputs(*side->subject().graph)) {
      if (std::isnormal(step)) steps.emplace(side->positions[input], step);
      if (ties_go_to_even) sides_to_even[side->positions[input]].insert(side);
    }
  }
  for (const auto& [input, step] : steps) {
    if (sides_to_even[input].size() < 2 && !attempt(on_half_steps(input, step))) return;
  }
}

void ValueSearch::try_blindly(const Try& attempt) const {
  const double scale = trials_.policy().largest_scale_alone;
  if (!moves(scale).empty() && attempt(moved({scale}))) attempt(moved({1 / (scale * scale)}));
}

void ValueSearch::shake(const std::function<bool()>& goes_on, const Try& attempt) const {
  for (Variant& variant : plantings()) {
    if (!goes_on() || !attempt(std::move(variant))) return;
  }
  for (const Move& move : moves(trials_.policy().largest_scale_alone)) {
    if (!move.input && (!goes_on() || !attempt(moved(move)))) return;
  }
}

}  // namespace lockstep::parity

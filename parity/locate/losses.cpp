#include "parity/locate/losses.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <set>

#include "runtime/planning/liveness.h"

namespace lockstep::parity {
namespace {

/// Of each output, so that the errors of all runs fit in memory.
constexpr int64_t kMostElements = int64_t{1} << 17;
constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// How a run's outputs differ from the reference's. Its squared length is their mean squared relative error.
using Offset = std::vector<float>;

Offset offset_of(const NamedTensors& reference, const NamedTensors& outputs) {
  const std::optional<std::vector<size_t>> positions = pair_outputs(reference, outputs);
  Offset offset;
  for (size_t i = 0; i < reference.size(); ++i) {
    const std::vector<double> wanted = real_values(reference[i].tensor);
    std::vector<double> given = positions ? real_values(outputs[(*positions)[i]].tensor) : std::vector<double>();
    if (given.size() != wanted.size()) given.assign(wanted.size(), kUnknown);
    const bool is_real = is_inexact(reference[i].tensor.dtype());
    // A mask would drown all else.
    const double mask = is_real ? mask_level(wanted) : HUGE_VAL;
    long double squares = 0;
    for (size_t at = 0; at < wanted.size(); ++at) {
      if (are_both_masked(wanted[at], given[at], mask)) given[at] = wanted[at];
      if (is_real && std::abs(wanted[at]) < mask) squares += static_cast<long double>(wanted[at]) * wanted[at];
    }
    const auto rms = static_cast<double>(std::sqrt(squares / std::max<size_t>(wanted.size(), 1)));
    const double unit = (rms > 0 ? rms : 1) * std::sqrt(static_cast<double>(wanted.size() * reference.size()));
    // Sums with random signs keep lengths and angles, and miss no element.
    const size_t start = offset.size();
    const size_t length = std::min<size_t>(wanted.size(), kMostElements);
    offset.resize(start + length);
    for (size_t at = 0; at < wanted.size(); ++at) {
      if (given[at] == wanted[at] || !std::isfinite(wanted[at])) continue;
      const double sign = (at * 0x9E3779B97F4A7C15U) >> 63U == 0 ? 1 : -1;
      offset[start + (at % length)] += static_cast<float>(sign * (is_real ? given[at] - wanted[at] : 1) / unit);
    }
  }
  return offset;
}

double energy_of(const Offset& offset) {
  double energy = 0;
  for (const double element : offset) energy += element * element;
  return std::isfinite(energy) ? energy : HUGE_VAL;
}

/// The energy of the move between two offsets, less the part that only undoes the first: a quantizer that clips an
/// earlier fault's values has lost nothing.
double loss_between(const Offset& before, const Offset& after) {
  const double earlier = energy_of(before);
  if (std::isinf(earlier)) return 0;
  double moved = 0;
  double along = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    const double step = static_cast<double>(after[i]) - before[i];
    moved += step * step;
    along += step * before[i];
  }
  if (!std::isfinite(moved)) return HUGE_VAL;
  const double undone = earlier > 0 ? std::clamp(-along / earlier, 0.0, 1.0) : 0;
  return std::max(0.0, moved - (undone * undone * earlier));
}

double decibels(double energy) { return -10 * std::log10(energy); }

/// The steps from `first` up to `end`.
struct Group {
  size_t first = 0;
  size_t end = 0;
  double loss = 0;
  double share = 0;

  bool is_single() const { return end - first == 1; }
};

class Bisection {
 public:
  Bisection(const Pairing& pairing, const Trials& trials, const Trial& trial)
      : pairing_(pairing), trials_(trials), policy_(trials.policy()), reference_(trial.reference.outputs) {
    for (const auto& [position, pair] : pairing.pairs()) {
      if (pairing.can_feed(position)) steps_.push_back(position);
    }
    // One more step leads from the last pair to the port's own outputs.
    steps_.push_back(std::min(steps_.empty() ? 0 : steps_.back() + 1, pairing.values().size() - 1));
    offsets_[0] = offset_of(reference_, reference_);
    offsets_[steps_.size()] = offset_of(reference_, pairing.guest_outcome().outputs);
  }

  double energy() const { return energy_of(offsets_.at(steps_.size())); }
  size_t position_of(const Group& single) const { return steps_[single.first]; }
  /// Whether it is the step to the port's own outputs, with nothing left to compute on the way.
  bool is_after_ops(const Group& single) const {
    if (single.first == 0 || single.end != steps_.size()) return false;
    const auto is_view = [](const Pairing::HostValue& value) { return value.intermediate.is_view; };
    return std::ranges::all_of(pairing_.values() | std::views::drop(steps_[single.first - 1] + 1), is_view);
  }

  /// Groups that hold each step once, the largest share first.
  std::vector<Group> run() {
    std::vector<Group> groups = {{0, steps_.size(), energy(), 1}};
    while (true) {
      std::ranges::stable_sort(groups, std::greater(), &Group::share);
      const auto open = std::ranges::find_if_not(groups, &Group::is_single);
      if (open == groups.end() || open - groups.begin() >= policy_.ranked_losses || open->share < policy_.least_loss ||
          pairing_.runs() >= policy_.ranking_runs)
        return groups;
      // Going down to one op each time leaves some ranked, however evenly the loss is spread.
      Group group = *open;
      groups.erase(open);
      while (!group.is_single()) {
        const auto [larger, smaller] = split(group);
        groups.push_back(smaller);
        group = larger;
      }
      groups.push_back(group);
    }
  }

 private:
  std::pair<Group, Group> split(const Group& group) {
    const size_t middle = std::midpoint(group.first, group.end);
    trials_.announce("ranking the layers");
    const auto feed = [](size_t /*position*/, const Tensor& /*own*/, const Tensor& /*guests*/) { return true; };
    offsets_[middle] = offset_of(reference_, pairing_.run_host(feed, steps_[middle - 1] + 1).outputs);
    Group left{group.first, middle, loss_between(offsets_[group.first], offsets_[middle])};
    Group right{middle, group.end, loss_between(offsets_[middle], offsets_[group.end])};
    const double part = left.loss == 0 ? 0 : 1 / (1 + (right.loss / left.loss));
    left.share = group.share * part;
    right.share = group.share - left.share;
    return left.share >= right.share ? std::pair(left, right) : std::pair(right, left);
  }

  const Pairing& pairing_;
  const Trials& trials_;
  const Policy& policy_;
  const NamedTensors& reference_;
  /// The positions of the values that are fed, in order.
  std::vector<size_t> steps_;
  /// By the number of steps taken.
  std::map<size_t, Offset> offsets_;
};

/// The SQNR that meets the budget. Without one that says, it is that of half the error.
double wanted_sqnr(const Budget& budget, double sqnr) {
  if (!budget.sqnr && !budget.cosine) return sqnr + decibels(0.25);
  const double cosine = std::max(budget.cosine.value_or(0), 0.0);
  return std::max(budget.sqnr.value_or(-HUGE_VAL), decibels((1 / (cosine * cosine)) - 1));
}

std::set<DType> dtypes_in(const Model& model) {
  std::set<DType> dtypes;
  for_each_node(model.graph->main(), [&](const Node& node) {
    for (const Value operand : node.inputs()) {
      if (operand) dtypes.insert(operand.dtype());
    }
  });
  return dtypes;
}

}  // namespace

std::optional<DType> narrowed_to(const Sides& sides, const Trial& trial) {
  std::set<DType> reference;
  std::set<DType> other;
  if (sides.reference.subject().graph && sides.other.subject().graph) {
    reference = dtypes_in(*sides.reference.subject().graph);
    other = dtypes_in(*sides.other.subject().graph);
  }
  for (const auto& [dtypes, result] : {std::pair(&reference, &trial.reference), std::pair(&other, &trial.other)}) {
    for (const NamedTensor& output : result->outputs) {
      if (is_floating(output.tensor.dtype())) dtypes->insert(output.tensor.dtype());
    }
  }
  for (const DType dtype : {DType::I8, DType::U8, DType::BF16, DType::F16}) {
    if (other.contains(dtype) && !reference.contains(dtype) && !sides.is_one_model) return dtype;
  }
  return std::nullopt;
}

Ranking rank_losses(const Pairing& pairing, const OwnErrors& errors, const Trials& trials, const Trial& trial) {
  if (pairing.values().empty()) return {};
  Bisection bisection(pairing, trials, trial);
  Ranking ranking{.trial = trial.index,
                  .sqnr = decibels(bisection.energy()),
                  .optimized_sqnr = decibels(energy_of(offset_of(trial.reference.outputs, trial.other.outputs)))};
  if (bisection.energy() == 0) return ranking;

  const double wanted = wanted_sqnr(trials.policy().budget, ranking.sqnr);
  std::vector<Group> groups = bisection.run();
  ranking.runs = pairing.runs();
  // Outputs that are only quantized lose little there, and that is the last op's loss.
  ranking.is_lost_after_ops =
      bisection.is_after_ops(groups.front()) && groups.front().loss > std::pow(trials.policy().lossy_share, 2) / 2;
  if (ranking.is_lost_after_ops) return ranking;
  double reached = ranking.sqnr;
  for (Group& group : groups) {
    if (!group.is_single() || (group.share < trials.policy().least_loss && !ranking.losses.empty())) continue;
    const size_t position = bisection.position_of(group);
    Loss loss{.place = errors.place_of(position), .layer = position, .share = group.share};
    if (const OwnErrors::Entry* const entry = errors.find(position)) {
      loss.place.cause = entry->cause;
      loss.place.detail = entry->detail;
      loss.own_error = entry->own.relative();
    } else {
      loss.place.detail = "From here on, the other side shows nothing like the reference's values.";
    }
    // Behind an overflow nothing can be measured.
    const bool hides_the_rest = std::isinf(std::exchange(group.loss, 0));
    double rest = 0;
    for (const Group& other : groups) rest += other.loss;
    // Nor is anything known where the other losses largely cancel.
    loss.sqnr_if_wide = hides_the_rest || rest > bisection.energy() ? kUnknown : decibels(rest);
    if (reached < wanted && std::ssize(ranking.losses) < trials.policy().ranked_losses) ++ranking.keep_wide;
    reached = loss.sqnr_if_wide;
    ranking.losses.push_back(std::move(loss));
  }
  return ranking;
}

}  // namespace lockstep::parity

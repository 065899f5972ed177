#include "parity/trials/targets.h"

#include <algorithm>
#include <cmath>

#include "ops/sorting/ops.h"
#include "ops/structure/ops.h"
#include "parity/engines/native/native_engine.h"
#include "parity/verdict/statistics.h"
#include "runtime/planning/liveness.h"

namespace lockstep::parity {
namespace {

/// More values than this fall on both sides of a threshold densely enough to show another.
constexpr int64_t kFewValues = 256;
/// Bounds such as a dtype's limits are not meant to be reached.
constexpr double kOutOfReach = 1e30;

/// Whether a block does nothing but raise the source's error.
bool only_raises(const Block& block) {
  return std::ranges::any_of(block.nodes, [](const Node* node) {
    return &node->op() == &ops::check_op() && provably(!ops::CheckAttributes::of(*node).condition);
  });
}

/// A constant's one element; or for a comparison with a few, the first of them.
std::optional<double> threshold_in(Value value, bool decides) {
  constexpr int64_t kFewThresholds = 16;
  const Expr count = product(value.shape());
  const bool is_few = count.is_constant() && count.integer() > 0 && count.integer() <= (decides ? kFewThresholds : 1);
  const Tensor tensor = is_few ? evaluate_constant(value) : Tensor();
  return tensor ? std::optional(tensor.reals().front()) : std::nullopt;
}

bool has_few_values(Value value) {
  const std::optional<Expr> count = product(value.shape()).example();
  return count && count->integer() <= kFewValues;
}

bool is_finite(const Tensor& tensor) {
  return !is_inexact(tensor.dtype()) ||
         std::ranges::all_of(real_values(tensor), [](double value) { return std::isfinite(value); });
}

}  // namespace

Targets::Targets(const Trials& trials) : trials_(trials) {
  for (const Side* side : trials.sides().with_graphs()) watch(*side);
  find_disputes();
}

size_t Targets::add(const Side& side, const Node& node, Target target) {
  target.origin = *node.origin();
  const auto [entry, is_new] =
      by_place_.try_emplace({&side, target.origin.instruction, node.op().name, target.outcome}, targets_.size());
  if (is_new) {
    targets_.push_back(std::move(target));
    owners_.push_back(&side);
  }
  return entry->second;
}

void Targets::add_control(Watched& watched, const Node& node) {
  const Node* const condition = node.input().producer();
  const bool is_branch = node.bodies().size() == 2;
  // A size that depends on data has no example.
  const bool on_sizes =
      condition != nullptr && condition->inputs().empty() &&
      std::ranges::all_of(symbols_read_by(*condition), [](const Expr& symbol) { return symbol.example().has_value(); });
  const auto target = [&](size_t body) {
    return add(
        *watched.side, node,
        {.kind = is_branch ? Target::Kind::Branch : Target::Kind::Loop,
         .outcome = to_string(body == 0),
         .depends_on_values = !on_sizes,
         .only_raises = only_raises(*node.bodies()[body]),
         .is_disputed = is_branch && body == 0 && !on_sizes && (condition == nullptr || !condition->op().compares)});
  };
  watched.tests[&node].push_back({.first = target(0), .second = is_branch ? std::optional(target(1)) : std::nullopt});
}

void Targets::add_thresholds(Watched& watched, const Node& node, const std::optional<Provenance>& provenance) {
  const bool decides = node.output(0).dtype() == DType::Bool;
  const auto add_test = [&](size_t operand, std::optional<double> threshold) {
    if (threshold && !(std::abs(*threshold) < kOutOfReach)) return;
    const std::string number = threshold ? with_digits(*threshold, 6) : "its bound";
    Target target{.kind = decides ? Target::Kind::Comparison : Target::Kind::Bound,
                  .threshold = threshold,
                  .provenance = provenance};
    if (provenance) target.provenance->input = watched.side->positions[provenance->input];
    Target second = target;
    target.outcome = decides ? "true" : "above " + number;
    target.is_disputed = decides && threshold && has_few_values(node.output());
    second.outcome = decides ? "false" : "below " + number;
    watched.tests[&node].push_back(
        {operand, threshold.value_or(0), add(*watched.side, node, target), add(*watched.side, node, second)});
  };
  for (size_t i = 1; node.op().compares && i < node.inputs().size(); ++i)
    add_test(i, threshold_in(node.input(i), decides));
  for (const double kink : kinks_of(node)) {
    // Any input falls on both sides of 0, so within one model that is not worth a run to confirm.
    if (kink != 0 || !trials_.sides().is_one_model) add_test(0, kink);
  }
}

void Targets::watch(const Side& side) {
  const Model& model = *side.subject().graph;
  const std::vector<bool> varies = values_that_vary(model);
  const std::vector<std::optional<Provenance>> provenance = provenances(model);
  Watched& watched = watched_.emplace_back(&side);
  for_each_node(model.graph->main(), [&](const Node& node) {
    if (!node.bodies().empty()) {
      add_control(watched, node);
    } else if (&node.op() == &ops::searchsorted_op()) {
      const std::optional<Provenance>& sought = provenance[node.input(1).id()];
      const std::optional<double> first = sought ? threshold_in(node.input(0), true) : std::nullopt;
      if (first) landmarks_.emplace(side.positions[sought->input], *first - static_cast<double>(sought->least_offset));
    } else if (!node.outputs().empty() && varies[node.output(0).id()] && !node.inputs().empty() && node.input(0)) {
      add_thresholds(watched, node, provenance[node.input(0).id()]);
    }
  });
}

void Targets::find_disputes() {
  std::set<std::pair<const Side*, double>> thresholds;
  for (size_t i = 0; i < targets_.size(); ++i) {
    if (targets_[i].kind == Target::Kind::Comparison && targets_[i].threshold)
      thresholds.emplace(owners_[i], *targets_[i].threshold);
  }
  const Sides& sides = trials_.sides();
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Side* const opposite = owners_[i] == &sides.reference ? &sides.other : &sides.reference;
    const bool is_shared = targets_[i].threshold && thresholds.contains({opposite, *targets_[i].threshold});
    if (sides.is_one_model || is_shared) targets_[i].is_disputed = false;
  }
}

void Targets::observe(const Test& test, const std::vector<Tensor>& inputs, const Tensor& result, Sight& sight) const {
  const size_t second = test.second.value();
  const bool counts = targets_[test.first].is_disputed;
  if (!counts && targets_[test.first].is_reached && targets_[second].is_reached) return;
  sight.met.insert({test.first, second});
  int64_t firsts = 0;
  int64_t seconds = 0;
  if (targets_[test.first].kind == Target::Kind::Comparison) {
    firsts = std::count(result.data<bool>(), result.data<bool>() + result.count(), true);
    seconds = result.count() - firsts;
  } else {
    const std::vector<double> values = inputs.front().reals();
    const std::vector<double> bounds = test.operand == 0 ? std::vector{test.kink} : inputs[test.operand].reals();
    // Where the two broadcast, any pairing of their elements is as good a guess as another.
    const size_t count = values.empty() || bounds.empty() ? 0 : std::max(values.size(), bounds.size());
    for (size_t i = 0; i < count && (firsts == 0 || seconds == 0); ++i) {
      firsts += values[i % values.size()] > bounds[i % bounds.size()] ? 1 : 0;
      seconds += values[i % values.size()] < bounds[i % bounds.size()] ? 1 : 0;
    }
  }
  if (firsts > 0) sight.reached[test.first] += firsts;
  if (seconds > 0) sight.reached[second] += seconds;
}

Targets::Sight Targets::run(const Stimulus& stimulus, bool moves_on) {
  if (!device_) device_ = make_cpu_device({.threads = trials_.options().threads});
  Sight sight;
  for (Watched& watched : watched_) {
    const auto on_node = [&](const Node& node, const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
      for (const Tensor& tensor : inputs) bytes_ += static_cast<double>(tensor.byte_size());
      for (const Tensor& tensor : outputs) bytes_ += static_cast<double>(tensor.byte_size());
      // Starting an op costs about as much as this many bytes.
      bytes_ += 1e5;
      const auto tests = watched.tests.find(&node);
      if (tests == watched.tests.end() || !node.bodies().empty()) return;
      for (const Test& test : tests->second) observe(test, inputs, outputs.front(), sight);
    };
    const auto on_branch = [&](const Node& node, bool condition) {
      const Test& test = watched.tests.at(&node).front();
      sight.met.insert({test.first, test.second.value_or(test.first)});
      if (condition || test.second) ++sight.reached[condition ? test.first : *test.second];
    };
    DrawTape tape(stimulus.seed, stimulus.draws);
    TapeDraws draws(tape, RandomStream::Mt19937);
    try {
      RunResult result = interpret(*watched.side->subject().graph, watched.side->pick(stimulus.inputs), watched.state,
                                   {device_, &draws, on_node, on_branch});
      sight.is_sane = sight.is_sane && std::ranges::all_of(result.outputs, is_finite);
      if (moves_on) watched.state = std::move(result.state);
    } catch (const Error& error) {
      if (error.code() == ExitCode::Internal) throw;
      sight.is_sane = false;
    }
  }
  return sight;
}

Targets::Sight Targets::look(const std::vector<Tensor>& inputs) {
  return run({.inputs = inputs, .seed = trials_.options().seed + trials_.count()}, false);
}

bool Targets::reaches_more(const Sight& sight, bool only_control) const {
  return std::ranges::any_of(sight.reached, [&](const auto& entry) {
    const Target& target = targets_[entry.first];
    return !target.is_reached && !target.only_raises && (target.is_control() || !only_control);
  });
}

void Targets::note(const Trial& trial) {
  const bool may_look = has_budget();
  const auto is_wanted = [&](const Target& target) {
    return !target.is_reached && !target.only_raises && (target.is_control() || may_look);
  };
  if (std::ranges::none_of(targets_, is_wanted)) return;
  const Sight sight = run(trial, true);
  for (const size_t met : sight.met) targets_[met].is_met = true;
  for (const auto& [reached, count] : sight.reached) targets_[reached].is_reached = true;
}

}  // namespace lockstep::parity

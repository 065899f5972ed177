#include "parity/report/warnings.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "ops/structure/ops.h"
#include "parity/engines/native/native_engine.h"
#include "parity/verdict/judge.h"
#include "parity/verdict/statistics.h"

namespace lockstep::parity {
namespace {

constexpr size_t kMostBranchWarnings = 5;

void for_each_node(const Block& block, const std::function<void(const Node&)>& visit) {
  for (const Node* node : block.nodes) {
    visit(*node);
    for (const Block* body : node->bodies()) for_each_node(*body, visit);
  }
}

/// Marks the values whose elements the block's results may depend on.
void mark_needed(const Block& block, std::vector<bool>& needed) {
  for (const Value result : block.results) needed[result.id()] = true;
  for (size_t i = block.nodes.size(); i-- > 0;) {
    const Node& node = *block.nodes[i];
    // What a `bind` reads goes on as a size, where it cannot be followed.
    if (!node.is("bind") && std::ranges::none_of(node.outputs(), [&](Value output) { return needed[output.id()]; }))
      continue;
    for (const Value input : node.inputs()) {
      if (input) needed[input.id()] = true;
    }
    for (const Block* body : node.bodies()) mark_needed(*body, needed);
  }
}

void warn_of_unused_inputs(const Trials& trials) {
  const Sides& sides = trials.sides();
  std::vector<bool> used(sides.reference.inputs.size(), false);
  for (const size_t position : sides.other.positions) used[position] = true;
  if (sides.native != nullptr) {
    const Graph& graph = *sides.native->session().model().graph;
    std::vector<bool> needed(graph.value_count(), false);
    mark_needed(graph.main(), needed);
    for (size_t i = 0; i < sides.other.positions.size(); ++i)
      used[sides.other.positions[i]] = needed[graph.main().parameters[i].id()];
  }
  for (size_t i = 0; i < used.size(); ++i) {
    if (!used[i])
      trials.warn(format_text("No output depends on the values of input {}.", sides.reference.inputs[i].name));
  }
}

void warn_of_constant_outputs(const Trials& trials) {
  const NamedTensors& first = trials[0].reference.outputs;
  for (size_t i = 0; i < first.size(); ++i) {
    if (!is_inexact(first[i].tensor.dtype()) || first[i].tensor.count() == 0) continue;
    bool all_zero = true;
    bool all_equal = trials.size() > 1 && !trials[0].inputs.empty();
    for (size_t trial = 0; trial < trials.size(); ++trial) {
      const Tensor& output = trials[trial].reference.outputs.at(i).tensor;
      all_zero = all_zero && largest_magnitude(output) == 0;
      all_equal = all_equal && (trial == 0 || distance(first[i].tensor, output).max == 0);
    }
    if (all_zero) {
      trials.warn(format_text("Output {} has no finite value but 0 in any trial, so these inputs test little of it.",
                              first[i].name));
    } else if (all_equal) {
      trials.warn(format_text("Output {} is the same in every trial, so it does not seem to depend on the inputs.",
                              first[i].name));
    }
  }
}

void warn_of_loose_tolerance(const Trials& trials) {
  const VerifyOptions& options = trials.options();
  for (size_t i = 0; (options.rtol || options.atol) && i < trials[0].reference.outputs.size(); ++i) {
    double largest = 0;
    for (size_t trial = 0; trial < trials.size(); ++trial) {
      largest = std::max(largest, largest_magnitude(trials[trial].reference.outputs.at(i).tensor));
    }
    if (largest == 0 || options.atol.value_or(0) + (options.rtol.value_or(0) * largest) < largest) continue;
    trials.warn(format_text("The tolerance would pass zeros for output {}, whose largest value is {}.",
                            trials[0].reference.outputs[i].name, brief(largest)));
  }
}

/// A trace that has a size frozen in it need not fail at another: `x.view(len(x), -1)` just gives the wrong shape.
void warn_of_frozen_sizes(const Trials& trials) {
  const Model& model = trials.sides().native->session().model();
  const Values& results = model.graph->main().results;
  const auto some_output_has = [&](const Expr& size) {
    return std::ranges::any_of(results, [&](Value result) {
      return std::ranges::any_of(result.shape(), [&](const Expr& own) { return identical(own, size); });
    });
  };
  for (const ModelInput& input : model.inputs) {
    for (const Expr& size : input.type.shape) {
      const std::optional<Expr> example = size.symbol_name() != nullptr ? size.example() : std::nullopt;
      if (!example || example->integer() < 2 || some_output_has(size) || !some_output_has(*example)) continue;
      trials.warn(format_text(
          "The trace may be frozen to its example's size: an output has the fixed size {}, and none has {}.", *example,
          size));
    }
  }
}

/// Whether a block does nothing but raise the source's error.
bool only_raises(const Block& block) {
  return std::ranges::any_of(block.nodes, [](const Node* node) {
    return node->is("check") && provably(!ops::CheckAttributes::of(*node).condition);
  });
}

void warn_of_untaken_branches(const Trials& trials) {
  NativeEngine& engine = *trials.sides().native;
  const Model& model = engine.session().model();
  std::vector<const Node*> branches;
  for_each_node(model.graph->main(), [&](const Node& node) {
    if (!node.bodies().empty()) branches.push_back(&node);
  });
  if (branches.empty()) return;

  std::set<std::pair<const Node*, bool>> conditions;
  const auto note = [&](const Node& node, bool condition) { conditions.emplace(&node, condition); };
  std::vector<Tensor> state;
  for (size_t trial = 0; trial < trials.size(); ++trial) {
    DrawTape tape(trials[trial].seed, trials[trial].draws);
    TapeDraws draws(tape, engine.stream());
    const std::vector<Tensor> inputs = trials.sides().other.pick(trials[trial].inputs);
    state =
        interpret(model, inputs, state, {.device = engine.session_options().device, .draws = &draws, .on_branch = note})
            .state;
  }

  std::set<int64_t> warned;
  for (const Node* node : branches) {
    for (size_t body = 0; body < node->bodies().size() && warned.size() < kMostBranchWarnings; ++body) {
      // An unrolled loop repeats its branches, and one that was never reached lies within another.
      const auto met = [&](bool condition) {
        return std::ranges::any_of(conditions, [&](const auto& seen) {
          return seen.first->origin()->instruction == node->origin()->instruction && seen.second == condition;
        });
      };
      const bool wanted = body == 0;
      if (met(wanted) || !met(!wanted) || only_raises(*node->bodies()[body]) ||
          !warned.insert(node->origin()->instruction).second)
        continue;
      const std::string place = to_string(*node->origin());
      trials.warn(format_text(
          "The condition of a {}{} was never {}, so what it guards is not verified. Give --inputs that make it so.",
          node->is("if") ? "branch" : "loop", place.empty() ? "" : " " + place, wanted));
    }
  }
}

}  // namespace

void warn_of_blind_spots(const Trials& trials) {
  if (trials.size() == 0) return;
  warn_of_unused_inputs(trials);
  warn_of_constant_outputs(trials);
  warn_of_loose_tolerance(trials);
  if (trials.sides().native == nullptr) return;
  if (trials.sides().traced) warn_of_frozen_sizes(trials);
  warn_of_untaken_branches(trials);
}

void warn_of_coarse_rounding(const Trials& trials, const std::vector<OutputReport>& outputs) {
  constexpr double kCoarseShare = 1e-3;
  for (const OutputReport& output : outputs) {
    if (output.verdict != Verdict::Rounding || !output.yardstick) continue;
    const double share = output.yardstick->reference_error / output.statistics.reference_rms;
    // Beyond that, it is a gradient whose terms cancel.
    if (!(share > kCoarseShare && kRoundingRatio * share < 1)) continue;
    trials.warn(
        format_text("The reference's own rounding error is {}% of output {}, so a fault of that size would pass. "
                    "Give --inputs on which the model is better conditioned.",
                    brief(100 * share), output.name));
    return;
  }
}

bool has_half_precision(const Model& model) {
  const auto any_half = [](const Values& values) {
    return std::ranges::any_of(values, [](Value value) { return value && is_half(value.dtype()); });
  };
  bool found = false;
  for_each_node(model.graph->main(),
                [&](const Node& node) { found = found || any_half(node.inputs()) || any_half(node.outputs()); });
  return found;
}

}  // namespace lockstep::parity

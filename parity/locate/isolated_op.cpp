#include "parity/locate/isolated_op.h"

#include <map>
#include <set>
#include <string>

#include "core/graph/rewriter.h"
#include "ops/structure/ops.h"
#include "parity/engines/native/native_engine.h"
#include "runtime/transforms/transforms.h"

namespace lockstep::parity {
namespace {

/// The nodes between a value and the nearest ones before it that are known to be right.
struct Region {
  /// In an order that they can run in.
  std::vector<const Node*> nodes;
  Values boundary;
  std::set<int> seen;

  void add(Value value, const std::set<int>& stops, bool is_target) {
    if (!value || value.constant() || !seen.insert(value.id()).second) return;
    const Node* producer = value.producer();
    if (producer == nullptr || producer->op().control || (!is_target && stops.contains(value.id()))) {
      boundary.push_back(value);
      return;
    }
    for (const Value output : producer->outputs()) seen.insert(output.id());
    for (const Value input : producer->inputs()) add(input, stops, false);
    nodes.push_back(producer);
  }
};

void note_sizes(const Values& values, const std::vector<Tensor>& tensors, std::map<std::string, Expr>& symbols) {
  for (size_t i = 0; i < std::min(values.size(), tensors.size()); ++i) {
    for (int64_t axis = 0; values[i] && tensors[i] && axis < values[i].rank(); ++axis) {
      if (const std::string* name = values[i].size(axis).symbol_name()) symbols[*name] = tensors[i].dim(axis);
    }
  }
}

/// What a run held at the moment that it computed the target.
struct Snapshot {
  std::map<int, Tensor> tensors;
  std::map<std::string, Expr> symbols;
  Tensor target;
};

/// What the other side itself computes at a position, fed the reference's values.
Tensor fed_value(const LayerScan& scan, int64_t position) {
  Tensor found;
  const Observer feed = scan.feeding_observer();
  int64_t next = 0;
  const Observer observer = [&](const Intermediate& intermediate, Tensor& value) {
    if (next++ == position) found = value.clone();
    feed(intermediate, value);
  };
  try {
    scan.replay_other().run(scan.trial(), {.observer = observer});
  } catch (const Error&) {
    if (!found) throw;
  }
  return found;
}

Snapshot take_snapshot(const Trials& trials, const Model& model, const LayerScan& scan, const Region& region,
                       int64_t target_position) {
  const Trial& trial = scan.trial();
  const std::vector<Tensor> inputs = cast_inputs(model, trials.sides().other.pick(trial.inputs));
  Replay replay = scan.replay_other();
  const Instance& instance = replay.before(trial, true);
  std::vector<Tensor> state;
  for (const StateVariable& variable : model.state) state.push_back(instance.state(variable.name));

  Snapshot snapshot;
  note_sizes(model.graph->main().parameters, inputs, snapshot.symbols);
  const Observer feed = scan.feeding_observer();
  int64_t next = 0;
  const Observer observer = [&](const Intermediate& intermediate, Tensor& value) {
    if (next++ == target_position) snapshot.target = value.clone();
    feed(intermediate, value);
  };
  const NodeCallback watch = watch_probes(model, observer);
  const std::set<const Node*> inside(region.nodes.begin(), region.nodes.end());
  const NodeCallback on_node = [&](const Node& node, const std::vector<Tensor>& operands,
                                   std::vector<Tensor>& outputs) {
    if (snapshot.target) return;
    note_sizes(node.inputs(), operands, snapshot.symbols);
    note_sizes(node.outputs(), outputs, snapshot.symbols);
    if (node.is("bind")) {
      const Expr symbol = ops::BindAttributes::of(node).symbol;
      const Tensor& value = operands.front();
      const Expr whole =
          symbol.type() == Expr::Type::Bool ? to_bool(value.integers().front()) : Expr(value.integers().front());
      snapshot.symbols[*symbol.symbol_name()] = symbol.type() == Expr::Type::Real ? Expr(value.reals().front()) : whole;
    }
    for (size_t i = 0; inside.contains(&node) && i < operands.size(); ++i) {
      if (operands[i] && !node.input(i).constant()) snapshot.tensors[node.input(i).id()] = operands[i].clone();
    }
    watch(node, operands, outputs);
  };
  DrawTape tape(trial.seed, trial.draws);
  TapeDraws draws(tape, RandomStream::Mt19937);
  try {
    interpret(model, inputs, state, {make_cpu_device({.threads = trials.options().threads}), &draws, on_node});
  } catch (const Error&) {
    // The rest of the run is fed nothing, and may fail on the faulty value.
    if (!snapshot.target) throw;
  }
  return snapshot;
}

}  // namespace

std::optional<IsolatedOp> cut_piece(const Trials& trials, const LayerScan& scan, size_t position) {
  const std::optional<Counterpart>& counterpart = scan.counterpart(position);
  const Side& other = trials.sides().other;
  if (!other.can().runs_graph || !counterpart) return std::nullopt;
  const Model model = scan.widen_to() ? widened(*other.subject().graph, *scan.widen_to()) : *other.subject().graph;
  const Value target = model.probes.at(counterpart->intermediate.handle).value;

  std::set<int> stops;
  for (size_t other = 0; other < scan.values().size(); ++other) {
    const std::optional<Counterpart>& paired = scan.counterpart(other);
    if (paired && paired->replaced) stops.insert(model.probes.at(paired->intermediate.handle).value.id());
  }
  Region region;
  region.add(target, stops, true);
  if (region.nodes.empty()) return std::nullopt;
  const Snapshot snapshot = take_snapshot(trials, model, scan, region, counterpart->position);
  if (!snapshot.target) return std::nullopt;

  IsolatedOp piece{.model = {.graph = std::make_shared<Graph>(), .outputs = {"0"}},
                   .expected = scan.values().load(position),
                   .actual = fed_value(scan, counterpart->position)};
  Rewriter rewriter(*model.graph, *piece.model.graph);
  for (const auto& [name, value] : snapshot.symbols) rewriter.bindings().set(name, value);
  for (const Value value : region.boundary) {
    const Tensor& tensor = snapshot.tensors.at(value.id());
    piece.model.inputs.push_back({.name = format_text("input{}", piece.inputs.size()), .type = type_of(tensor)});
    piece.inputs.push_back(tensor);
    rewriter.map(value, piece.model.graph->parameter(type_of(tensor)));
  }
  for (const Node* node : region.nodes) rewriter.visit(*node);
  piece.model.graph->main().results = {rewriter.mapped(target)};
  return piece;
}

}  // namespace lockstep::parity

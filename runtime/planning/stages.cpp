#include "runtime/planning/stages.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/sizes/expr_node.h"
#include "runtime/planning/liveness.h"

namespace lockstep {
namespace {

bool belongs_in_prelude(const Node& node) {
  if (!node.is("literal") && !node.is("check")) return false;
  const std::vector<Expr> symbols = symbols_read_by(node);
  const auto is_size = [](const Expr& symbol) { return interval_of(symbol).low == 0; };
  return !std::all_of(symbols.begin(), symbols.end(), is_size);
}

class Splitter {
 public:
  explicit Splitter(const Graph& graph)
      : graph_(graph), live_(graph), is_fixed_(graph.value_count()), readers_(graph.value_count(), Readers::None) {}

  StagedGraph run() {
    StagedBlock main = split(graph_.main());
    find_outputs(main);
    find_last_uses(main, {}, false);
    return {std::move(main), piece_count_};
  }

 private:
  /// Who reads a value outside its own piece.
  enum class Readers : uint8_t { None, Host, Device };

  StagedBlock split(const Block& block) {
    StagedBlock staged{&block, std::vector<Stage>(1)};
    for (const Node* node : block.nodes) {
      if (!live_.contains(node)) continue;
      Stage& stage = staged.stages.back();
      if (!node->is("bind") && node->bodies().empty()) {
        (belongs_in_prelude(*node) ? stage.piece.prelude : stage.piece.nodes).push_back(node);
        note_if_fixed(*node);
        continue;
      }
      stage.control = node;
      for (const Value input : node->inputs())
        note_reader(input, input == node->input() ? Readers::Host : Readers::Device);
      for (const Block* body : node->bodies()) stage.bodies.push_back(split(*body));
      staged.stages.emplace_back();
    }
    for (const Value result : block.results)
      note_reader(result, &block == &graph_.main() ? Readers::Host : Readers::Device);
    for (Stage& stage : staged.stages) find_inputs(stage.piece);
    return staged;
  }

  void note_reader(Value value, Readers reader) { readers_[value.id()] = std::max(readers_[value.id()], reader); }

  void note_if_fixed(const Node& node) {
    const auto is_fixed = [&](Value input) { return !input || input.constant() || is_fixed_[input.id()]; };
    if (node.op().control || !std::all_of(node.inputs().begin(), node.inputs().end(), is_fixed)) return;
    if (!symbols_read_by(node).empty()) return;
    for (const Value output : node.outputs()) is_fixed_[output.id()] = true;
  }

  void find_inputs(Piece& piece) {
    piece.number = piece_count_++;
    const std::unordered_set<const Node*> own(piece.nodes.begin(), piece.nodes.end());
    std::unordered_set<int> seen;
    std::set<uint64_t> seen_symbols;
    Values fixed;
    for (const Node* node : piece.nodes) {
      for (const Value input : node->inputs()) {
        if (!input || input.constant() || own.contains(input.producer()) || !seen.insert(input.id()).second) continue;
        (is_fixed_[input.id()] ? fixed : piece.inputs).push_back(input);
      }
      for (const Expr& symbol : symbols_read_by(*node)) {
        if (seen_symbols.insert(symbol.hash()).second) piece.symbols.push_back(symbol);
      }
    }
    for (const Value input : piece.inputs) note_reader(input, Readers::Device);

    // A weight that an earlier piece transposes, say, is derived again here, so that it is a constant here too.
    const std::vector<const Node*> borrowed = ancestors_of(fixed, [](const Node&) { return true; });
    piece.nodes.insert(piece.nodes.begin(), borrowed.begin(), borrowed.end());
    borrowed_counts_.push_back(borrowed.size());
  }

  void find_outputs(StagedBlock& staged) const {
    for (Stage& stage : staged.stages) {
      Piece& piece = stage.piece;
      for (size_t i = borrowed_counts_[piece.number]; i < piece.nodes.size(); ++i) {
        for (const Value output : piece.nodes[i]->outputs()) {
          if (readers_[output.id()] == Readers::None) continue;
          piece.outputs.push_back(output);
          piece.wanted_on_host.push_back(readers_[output.id()] == Readers::Host);
        }
      }
      for (StagedBlock& body : stage.bodies) find_outputs(body);
    }
  }

  /// `own` starts as the values from outside whose last reader is the branch that this block is an arm of.
  static void find_last_uses(StagedBlock& staged, Values own, bool in_loop) {
    own.insert(own.end(), staged.block->parameters.begin(), staged.block->parameters.end());
    std::unordered_map<int, Values*> last_use;
    for (const Value value : own) last_use[value.id()] = &staged.stages.front().dropped_by_piece;
    const auto define = [&](const Values& values, Stage& stage) {
      own.insert(own.end(), values.begin(), values.end());
      for (const Value value : values) last_use[value.id()] = &stage.dropped_after;
    };
    const auto read = [&](const Values& values, Values& list) {
      for (const Value value : values) {
        if (const auto found = last_use.find(value.id()); found != last_use.end()) found->second = &list;
      }
    };
    for (Stage& stage : staged.stages) {
      Piece& piece = stage.piece;
      for (const Node* node : piece.prelude) define(node->outputs(), stage);
      piece.in_loop = in_loop;
      std::ranges::copy_if(piece.inputs, std::back_inserter(piece.invariants),
                           [&](Value input) { return in_loop && !last_use.contains(input.id()); });
      read(piece.inputs, stage.dropped_by_piece);
      define(piece.outputs, stage);
      if (stage.control == nullptr) continue;
      const Values& inputs = stage.control->inputs();
      const Values all = values_read_by(*stage.control);
      read(inputs, stage.dropped_by_control);
      read({all.begin() + std::ssize(inputs), all.end()}, stage.dropped_after);
      define(stage.control->outputs(), stage);
    }
    read(staged.block->results, staged.dropped_with_results);
    for (const Value value : own) last_use[value.id()]->push_back(value);

    for (Stage& stage : staged.stages) {
      for (StagedBlock& body : stage.bodies) {
        const bool repeats = stage.control->is("while");
        find_last_uses(body, repeats ? Values() : stage.dropped_after, in_loop || repeats);
      }
    }
  }

  const Graph& graph_;
  LiveNodes live_;
  /// By value: whether it follows from constants alone.
  std::vector<bool> is_fixed_;
  std::vector<Readers> readers_;
  /// By piece: how many of its first nodes belong to earlier pieces.
  std::vector<size_t> borrowed_counts_;
  int piece_count_ = 0;
};

}  // namespace

StagedGraph split_into_stages(const Graph& graph) { return Splitter(graph).run(); }

}  // namespace lockstep

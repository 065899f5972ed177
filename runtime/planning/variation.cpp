#include "runtime/planning/variation.h"

#include <algorithm>
#include <unordered_set>

#include "ops/movement/ops.h"
#include "runtime/planning/liveness.h"
#include "runtime/planning/spare_room.h"

namespace lockstep {
namespace {

bool moves_elements(const Node& node) { return node.op().family == "movement"; }

void add_names(const Shape& expressions, SymbolNames& names) {
  for (const Expr& expr : expressions) {
    for (const Expr& symbol : symbols_in(expr)) names.insert(*symbol.symbol_name());
  }
}

}  // namespace

bool mentions(const Expr& expr, const SymbolNames& names) {
  return !expr.is_constant() && std::ranges::any_of(symbols_in(expr), [&](const Expr& symbol) {
    return names.contains(*symbol.symbol_name());
  });
}

Value moved_from(Value value) {
  const Node* node = value.producer();
  return node != nullptr && moves_elements(*node) && node->inputs().size() == 1 ? moved_from(node->input()) : value;
}

Variation::Variation(const Graph& graph) { scan(graph.main(), false); }

void Variation::scan(const Block& block, bool in_loop) {
  const std::vector<const Node*> returned = ancestors_of(block.results, moves_elements);
  const std::unordered_set<const Node*> is_returned(returned.begin(), returned.end());
  for (const Node* node : block.nodes) {
    if (node->is("concat") && (in_loop || is_returned.contains(node))) note_growth(*node, in_loop);
    note_positions(*node, in_loop);
    for (const Block* body : node->bodies()) {
      const bool repeats = node->is("while");
      scan(*body, in_loop || repeats);
      const Values results(body->results.begin() + (repeats ? 1 : 0), body->results.end());
      note_lengths_passed_on(results, body->parameters);
      if (in_loop || !repeats) note_lengths_passed_on(results, node->outputs());
    }
  }
}

void Variation::note_growth(const Node& concat, bool in_loop) {
  const int64_t axis = ops::ConcatAttributes::of(concat).axis;
  const Expr& length = concat.input().size(axis);
  const Node* maker = moved_from(concat.input()).producer();
  if (length.is_constant() || (maker != nullptr && maker->bodies().empty())) return;
  Growth growth = {length, concat.output().size(axis) - length, in_loop};
  SymbolNames own_part_sizes;
  for (size_t i = 1; i < concat.inputs().size(); ++i) add_names({concat.input(i).size(axis)}, own_part_sizes);
  add_names({length}, growth.symbols);
  // The size of a part such as `x[-1:]` has the length in it, and is 1 all the same.
  if (length.symbol_name() == nullptr)
    std::erase_if(growth.symbols, [&](const std::string& name) { return own_part_sizes.contains(name); });
  for (size_t i = 1; i < concat.inputs().size(); ++i) add_names(concat.input(i).shape(), part_sizes_);
  const auto is_same = [&](const Growth& other) {
    return identical(other.length, length) && identical(other.added, growth.added);
  };
  if (growth.symbols.empty() || std::ranges::any_of(growths_, is_same)) return;
  lengths_.insert(growth.symbols.begin(), growth.symbols.end());
  growths_.push_back(std::move(growth));
}

void Variation::note_positions(const Node& node, bool in_loop) {
  if (node.is("bind")) add_names(symbols_read_by(node), bound_);
  if (bound_.empty()) return;
  SymbolNames names;
  if (node.is("slice")) add_names(ops::SliceAttributes::of(node).starts, names);
  if (node.is("splice")) add_names(ops::SpliceAttributes::of(node).starts, names);
  if (in_loop && (node.is("slice") || node.is("literal") || node.is("check"))) add_names(symbols_read_by(node), names);
  std::ranges::set_intersection(names, bound_, std::inserter(positions_, positions_.end()));
}

void Variation::note_lengths_passed_on(const Values& from, const Values& to) {
  for (size_t i = 0; i < to.size(); ++i) {
    for (int64_t axis = 0; axis < to[i].rank(); ++axis) {
      const std::string* name = to[i].size(axis).symbol_name();
      if (name != nullptr && mentions(from[i].size(axis), lengths_) && lengths_.insert(*name).second)
        renamed_lengths_.insert(*name);
    }
  }
}

/// A mask has a size of its own, which is as long as the cache, or longer where that keeps only a window.
bool Variation::accompanies(const Piece& piece, const Expr& symbol, const Growth& growth,
                            const Bindings& bindings) const {
  if (symbol.symbol_name() == nullptr || part_sizes_.contains(*symbol.symbol_name())) return false;
  const Expr beyond = bindings.substitute(symbol - growth.length - growth.added);
  if (beyond.is(0)) return true;
  const auto has_it = [&](Value input) {
    return is_floating(input.dtype()) &&
           std::ranges::any_of(input.shape(), [&](const Expr& size) { return identical(size, symbol); });
  };
  return !growth.in_loop && provably(gt(beyond, 0)) && std::ranges::none_of(piece.inputs, has_it);
}

SymbolNames Variation::symbols_for(const Piece& piece, const Bindings& bindings) const {
  if (positions_.empty() && growths_.empty()) return {};
  Shape sizes;
  for (const Value input : piece.inputs) sizes.insert(sizes.end(), input.shape().begin(), input.shape().end());
  SymbolNames names = positions_;
  for (const Growth& growth : growths_) {
    // Below 2, a size may broadcast. A long prompt has work enough to pay for a plan of its own.
    if (provably(bindings.substitute(lt(growth.length, 2) || (!growth.in_loop && gt(growth.added, kMostNewTokens)))))
      continue;
    names.insert(growth.symbols.begin(), growth.symbols.end());
    names.insert(renamed_lengths_.begin(), renamed_lengths_.end());
    for (const Expr& size : sizes) {
      if (!mentions(size, names) && accompanies(piece, size, growth, bindings)) names.insert(*size.symbol_name());
    }
  }
  SymbolNames used;
  add_names(sizes, used);
  add_names(piece.symbols, used);
  std::erase_if(names, [&](const std::string& name) {
    const Expr* value = bindings.find(name);
    return !used.contains(name) || value == nullptr || value->type() != Expr::Type::Int;
  });
  return names;
}

}  // namespace lockstep

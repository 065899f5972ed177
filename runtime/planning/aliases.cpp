#include "runtime/planning/aliases.h"

#include <algorithm>
#include <optional>
#include <set>

#include "ops/movement/ops.h"
#include "runtime/planning/arena.h"
#include "runtime/planning/window.h"

namespace lockstep {
namespace {

class AliasFinder {
 public:
  explicit AliasFinder(const Graph& graph)
      : block_(graph.main()),
        aliases_(graph.value_count()),
        last_read_(graph.value_count()),
        busy_until_(graph.value_count()),
        lineage_(graph.value_count(), -1) {}

  std::vector<Alias> run() {
    find_last_reads();
    find_overwrites();
    for (const Value parameter : block_.parameters) place(parameter, {parameter});
    for (size_t step = 0; step < block_.nodes.size(); ++step) {
      const Node& node = *block_.nodes[step];
      place_constants(node.inputs());
      for (const Value output : node.outputs()) place(output, shared_place(node, step).value_or(Alias{output}));
      // Undoing the write needs its index after the last step.
      if (node.is("overwrite")) busy_until_[root_of(node.input(1)).id()] = block_.nodes.size();
    }
    place_constants(block_.results);
    return std::move(aliases_);
  }

 private:
  Value root_of(Value value) const { return aliases_[value.id()].root; }

  void place(Value value, const Alias& alias) {
    aliases_[value.id()] = alias;
    size_t& until = busy_until_[alias.root.id()];
    until = std::max(until, last_read_[value.id()]);
  }

  void place_constants(const Values& values) {
    for (const Value value : values) {
      if (value && value.constant()) aliases_[value.id()] = {value};
    }
  }

  /// Reading a view is reading what it views.
  void find_last_reads() {
    for (const Value result : block_.results) last_read_[result.id()] = block_.nodes.size();
    for (size_t step = block_.nodes.size(); step-- > 0;) {
      const Node& node = *block_.nodes[step];
      const size_t until = node.op().view ? std::max(step, last_read_[node.output().id()]) : step;
      for (const Value input : node.inputs()) {
        if (input) last_read_[input.id()] = std::max(last_read_[input.id()], until);
      }
    }
  }

  int lineage_of(Value value) const { return lineage_[value.id()] >= 0 ? lineage_[value.id()] : value.id(); }

  void find_overwrites() {
    for (size_t step = 0; step < block_.nodes.size(); ++step) {
      const Node& node = *block_.nodes[step];
      if (node.op().view || node.is("overwrite")) lineage_[node.output().id()] = lineage_of(node.input());
      if (node.is("overwrite")) overwrites_.emplace(lineage_of(node.input()), step);
    }
  }

  std::optional<Alias> shared_place(const Node& node, size_t step) const {
    if (node.op().view) return aliases_[node.input().id()];
    if (node.is("slice")) return place_of_slice(node, step);
    if (!node.is("overwrite")) return std::nullopt;
    const Value root = root_of(node.input());
    const bool is_free = !root.constant() && root.byte_size() == node.input().byte_size() &&
                         busy_until_[root.id()] == step && root_of(node.input(1)) != root &&
                         root_of(node.input(2)) != root;
    return is_free ? std::optional(Alias{root}) : std::nullopt;
  }

  std::optional<Alias> place_of_slice(const Node& node, size_t step) const {
    const Value y = node.output();
    Alias alias = aliases_[node.input().id()];
    const size_t until = last_read_[y.id()];
    // A view would stand in the way of a write in place, to either tensor.
    const auto is_written = [&](Value value, size_t end) {
      const auto next = overwrites_.upper_bound({lineage_of(value), step});
      return next != overwrites_.end() && *next <= std::pair(lineage_of(value), end);
    };
    if (alias.root.constant() || y.byte_size() == 0 || until == block_.nodes.size() || is_written(alias.root, until) ||
        is_written(y, until)) {
      return std::nullopt;
    }
    const auto attributes = ops::SliceAttributes::of(node);
    const std::optional<int64_t> start =
        Window(node.input()).sliced(attributes.starts, to_dims(attributes.steps), y.dims()).start_of_run();
    if (!start) return std::nullopt;
    alias.offset += *start * size_of(y.dtype());
    return alias.offset % ArenaLayout::kAlignment == 0 ? std::optional(alias) : std::nullopt;
  }

  const Block& block_;
  /// These four are by value.
  std::vector<Alias> aliases_;
  std::vector<size_t> last_read_;
  /// For a root: the last step that reads any value which has been placed in it so far.
  std::vector<size_t> busy_until_;
  /// The value that it would share its memory with if every write were in place; -1 for itself.
  std::vector<int> lineage_;
  /// Lineage and step.
  std::set<std::pair<int, size_t>> overwrites_;
};

}  // namespace

std::vector<Alias> find_aliases(const Graph& graph) { return AliasFinder(graph).run(); }

}  // namespace lockstep

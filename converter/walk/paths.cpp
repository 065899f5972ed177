#include "converter/walk/paths.h"

#include "ops/build.h"

namespace lockstep::walk {
namespace {

/// Each round that does not settle makes something vary, so only a chain of this many variables comes near.
constexpr int kMostProbes = 64;

/// The values and the changed cells' contents, as one tuple of a tuple and the cells.
Sample sample_of(const Snapshot& before, const SourceValues& values, const Snapshot::Contents& contents,
                 const std::set<size_t>& cells) {
  before.restore(contents);
  SourceValues parts = {SourceValue::tuple(values)};
  for (const size_t cell : cells) parts.push_back(contents[cell]);
  return Sample(SourceValue::tuple(parts), before);
}

/// The inverse of `sample_of`.
SourceValues put_back(const Snapshot& before, const std::set<size_t>& cells, const JoinedType& form,
                      const Values& tensors) {
  before.restore(before.initial());
  std::span<const Value> rest = tensors;
  const SourceValue joined = form.rebuild(rest);
  size_t next = 1;
  for (const size_t cell : cells) before.restore(cell, joined.items()[next++]);
  return joined.items().front().items();
}

}  // namespace

SourceValues join_arms(Graph& graph, const Expr& condition, const Snapshot& before, const Arm& when_true,
                       const Arm& when_false) {
  const std::vector<const Arm*> arms = {&when_true, &when_false};
  std::set<size_t> cells;
  for (const Arm* arm : arms) before.add_changes(arm->contents, cells);
  std::vector<Sample> samples;
  for (const Arm* arm : arms) {
    const Graph::BlockScope scope(graph, *arm->block);
    samples.push_back(sample_of(before, arm->results, arm->contents, cells));
  }
  const JoinedType form(graph, {&samples[0], &samples[1]}, before, condition);
  for (size_t side = 0; side < arms.size(); ++side) {
    const Graph::BlockScope scope(graph, *arms[side]->block);
    form.flatten(&samples[side], arms[side]->block->results);
  }
  const bool is_idle =
      when_true.block->results.empty() && when_true.block->nodes.empty() && when_false.block->nodes.empty();
  if (is_idle) return put_back(before, cells, form, {});
  const Value test = ops::scalar(graph, condition, DType::Bool);
  return put_back(before, cells, form, ops::if_else(test, *when_true.block, *when_false.block));
}

Repetition::Repetition(Graph& graph, const Snapshot& before, SourceValues carried)
    : graph_(graph), before_(before), moments_{{nullptr, std::move(carried), before.initial()}} {
  generalize();
}

void Repetition::generalize() {
  before_.add_changes(moments_.back().contents, cells_);
  samples_.clear();
  for (const RoundState& moment : moments_) {
    std::optional<Graph::BlockScope> scope;
    if (moment.block != nullptr) scope.emplace(graph_, *moment.block);
    samples_.push_back(sample_of(before_, moment.carried, moment.contents, cells_));
  }
  std::vector<const Sample*> samples;
  for (const Sample& sample : samples_) samples.push_back(&sample);
  form_.emplace(graph_, samples, before_, std::nullopt);
}

Block* Repetition::settle(const Round& round) {
  for (int probe = 0; probe < kMostProbes; ++probe) {
    Block& block = graph_.new_block();
    const int64_t in_doubt = before_.count_in_doubt();
    {
      const Graph::BlockScope scope(graph_, block);
      TensorTypes types;
      std::vector<std::string> unused;
      form_->describe({}, types, unused);
      for (const TensorType& type : types) graph_.parameter(type);
      const std::optional<SourceValues> next = round(resume(block.parameters));
      if (!next) return nullptr;
      moments_.push_back({&block, *next, before_.capture()});
    }
    const JoinedType assumed = *form_;
    generalize();
    // A round that casts doubt on a tensor is walked again, since the next one may read it.
    if (!form_->matches(assumed) || before_.count_in_doubt() != in_doubt) continue;
    const Graph::BlockScope scope(graph_, block);
    form_->flatten(&samples_.back(), block.results);
    return &block;
  }
  throw Error::unsupported("what a loop changes did not settle in {} iterations", kMostProbes);
}

Values Repetition::initial() const {
  Values tensors;
  form_->flatten(&samples_.front(), tensors);
  return tensors;
}

std::vector<std::string> Repetition::paths(const std::function<std::string(const void*)>& path_of) const {
  TensorTypes unused;
  std::vector<std::string> paths;
  size_t part = 0;
  form_->parts()[part++].describe({}, unused, paths);
  for (const size_t cell : cells_) form_->parts()[part++].describe(path_of(before_.identity(cell)), unused, paths);
  return paths;
}

SourceValues Repetition::resume(const Values& tensors) const { return put_back(before_, cells_, *form_, tensors); }

}  // namespace lockstep::walk

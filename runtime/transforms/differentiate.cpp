#include "runtime/transforms/differentiate.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/graph/at_origin.h"
#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/gradient_rule.h"
#include "ops/movement/ops.h"
#include "runtime/planning/liveness.h"

namespace lockstep {
namespace {

bool is_continuous(Value value) { return value && is_floating(real_dtype(value.dtype())); }

Value sum_of(Value a, Value b) {
  if (!is_complex(a.dtype())) return a + b;
  const ops::BitcastAttributes to_parts{.dtype = real_dtype(a.dtype())};
  return ops::bitcast(ops::bitcast(a, to_parts) + ops::bitcast(b, to_parts), {.dtype = a.dtype()});
}

/// Runs a body of an `if` once more in the current block, since its gradient cannot see into the first run.
class Recomputation final : public Rewriter {
 public:
  explicit Recomputation(const Node& branch) : Rewriter(branch.graph(), branch.graph()) {
    for (const Value value : values_read_by(branch)) map(value, value);
  }

  Values results_of(const Block& body) {
    for (const Node* node : body.nodes) visit(*node);
    return mapped(body.results);
  }

 private:
  void rewrite(const Node& node) override {
    if (node.is("random")) throw Error::unsupported("a gradient cannot pass through a branch that draws at random");
    Rewriter::rewrite(node);
  }
};

/// Reverse-mode differentiation of the nodes between `wrt` and some outputs.
class Backpropagation {
 public:
  /// Nodes from before the value numbered `first_value` are left alone.
  Backpropagation(const Values& outputs, const Values& wrt, int first_value = 0) {
    for (const Value value : wrt) varying_.insert(value.id());
    const auto follow = [&](const Node& node) {
      return node.op().gradient_kind != GradientKind::Zero && node.output().id() >= first_value;
    };
    for (const Node* node : ancestors_of(outputs, follow)) {
      const Values read = values_read_by(*node);
      if (std::none_of(read.begin(), read.end(), [&](Value value) { return varies(value); })) continue;
      path_.push_back(node);
      for (const Value output : node->outputs()) varying_.insert(output.id());
    }
  }

  void add(Value value, Value gradient) {
    if (!gradient || !varies(value)) return;
    Value& total = gradients_[value.id()];
    total = total ? sum_of(total, gradient) : gradient;
  }

  void run() {
    for (auto node = path_.rbegin(); node != path_.rend(); ++node) {
      const Graph::OriginScope origin((*node)->graph(), (*node)->origin());
      at_origin_of(**node, [&] { pass_back(**node); });
    }
  }

  Values gradients_of(const Values& values) const {
    Values gradients;
    for (const Value value : values) {
      const auto found = gradients_.find(value.id());
      gradients.push_back(found == gradients_.end() ? Value() : found->second);
    }
    return gradients;
  }

 private:
  bool varies(Value value) const { return is_continuous(value) && varying_.contains(value.id()); }

  void pass_back(const Node& node) {
    Values upstream = gradients_of(node.outputs());
    if (std::count(upstream.begin(), upstream.end(), Value()) == std::ssize(upstream)) return;
    if (node.is("if")) return pass_through_branch(node, upstream);
    if (node.op().gradient == nullptr) throw Error::unsupported("the op {} has no gradient rule", node.op().name);

    std::vector<bool> wanted;
    for (const Value input : node.inputs()) wanted.push_back(varies(input));
    const Gradients gradients = node.op().gradient(GradientCall(node, std::move(upstream), wanted));
    for (size_t i = 0; i < std::min(gradients.size(), wanted.size()); ++i) {
      if (!wanted[i] || !gradients[i]) continue;
      const Value input = node.input(i);
      if (gradients[i].dtype() != input.dtype() || provably(!same_shape(gradients[i].shape(), input.shape()))) {
        throw Error::internal("the gradient rule of {} gave {} for its input {}", node.op().name, gradients[i], input);
      }
      add(input, gradients[i]);
    }
  }

  /// A second `if` on the same condition gives the gradients of all that the first reads from outside.
  void pass_through_branch(const Node& branch, const Values& upstream) {
    Values read;
    for (const Value value : values_read_by(branch)) {
      if (varies(value) && std::ranges::count(read, value) == 0) read.push_back(value);
    }
    Graph& graph = branch.graph();
    const auto backward_of = [&](const Block& body) -> const Block& {
      Block& backward = graph.new_block();
      const Graph::BlockScope scope(graph, backward);
      const int first_value = graph.value_count();
      const Values results = Recomputation(branch).results_of(body);
      Backpropagation inner(results, read, first_value);
      for (size_t i = 0; i < results.size(); ++i) {
        if (upstream[i]) inner.add(results[i], ops::reshaped(upstream[i], results[i].shape()));
      }
      inner.run();
      for (const Value value : read) {
        const Value gradient = inner.gradients_of({value}).front();
        backward.results.push_back(gradient ? ops::reshaped(gradient, value.shape()) : ops::zeros_like(value));
      }
      return backward;
    };
    const Block& when_true = backward_of(*branch.bodies()[0]);
    const Values gradients = ops::if_else(branch.input(), when_true, backward_of(*branch.bodies()[1]));
    for (size_t i = 0; i < read.size(); ++i) add(read[i], gradients[i]);
  }

  std::unordered_set<int> varying_;
  /// The nodes that depend on `wrt` and that the outputs depend on, in the order that they run.
  std::vector<const Node*> path_;
  std::unordered_map<int, Value> gradients_;
};

}  // namespace

Values gradients_of(const Values& outputs, const Values& cotangents, const Values& wrt) {
  Backpropagation backpropagation(outputs, wrt);
  for (size_t i = 0; i < outputs.size(); ++i) backpropagation.add(outputs[i], cotangents.at(i));
  backpropagation.run();
  return backpropagation.gradients_of(wrt);
}

}  // namespace lockstep

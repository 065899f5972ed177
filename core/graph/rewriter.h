#pragma once

#include <vector>

#include "core/graph/graph.h"
#include "core/sizes/bindings.h"

namespace lockstep {

/// The common part of graph transforms: copies one graph's nodes into another, and remembers what each
/// old value has become. A transform overrides `rewrite` for the nodes that it changes.
class Rewriter {
 public:
  Rewriter(const Graph& source, Graph& target);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter() = default;

  /// Copies the main block: parameters, nodes and results.
  void run();

  /// What a source value has become. Constants are copied on first use, and no value stays no value.
  Value mapped(Value source);
  Values mapped(const Values& sources);
  bool is_mapped(Value source) const;
  void map(Value source, Value target);
  void map(const Values& sources, const Values& targets);

  /// Substituted into every attribute and type that is copied.
  Bindings& bindings() { return bindings_; }

  /// Rewrites one node under its own origin, which any error then names.
  void visit(const Node& node);

 protected:
  /// Adds what stands for `node` to the target, and maps the outputs that anything will use.
  virtual void rewrite(const Node& node) { map(node.outputs(), copy(node, mapped(node.inputs()))); }
  /// The target's stand-in for a constant.
  virtual Value rewrite_constant(Value source);
  /// The type of a parameter, or of an `if` or `while` output, in the target.
  virtual TensorType rewrite_type(const TensorType& type);

  /// Adds `node` to the target on other inputs, with its bodies rewritten.
  Values copy(const Node& node, Values inputs);
  Attributes substituted(const Attributes& attributes) const;
  Graph& target() const { return target_; }
  const Graph& source() const { return source_; }

 private:
  void rewrite_block(const Block& block);

  const Graph& source_;
  Graph& target_;
  Values mapped_;
  Bindings bindings_;
};

/// Who reads each value.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// A node appears once for each of its operands that is `value`.
  const std::vector<const Node*>& readers(Value value) const { return readers_.at(value.id()); }
  bool is_result(Value value) const { return is_result_.at(value.id()); }
  bool is_used(Value value) const { return is_result(value) || !readers(value).empty(); }
  /// The node that alone needs `value`, once; null otherwise.
  const Node* only_reader(Value value) const;

 private:
  void add(const Block& block);

  std::vector<std::vector<const Node*>> readers_;
  std::vector<bool> is_result_;
};

}  // namespace lockstep

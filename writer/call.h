#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/graph/graph.h"
#include "writer/onnx_model.h"

namespace lockstep {
class Uses;
}

namespace lockstep::writer {

class Lowering;

/// One native node, as its rule sees it. The rule adds ONNX operators to the node's graph through this, and native
/// ops through their builders. Those are lowered in their turn, so a rule must not build the node that it was given.
class Call {
 public:
  Call(Lowering& lowering, const Node& node) : lowering_(lowering), node_(node) {}

  const Node& node() const { return node_; }
  Graph& graph() const { return node_.graph(); }
  Value input(size_t index = 0) const { return node_.input(index); }
  Value output(size_t index = 0) const { return node_.output(index); }
  int64_t opset() const;

  /// The elements of a value from before this node, where they are known. No tensor otherwise.
  Tensor constant(Value value) const;
  /// Who reads the model's own values. Null where the node is not the model's, but was built by a rule.
  const Uses* uses() const;
  /// A symbol's value, with the shape [1].
  Value symbol(const std::string& name) const;

  /// Adds an operator whose one output has the type of the node's.
  Value emit(std::string_view type, const Values& inputs, const OnnxAttributes& attributes = {}) const;
  Value emit_as(const TensorType& output, std::string_view type, const Values& inputs,
                const OnnxAttributes& attributes = {}) const;
  /// Where ONNX Runtime lacks the operator for a dtype, it runs in a wider one between casts. Throws unsupported
  /// where there is none. A size of an output that is a new symbol binds it.
  Values emit_all(const TensorTypes& outputs, std::string_view type, Values inputs,
                  const OnnxAttributes& attributes = {}) const;
  /// The node's op, with its attributes, on other inputs.
  Values again(const Values& inputs) const;

  /// Stands for an output that cannot be written. The model is refused only if it needs that output.
  Value refuse(const TensorType& output, const std::string& reason) const;
  /// Makes the run fail, with `message` in the error, unless every element of `holds` is true.
  void check(Value holds, const std::string& message) const;
  /// The same, where only the readers of the result need the check. The result equals `x`.
  Value checked(Value x, Value holds, const std::string& message) const;
  /// Gives a later value of the model, so that the nodes that compute it are left out.
  void replace(Value later, Value replacement) const;

 private:
  Value token_of(Value holds, const std::string& message) const;

  Lowering& lowering_;
  const Node& node_;
};

}  // namespace lockstep::writer

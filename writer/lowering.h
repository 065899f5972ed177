#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/graph/rewriter.h"
#include "ops/device.h"
#include "writer/operators.h"

namespace lockstep::writer {

/// Turns a graph of native ops into blocks of ONNX operators, which it adds to that same graph. On the way it folds
/// constants, merges equal nodes, and turns each symbol into a value.
///
/// ONNX has no operator that raises. So a check is a Reshape that cannot succeed unless the condition holds. Its
/// result is a token, the i64 tensor [1], and every output is multiplied by the product of the tokens. No runtime can
/// then drop the check, or give an output before it has passed.
class Lowering {
 public:
  Lowering(Graph& graph, int64_t opset);

  /// The main block, with the same parameters and results. It still holds the nodes that no result needs.
  const Block& run();

  // What a `Call` is made of.

  int64_t opset() const { return opset_; }
  /// The constant, parameter or output of an operator that stands for a value. No value stays no value.
  Value resolved(Value value);
  const Uses* uses_around(const Node& node) const;
  Value symbol(const std::string& name) const;
  Values add(Operator op, const Values& inputs, const TensorTypes& outputs, std::vector<const Block*> bodies = {});
  Values refuse(const Node& node, const TensorTypes& outputs, const std::string& reason);
  /// A token that fails the run unless `failures`, an i64 of the shape [1], is 0.
  Value token(Value failures, const std::string& message);
  /// Makes the results of the current block wait for a token.
  void keep(Value token);
  void replace(Value later, Value replacement);

 private:
  /// A block that is being written. What it has computed is visible to the blocks inside it.
  struct Scope {
    Block* block = nullptr;
    /// A bool that is true whenever the block runs, but that no runtime knows to be.
    Value reached;
    std::unordered_map<std::string, Values> computed;
    std::map<std::string, Value> symbols;
    Values tokens;
  };

  // In lowering.cpp.
  void lower(const Block& block);
  void lower(const Node& node);
  Values lower_native(const Node& node, const Values& inputs);
  Values apply_rule(const Node& node);
  /// Lowers what `build` adds to the graph, and gives what stands for its results.
  Values built(const std::function<Values()>& build);
  /// Puts an operator into the block that is being written.
  Values place(const Node& node, const Values& inputs);
  Values fold(const Node& node, const Values& inputs);
  Values resolved(const Values& values);
  Value interned(Value constant);
  void resolve(Value value, Value target);

  // In control_flow.cpp.
  Block& open_scope(Value reached);
  /// Gives the product of the scope's tokens; no value where it has none.
  Value joint_token();
  Value new_parameter(const TensorType& type);
  const Value* find_symbol(const std::string& name) const;
  /// Defines the symbols that are new among `sizes` as those of `value`. For an input of the model, it gives the
  /// condition that its other sizes are as declared.
  Expr bind_sizes(const Shape& sizes, Value value);
  void lower_bind(const Node& node);
  Values lower_if(const Node& node, Value condition);
  Values lower_while(const Node& node, const Values& inputs);
  Values lower_known_check(const Node& node, const Tensor& size);

  Graph& graph_;
  int64_t opset_;
  /// Of the graph as it was given.
  Uses uses_;
  int own_values_;
  std::shared_ptr<Device> host_;
  std::deque<Operator> operators_;
  std::deque<Scope> scopes_;
  /// By a value's id. An entry may lead to another.
  Values resolved_;
  std::unordered_map<std::string, Value> constants_;
};

/// `x`, once a token has passed.
Value after(Value token, Value x);

}  // namespace lockstep::writer

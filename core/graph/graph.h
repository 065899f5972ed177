#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/graph/attribute.h"
#include "core/graph/op_def.h"
#include "core/graph/origin.h"
#include "core/graph/tensor_type.h"
#include "core/tensors/tensor.h"

namespace lockstep {

class Graph;
class Node;

/// A tensor in a graph: a node's output, a block's parameter or a constant. It is a handle, valid while
/// its graph lives. The default one stands for an optional operand that was left out.
class Value {
 public:
  Value() = default;

  explicit operator bool() const { return record_ != nullptr; }
  bool operator==(const Value&) const = default;

  const TensorType& type() const { return record().type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  /// A negative axis counts from the end.
  const Expr& size(int64_t axis) const { return type().size(axis); }
  /// The sizes of a value in a plan, where none is symbolic.
  Dims dims() const { return to_dims(shape()); }
  int64_t byte_size() const { return element_count(dims()) * size_of(dtype()); }

  Graph& graph() const { return *record().graph; }
  /// Below `Graph::value_count()`, so side tables can be vectors.
  int id() const { return record().id; }
  /// Null for a parameter or a constant.
  const Node* producer() const { return record().producer; }
  int output_index() const { return record().output_index; }
  /// The elements where this is a constant, else no tensor.
  const Tensor& constant() const { return record().constant; }
  /// A weight's name in the source model; empty for other values.
  const std::string& name() const { return record().name; }

 private:
  friend class Graph;

  struct Record {
    Graph* graph = nullptr;
    int id = 0;
    TensorType type;
    const Node* producer = nullptr;
    int output_index = 0;
    Tensor constant;
    std::string name;
  };

  explicit Value(const Record* record) : record_(record) {}
  const Record& record() const;

  const Record* record_ = nullptr;
};
using Values = std::vector<Value>;

/// The value's type, for messages.
std::string to_string(Value value);

/// Nodes in the order that they run. They may use values of the enclosing blocks.
struct Block {
  /// A parameter's size that is a bare symbol, new in this block, binds that symbol.
  Values parameters;
  std::vector<const Node*> nodes;
  Values results;
};

/// One use of a native op. It never changes: transforms build a new graph.
class Node {
 public:
  const OpDef& op() const { return *op_; }
  bool is(std::string_view op_name) const { return op_->name == op_name; }
  const Values& inputs() const { return inputs_; }
  /// No value where an optional operand was left out.
  Value input(size_t index = 0) const { return index < inputs_.size() ? inputs_[index] : Value(); }
  const Values& outputs() const { return outputs_; }
  Value output(size_t index = 0) const { return outputs_.at(index); }
  const Attributes& attributes() const { return attributes_; }
  /// The subgraphs of `if` and `while`.
  const std::vector<const Block*>& bodies() const { return bodies_; }
  const OriginPtr& origin() const { return origin_; }
  Graph& graph() const { return *graph_; }

 private:
  friend class Graph;

  Graph* graph_ = nullptr;
  const OpDef* op_ = nullptr;
  Values inputs_;
  Attributes attributes_;
  std::vector<const Block*> bodies_;
  Values outputs_;
  OriginPtr origin_;
};

/// Owns values, nodes and blocks. New nodes go to the end of the current block, with the current origin;
/// the generated builders (`ops::add(a, b)`) reach the graph through their operands.
class Graph {
 public:
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  Block& main();
  const Block& main() const;
  Block& current_block();
  /// An empty block, to be filled under a `BlockScope` and then given to `add_control`.
  Block& new_block();
  int value_count() const;

  /// Appends a parameter to the current block.
  Value parameter(TensorType type);
  /// Constants belong to no block, and are visible in all.
  Value constant(Tensor tensor, std::string name = {});

  /// Appends a node, whose types come from the op's shape rule. Throws bad input where the operands do
  /// not fit, and unsupported where the op lacks their dtype.
  const Node& add(const OpDef& op, Values inputs, Attributes attributes);
  /// Appends a node with subgraphs. An output's size that is a new bare symbol binds that symbol.
  const Node& add_control(const OpDef& op, Values inputs, std::vector<const Block*> bodies, const TensorTypes& outputs);

  /// A symbol that no other in this graph has the name of, for a size or a number that depends on data.
  Expr fresh_size(std::string_view hint);
  Expr fresh_number(std::string_view hint, Expr::Type type);
  /// Keeps fresh symbols clear of those that `other` has made, before its nodes are copied here.
  void continue_symbols_of(const Graph& other);
  /// Keeps fresh symbols clear of this one.
  void reserve_symbol(std::string_view name);

  /// Notes that `condition` has been checked in the current block. False where it already had been, here
  /// or in an enclosing block.
  bool note_checked(const Expr& condition);

  const OriginPtr& current_origin() const;

  /// Makes a block the current one while it lives.
  class BlockScope {
   public:
    BlockScope(Graph& graph, Block& block);
    BlockScope(const BlockScope&) = delete;
    BlockScope& operator=(const BlockScope&) = delete;
    ~BlockScope();

   private:
    Graph& graph_;
  };

  /// Makes an origin the current one while it lives.
  class OriginScope {
   public:
    OriginScope(Graph& graph, OriginPtr origin);
    OriginScope(const OriginScope&) = delete;
    OriginScope& operator=(const OriginScope&) = delete;
    ~OriginScope();

   private:
    Graph& graph_;
    OriginPtr previous_;
  };

 private:
  struct Storage;

  Value new_value(Value::Record record);
  const Node& append(Node node, const TensorTypes& outputs);

  std::unique_ptr<Storage> storage_;
};

/// A listing with one node a line.
std::string to_string(const Graph& graph);

}  // namespace lockstep
